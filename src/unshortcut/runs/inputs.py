"""Read and check all of a run's tables, before any model loads."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unshortcut import console
from unshortcut.data import checks, matching, splits
from unshortcut.data.columns import Columns
from unshortcut.data.matching import Meanings
from unshortcut.data.rows import Indices, Rows, read_rows
from unshortcut.data.sources import TEST_SPLITS, TRAIN_SPLITS, Source, is_named, open_table
from unshortcut.errors import InputError
from unshortcut.scoring.answers import Answers
from unshortcut.scoring.slices import Slices, named_slices
from unshortcut.settings import Reading, Training


@dataclass(frozen=True)
class Scored:
    """A table to score, what its labels mean to the model, and its groups."""

    rows: Rows
    meanings: Meanings
    slices: Slices

    def answers(self, probabilities: NDArray[Any]) -> Answers:
        return Answers(probabilities, self.rows.labels, self.rows.classes, self.meanings, self._groups)

    @cached_property
    def _groups(self) -> Indices:
        return splits.together(self.rows)


@dataclass(frozen=True)
class Inputs:
    train: Rows
    scored: dict[str, Scored]  # "dev", then the challenge sets

    @cached_property
    def surveyed(self) -> tuple["Inputs", dict[str, Any]]:
        """With dev sliced into easy and hard rows; and the cues in the training rows."""
        from unshortcut.shortcuts.survey import SURVEYED_ROWS, Survey  # scikit-learn is slow to import

        survey, dev = Survey.of(self.train, SURVEYED_ROWS, other_columns=False), self.scored["dev"]
        sliced = replace(
            dev,
            slices={"difficulty": survey.difficulty(dev.rows, dev.meanings)}
            | {name + " (column)" * (name == "difficulty"): groups for name, groups in dev.slices.items()},
        )
        return Inputs(self.train, self.scored | {"dev": sliced}), survey.shortcuts()

    def dev_prior(self) -> NDArray[Any]:
        """The classes' shares in dev, if its labels are the training table's; else their shares in that."""
        dev, counts = self.scored["dev"], np.bincount(self.train.labels)
        if sorted(dev.meanings) == [[at] for at in range(len(counts))]:
            counts = np.bincount(np.ravel(dev.meanings)[dev.rows.labels], minlength=len(counts)) + 1
        return np.asarray(counts / counts.sum())

    def fingerprints(self) -> dict[str, str]:
        return {"train": self.train.fingerprint()} | {
            name: table.rows.fingerprint() for name, table in self.scored.items()
        }


def read_inputs(table: Source, dev: Source | None, challenge: Source | None, settings: Training) -> Inputs:
    keep = other_columns(settings)
    train = read_labelled(table, settings, "the training table", keep=keep, hub_splits=TRAIN_SPLITS)
    checks.check_targets(train)
    # Other tables may name their columns otherwise, so the flags are only a preference there.
    elsewhere = replace(settings, text=None, pair=None, label=None, group=None)
    sources = ({} if dev is None else {"dev": dev}) | named(challenge, taken=("dev", "train"))
    tables = {
        name: read_labelled(source, elsewhere, name, train.columns, train.classes, keep)
        for name, source in sources.items()
    }
    return assemble(train, tables, settings)


def assemble(train: Rows, tables: Mapping[str, Rows], settings: Training) -> Inputs:
    """Sample, hold out a dev set if `tables` has none, and match the labels."""
    matching.check_map_is_used(settings.label_map, list(tables.values()))
    if settings.max_rows and settings.max_rows < len(train):
        console.notice(f"Using a random sample of {settings.max_rows:,} of {len(train):,} rows.")
        train = train.take(splits.sample(train.labels, settings.max_rows, settings.seed))
    if "dev" not in tables:
        train, held = splits.hold_out(train, settings.dev_share, settings.seed)
        console.notice(f"Held out {len(held):,} rows as dev; {len(train):,} are left to train on.")
        tables = {"dev": replace(held, name=f"{held.name} (held out)", skipped=()), **tables}
    scored = {}
    for (name, rows), slices in zip(tables.items(), named_slices(list(tables.values()), settings.slice), strict=True):
        label_map = settings.label_map or {}
        if name == "dev":  # a map made for a challenge set must not rename what dev shares with train
            label_map = {theirs: ours for theirs, ours in label_map.items() if theirs not in train.classes}
        scored[name] = Scored(rows, matching.match(rows, train.classes, label_map), slices)
        checks.warn_of_leak(train, rows)
    checks.warn_of_rows(train)
    return Inputs(train, scored)


def other_columns(settings: Training) -> tuple[str, ...]:
    cues = (cue.removeprefix("column:") for cue in (*settings.avoid, *settings.keep) if cue.startswith("column:"))
    return (*cues, *settings.slice, *([settings.group] if settings.group else []))


def read_labelled(
    source: Source,
    reading: Reading,
    name: str,
    like: Columns | None = None,
    classes: Collection[str] = (),
    keep: Collection[str] | None = (),
    hub_splits: Sequence[str] = TEST_SPLITS,
) -> Rows:
    reading = replace(reading, keep_minus_one=reading.keep_minus_one or "-1" in classes)
    rows = read_rows(open_table(source, reading, name, hub_splits), reading, like, keep).require_labels()
    checks.warn_of_swallowed_rows(rows)
    rows = replace(rows, source=os.fspath(source)) if is_named(source) else rows
    if like and like.group and like.group in rows.extra:
        return replace(rows, columns=replace(rows.columns, group=like.group))
    return rows


def named(sources: Source | None, taken: Collection[str] = ()) -> dict[str, Source]:
    """One table, a list of them or a dict of them, each under a name of its own."""
    if sources is None:
        return {}
    if isinstance(sources, Mapping):
        if clashes := [name for name in sources if name in taken]:
            raise InputError(f"A challenge set can't be called {clashes[0]!r}. Give it another name.")
        return {str(name): source for name, source in sources.items()}
    several = isinstance(sources, list | tuple) and not any(isinstance(item, Mapping) for item in sources)
    found: dict[str, Source] = {}
    for number, source in enumerate(sources if several else [sources], 1):
        options = [f"table {number}"]
        if is_named(source):
            path = Path(source)
            stem = Path(path.name.removesuffix(".gz")).stem
            options = [stem, f"{path.parent.name}/{stem}", f"{stem} {number}"]
        found[next(name for name in options if name not in found and name not in taken)] = source
    return found
