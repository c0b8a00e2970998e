"""Where a run's training rows came from, and finding them again for a repair or a review."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

from unshortcut import log, migrations
from unshortcut.config import TableConfig
from unshortcut.data import Examples, ParsedTable, TableLike, labels, splits
from unshortcut.data.copies import SeenRows
from unshortcut.data.sources import files_matching, is_path
from unshortcut.data.table import TRAIN_SPLITS
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import check_same_task
from unshortcut.methods.settings import RunSettings
from unshortcut.records import RunRecord, TrainingTable
from unshortcut.runs.inputs import expected_like, read_labelled, read_scored, read_training_table, split_rows
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.traffic import in_classes

_READING = (
    *(option.name for option in fields(TableConfig)),
    "max_rows",
    "dev_share",
    "seed",
    "avoid",
    "keep",
    "slice",
    "source",
)


class EarlierRows(NamedTuple):
    train: Examples
    dev: ParsedTable | None  # None where it was given in memory, or is gone


def describe(
    table: TableLike, dev: TableLike, train: Examples, settings: RunSettings, *, exact_split: bool
) -> TrainingTable | None:
    """Enough to read the rows `train` again. None for a table that was given in memory."""
    if not is_path(table):
        return None
    return {
        "table": _absolute(table),
        "dev": _absolute(dev) if is_path(dev) else None,
        "held_out": dev is None,
        "exact_split": exact_split,
        "settings": {name: getattr(settings, name) for name in _READING},
        "fingerprint": train.fingerprint(),
    }


def stored_table(record: RunRecord | None) -> TrainingTable | None:
    return migrations.training_table(record) if record else None


def find(stored: TrainingTable | None) -> EarlierRows | None:
    """A run's own rows, if its table is still there and unchanged."""
    if stored is None or not _is_on_disk(stored["table"]):
        return None
    settings = RunSettings.pick(stored["settings"])
    with log.reporting(quiet=True, nested=True):
        try:
            table = read_training_table(stored["table"], settings)
            train, held = split_rows(table.examples, settings, stored["held_out"], exact=stored["exact_split"])
        except InputError:
            return None
        if train.fingerprint() != stored["fingerprint"]:
            return None
        if stored["dev"] and _is_on_disk(stored["dev"]):
            return EarlierRows(train, read_scored(stored["dev"], None, expected_like(train), settings)["dev"])
    return EarlierRows(train, ParsedTable(held) if held else None)


def _absolute(source: TableLike) -> str:
    """A Hub id stays as it is."""
    path = Path(source).expanduser()
    return str(path.absolute()) if _is_on_disk(str(path)) else os.fspath(source)


def _is_on_disk(path: str) -> bool:
    return Path(path).exists() or bool(files_matching(path))


def training_rows(
    given: GivenModel, trained_on: TableLike | None, settings: RunSettings, *, holds_out: bool
) -> EarlierRows | None:
    """The rows that a model was trained on, in its classes, and its dev rows. None where they are unknown."""
    model = given.predictor
    found = find(stored_table(given.record))
    if trained_on is not None:
        like = model.task.expected(given.columns, model.classes, strict=False)
        config = TableConfig(encoding=settings.encoding)
        rows = read_labelled(trained_on, config, "the training table", like, splits=TRAIN_SPLITS).examples
        check_same_task(rows, model)
        if not (found and SeenRows.of(rows).found_in(found.train).all()):  # or it is the run's own, with its split
            found = _with_dev(rows, settings) if holds_out else EarlierRows(rows, None)
    if found is None:
        log.info(
            f"The table that {given.name} was trained on is not at hand, so its own answers stand in for it. "
            "If you have it, give `trained_on`."
        )
        return None
    class_map = labels.match(found.train, model.classes, settings.label_map)
    return found._replace(train=in_classes(found.train, model.classes, class_map))


def _with_dev(rows: Examples, settings: RunSettings) -> EarlierRows:
    log.info("Dev is held out of `trained_on`. The original model knows those rows, so the cost on them is overstated.")
    train, held = splits.hold_out(rows, settings.dev_share, settings.seed)
    return EarlierRows(train, ParsedTable(replace(held, name=f"{held.name} (held out)")))
