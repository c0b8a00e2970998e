"""Read a command's traffic and its answers, and add them to a run's inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unshortcut import log
from unshortcut.config import LabelMap, TableConfig
from unshortcut.data import Columns, Examples, TableLike, answers_file, labels, open_table
from unshortcut.data.copies import SeenRows, copied_in
from unshortcut.data.label_sets import rarest_labels
from unshortcut.errors import InputError, quoted
from unshortcut.evaluation.detection import as_one_label
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.evaluation.slices import find_slices
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.inputs import Inputs, extra_columns, labelled_rows, read_texts
from unshortcut.tasks import Task, task_of
from unshortcut.traffic.rows import ANSWERS, Answers, Traffic

FEWEST_ANSWERS = 20
MOST_TEXTS = 20_000  # of the traffic, that are read into memory
_FEWEST_MEASURING = 10
_FEWEST_TEXTS = 100
_USUAL_TEXTS = 2000


def texts_to_learn_from(old_rows: Examples | None) -> int:
    """As many as the model was trained on, so that learning from them takes about as long."""
    return int(np.clip(len(old_rows or ()), _USUAL_TEXTS, MOST_TEXTS))


def read_traffic(source: TableLike, trained: Columns, encoding: str | None, most: int, seed: int) -> Examples:
    """Its texts alone. The command's other table settings are for its main table."""
    config = TableConfig(encoding=encoding)
    return read_texts(source, config, trained, labelled=False, most=most, seed=seed).examples


def read_answers(
    source: TableLike,
    columns: Columns | None,
    classes: Sequence[str],
    task: Task,
    settings: RunSettings,
    fewest: int = FEWEST_ANSWERS,
) -> Answers:
    """In a model's `classes`."""
    config = TableConfig(encoding=settings.encoding)
    table = answers_file.unguarded(open_table(source, config, "the answers"))
    like = task.expected_answers(columns, classes, strict=False)
    examples = labelled_rows(table, config, like, [*extra_columns(settings), answers_file.DRAWN]).examples
    if len(examples) < fewest:
        raise InputError(f"{examples.name} has {len(examples)} answers, and `answers` needs {fewest}. Label more.")
    label_map = settings.label_map
    if not task.exclusive and task_of(examples).exclusive:
        positive = settings.positive or _asked_label(examples.classes, classes)
        if positive:
            examples = as_one_label(examples, positive, label_map)
            label_map = None
        else:
            examples = replace(examples, label_sets=examples.label_matrix())
    class_map = labels.match(examples, classes, label_map)
    covers = np.isin(np.arange(len(classes)), np.concatenate(class_map)) | task.exclusive
    return Answers(in_classes(examples, classes, class_map), answers_file.is_random(examples), covers)


def _asked_label(answered: Sequence[str], classes: Sequence[str]) -> str | None:
    """X, where the answers are "X" and "not X"."""
    subjects = {labels.key(name).removeprefix("not ") for name in answered}
    return next((name for name in classes if subjects == {labels.key(name)}), None)


def in_classes(examples: Examples, classes: Sequence[str], class_map: labels.ClassMap) -> Examples:
    """Labelled rows, numbered as a model numbers its classes."""
    for name, meanings in zip(examples.classes, class_map, strict=True):
        if len(meanings) > 1:
            raise InputError(
                f"{examples.name}: {quoted(name)} stands for several of the model's classes, so it can't be learned "
                "from. Give each row one of them."
            )
    outputs = np.ravel(class_map)
    if examples.label_sets is None:
        return replace(examples, classes=tuple(classes), labels=outputs[examples.labels])
    label_sets = np.zeros((len(examples), len(classes)), bool)
    for label, output in enumerate(outputs):
        label_sets[:, output] |= examples.has_label(label)
    return replace(examples, classes=tuple(classes), labels=rarest_labels(label_sets), label_sets=label_sets)


def map_for_scored_sets(label_map: LabelMap | None, tables: Sequence[Examples]) -> LabelMap:
    """Without the entries that only the answers or the main table use."""
    scored = {labels.key(label) for examples in tables for label in examples.classes}
    return {theirs: ours for theirs, ours in (label_map or {}).items() if labels.key(theirs) in scored}


def with_traffic(inputs: Inputs, traffic: Traffic, settings: RunSettings, seen_before: SeenRows | None) -> Inputs:
    """An answer replaces any other label of its text. `seen_before` are rows that the model already knows."""
    answers = traffic.answers
    answered = [answers.examples] if answers else []
    scored = [table.examples for table in inputs.sets.values()]
    texts = without_copies(traffic.texts, [*answered, *scored])
    traffic = Traffic(texts, answers, without_copies(traffic.old_rows, answered))
    if not answers and len(texts or ()) < _FEWEST_TEXTS:
        needed = f"Without `answers`, it needs {_FEWEST_TEXTS}."
        raise InputError(f"`traffic` has {len(texts or ())} texts besides those that are scored. {needed}")
    if not answers:
        return replace(inputs, traffic=traffic)
    if ANSWERS in inputs.sets:
        raise InputError(f"With `answers`, a challenge set can't be called {ANSWERS!r}. Give it another name.")
    can_measure = answers.is_random & ~(seen_before or SeenRows.of()).found_in(answers.examples)
    measuring = int(can_measure.sum())
    if measuring < _FEWEST_MEASURING:
        log.warning(
            f"{answers.examples.name}: only {measuring} answers were drawn at random and are new to the model, so "
            "nothing measures it on the traffic. Ask another round of `review`."
        )
        return replace(inputs, traffic=traffic)
    log.info(f"All {len(answers):,} answers are learned from. {measuring:,} measure the result, in two folds.")
    measured = answers.measuring_set(can_measure)
    class_map = labels.match(measured, inputs.train.classes)
    slices = find_slices({ANSWERS: measured}, [name for name in settings.slice if measured.find_extra(name)])
    sets = inputs.sets | {ANSWERS: EvalSet(measured, class_map, slices[ANSWERS])}
    return replace(inputs, sets=sets, traffic=traffic)


def without_copies(examples: Examples | None, others: Sequence[Examples]) -> Examples | None:
    """None if no row is left."""
    if examples is None:
        return None
    kept = np.flatnonzero(~copied_in(examples, others))
    if len(kept) == len(examples):
        return examples
    return examples.take(kept) if len(kept) else None
