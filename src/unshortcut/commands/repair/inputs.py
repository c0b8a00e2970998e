"""All that a repair reads, in the classes of the model that it repairs."""

from typing import NamedTuple

from unshortcut.data import Examples, ParsedTable, TableLike
from unshortcut.errors import InputError
from unshortcut.evaluation.detection import Positive, as_one_label
from unshortcut.evaluation.predictions import Predictor, check_same_task
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.earlier import training_rows
from unshortcut.runs.inputs import read_scored
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.traffic import read_answers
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
    model = given.predictor
    main = tables.table.examples
    like = model.task.expected(main.columns, main.classes or model.classes, strict=False)
    positive = None
    if settings.positive and not model.task.exclusive:
        like = like._replace(multi_label=None)
        positive = Positive.named(settings.positive, model.classes).name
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


def _check_task(examples: Examples, model: Predictor) -> None:
    if not examples.classes:
        return
    if not model.task.exclusive and task_of(examples).exclusive:
        fix = "Name the label that the table gives with `positive`, or give `multi_label=True`."
        raise InputError(f"{examples.name} has one class per row, and the model gives several labels. {fix}")
    check_same_task(examples, model)
