"""All that a repair reads, in the classes of the model that it repairs."""

from dataclasses import replace
from typing import NamedTuple

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data import Examples, ParsedTable, TableLike, labels, splits
from unshortcut.data.copies import SeenRows
from unshortcut.data.table import TRAIN_SPLITS
from unshortcut.errors import InputError
from unshortcut.evaluation.detection import Positive, as_one_label
from unshortcut.evaluation.predictions import Predictor, check_same_task
from unshortcut.runs import earlier
from unshortcut.runs.earlier import EarlierRows
from unshortcut.runs.inputs import read_labelled, read_scored
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.traffic import in_classes, read_answers
from unshortcut.settings import RunSettings
from unshortcut.tasks import task_of
from unshortcut.traffic.rows import Answers


class RepairTables(NamedTuple):
    """As the user gave them. Only the main table has been read."""

    table: ParsedTable
    dev: TableLike | None
    challenge: TableLike | None
    answers: TableLike | None
    trained_on: TableLike | None


class RepairRows(NamedTuple):
    table: ParsedTable
    scored: dict[str, ParsedTable]
    answers: Answers | None
    old_rows: Examples | None  # that the model was trained on


def read_repair_rows(given: GivenModel, tables: RepairTables, settings: RunSettings) -> RepairRows:
    """With `positive`, a model that gives several labels is repaired and scored on tables of any kind."""
    model, main = given.predictor, tables.table.examples
    like, positive = model.task.expected(main.columns, main.classes or model.classes, strict=False), None
    if settings.positive and not model.task.exclusive:
        like, positive = like._replace(multi_label=None), Positive.named(settings.positive, model.classes).name
    parsed = {"train": tables.table} | read_scored(tables.dev, tables.challenge, like, settings)
    for name, (examples, skipped) in parsed.items():
        if positive and examples.classes:
            parsed[name] = ParsedTable(as_one_label(examples, positive, settings.label_map), skipped)
    table = parsed.pop("train")
    _check_task(table.examples, model)
    if tables.answers is None:
        return RepairRows(table, parsed, None, None)
    answers = read_answers(tables.answers, main.columns, model.classes, model.task, settings).as_chats_of(main)
    found = training_rows(given, tables.trained_on, settings, holds_out="dev" not in parsed)
    if found and found.dev and "dev" not in parsed:
        parsed = {"dev": found.dev, **parsed}
    return RepairRows(table, parsed, answers, found.train if found else None)


def training_rows(
    given: GivenModel, trained_on: TableLike | None, settings: RunSettings, *, holds_out: bool
) -> EarlierRows | None:
    """The rows that a model was trained on, in its classes, and its dev rows. None where they are unknown."""
    model, found = given.predictor, earlier.find(earlier.stored_table(given.record))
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


def _check_task(examples: Examples, model: Predictor) -> None:
    if not examples.classes:
        return
    if not model.task.exclusive and task_of(examples).exclusive:
        fix = "Name the label that the table gives with `positive`, or give `multi_label=True`."
        raise InputError(f"{examples.name} has one class per row, and the model gives several labels. {fix}")
    check_same_task(examples, model)
