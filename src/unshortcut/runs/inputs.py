"""Read and check all of a run's tables, before any model loads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unshortcut import console
from unshortcut.data import checks, matching, splits
from unshortcut.data.columns import Columns
from unshortcut.data.matching import Meanings
from unshortcut.data.rows import Rows, read_rows
from unshortcut.data.sources import TEST_SPLITS, TRAIN_SPLITS, Source, is_named, open_table
from unshortcut.errors import InputError
from unshortcut.settings import Reading, Training


@dataclass(frozen=True)
class Scored:
    """A table to score, and what its labels mean to the model."""

    rows: Rows
    meanings: Meanings


@dataclass(frozen=True)
class Inputs:
    train: Rows
    scored: dict[str, Scored]  # "dev", then the challenge sets

    def fingerprints(self) -> dict[str, str]:
        return {"train": self.train.fingerprint()} | {
            name: table.rows.fingerprint() for name, table in self.scored.items()
        }


def read_inputs(table: Source, dev: Source | None, challenge: Source | None, settings: Training) -> Inputs:
    train = read_labelled(table, settings, "the training table", hub_splits=TRAIN_SPLITS)
    checks.check_targets(train)
    if settings.max_rows and settings.max_rows < len(train):
        console.notice(f"Using a random sample of {settings.max_rows:,} of {len(train):,} rows.")
        train = train.take(splits.sample(train.labels, settings.max_rows, settings.seed))

    # Other tables may name their columns otherwise, so the flags are only a preference there.
    elsewhere = replace(settings, text=None, pair=None, label=None, group=None)
    sources = ({} if dev is None else {"dev": dev}) | named(challenge, taken=("dev", "train"))
    tables = {
        name: read_labelled(source, elsewhere, name, train.columns, train.classes)
        for name, source in sources.items()
    }
    matching.check_map_is_used(settings.label_map, list(tables.values()))
    if dev is None:
        train, held = splits.hold_out(train, settings.dev_share, settings.seed)
        console.notice(f"Held out {len(held):,} rows as dev; {len(train):,} are left to train on.")
        tables = {"dev": replace(held, name=f"{held.name} (held out)", skipped=())} | tables

    scored = {}
    for name, rows in tables.items():
        label_map = settings.label_map or {}
        if name == "dev":  # a map made for a challenge set must not rename what dev shares with train
            label_map = {theirs: ours for theirs, ours in label_map.items() if theirs not in train.classes}
        scored[name] = Scored(rows, matching.match(rows, train.classes, label_map))
        checks.warn_of_leak(train, rows)
    checks.warn_of_rows(train)
    return Inputs(train, scored)


def read_labelled(
    source: Source,
    reading: Reading,
    name: str,
    like: Columns | None = None,
    classes: Collection[str] = (),
    hub_splits: Sequence[str] = TEST_SPLITS,
) -> Rows:
    if isinstance(source, Rows):
        return source.take(np.arange(len(source)))
    reading = replace(reading, keep_minus_one=reading.keep_minus_one or "-1" in classes)
    rows = read_rows(open_table(source, reading, name, hub_splits), reading, like).require_labels()
    checks.warn_of_swallowed_rows(rows)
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
