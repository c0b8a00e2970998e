"""Set a detector's threshold from labelled rows, and store it in the model's head."""

import numpy as np

from unshortcut import log
from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.data import Examples, TableLike, copies, labels, open_table, read_examples
from unshortcut.data.checks import check_labelled
from unshortcut.discovery.sources import source_column
from unshortcut.errors import InputError, quoted
from unshortcut.evaluation import budgets
from unshortcut.evaluation.detection import Positive, as_yes_no
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.evaluation.slices import rows_by_value
from unshortcut.files import Outputs
from unshortcut.models import saving
from unshortcut.models.classifier import Classifier
from unshortcut.models.predictor import ModelPredictor
from unshortcut.records import CalibratedRows, Calibration
from unshortcut.runs.inputs import label_column, unseen_rows
from unshortcut.runs.predictors import GivenModel
from unshortcut.settings import CalibrateSettings

_ALL = "all"


def calibrate(given: GivenModel, table: TableLike, outputs: Outputs, settings: CalibrateSettings) -> Calibration:
    model = _with_intercept(given)
    positive = Positive.named(str(settings.positive), given.predictor.classes)
    examples = _read(given, table, positive, settings)
    is_positive = examples.labels == 1
    by_source = {_ALL: np.arange(len(examples))}
    if settings.source:
        by_source = rows_by_value(examples, source_column(examples, settings.source))
    bounded = _bounded_rows(examples, by_source, settings)

    leads = given.predictor.task.lead(given.scorer.predict_proba(examples), positive.output)
    if settings.false_alarms:
        threshold = max(budgets.upper_threshold(leads[rows], settings.budget) for rows in bounded)
    else:
        threshold = -max(budgets.upper_threshold(-leads[rows], settings.budget) for rows in bounded)
    _move_threshold(model, positive, threshold)
    model.model.config.windows = {"rule": given.window_rule, "positive": positive.name}

    record = Calibration(
        format=1,
        model=given.name,
        table=examples.name,
        positive=positive.name,
        false_alarms=settings.false_alarms,
        at_recall=settings.at_recall,
        confidence=budgets.CONFIDENCE,
        windows=str(given.window_rule),
        shift=-threshold,
        sources={name: _counted(leads[rows], is_positive[rows], threshold) for name, rows in by_source.items()},
    )
    with outputs.writing(record) as staging:
        saving.save(model.model, model.tokenizer, staging / "model")
    log.info(f"The model is in {outputs.folder / 'model'}.")
    return record


def _with_intercept(given: GivenModel) -> Classifier:
    predictor = given.predictor
    if not isinstance(predictor, ModelPredictor):
        raise InputError(f"{given.name} has no weights to set. Give a transformers model, and export it afterwards.")
    model = predictor.model
    if not model.stock.head_name or model.head.bias is None or len(set(model.classes)) < len(model.classes):
        fix = "Get a `threshold` from `evaluate`, with `false_alarms` or `at_recall`, and give it to `predict`."
        raise InputError(f"{given.name} has no head with one bias for each class, to hold a threshold. {fix}")
    return model


def _read(given: GivenModel, source: TableLike, positive: Positive, settings: CalibrateSettings) -> Examples:
    """Label 1 marks the positive rows. Each text counts once, and none that the model was trained on."""
    model = given.predictor
    table = open_table(source, settings)
    like = model.task.expected_answers(given.columns, model.classes, strict=True)
    examples = read_examples(table, settings, like, [settings.source] if settings.source else ()).examples
    if not examples.classes and settings.false_alarms and not label_column(table, settings, given.columns):
        log.warning(f"{examples.name} has no labels, so every row is taken to be harmless.")
        examples = examples.relabelled(np.zeros(len(examples), np.int64), (f"not {positive.name}", positive.name))
    elif model.task.exclusive:
        check_labelled(examples)
        class_map = labels.match(examples, model.classes, settings.label_map)
        is_positive = np.array([positive.output in outputs for outputs in class_map])[examples.labels]
        examples = examples.relabelled(is_positive.astype(np.int64), (f"not {positive.name}", positive.name))
    else:
        check_labelled(examples)
        examples = as_yes_no(examples, positive.name, settings.label_map)
    examples = unseen_rows(EvalSet(examples, []), given.trained_rows)[0].examples
    distinct = copies.distinct_rows(examples)
    repeats = len(examples) - len(distinct)
    if repeats:
        log.info(f"{examples.name}: {repeats:,} rows repeat another, or nearly, and count once.")
    return examples.take(distinct)


def _bounded_rows(examples: Examples, by_source: dict[str, Indices], settings: CalibrateSettings) -> list[Indices]:
    """Of each source, the rows on which the budget is spent: the harmless ones, or for a recall the positive ones."""
    label = 0 if settings.false_alarms else 1
    needed = budgets.rows_needed(settings.budget)
    bounded = []
    for name, rows in by_source.items():
        counted = rows[examples.labels[rows] == label]
        if not len(counted) and examples.has_label(label).any():  # say, a source of attacks alone
            continue
        if len(counted) < needed:
            where = f" from {quoted(name)}" if settings.source else ""
            raise InputError(
                f"{examples.name} has {len(counted):,} distinct {quoted(examples.classes[label])} rows{where}, and "
                f"that bound needs {needed:,}. Add {needed - len(counted):,} more, or loosen it."
            )
        bounded.append(counted)
    return bounded


def _move_threshold(model: Classifier, positive: Positive, threshold: float) -> None:
    """So that the class is given from a lead of 0, as a stock pipeline gives it."""
    bias = model.head.bias.data
    if model.task.is_score:
        bias -= threshold if positive.output else -threshold
        return
    old_threshold, task = model.task.recentred(positive.output)  # the lead was measured from that
    model.model.config.update(task.stored())
    bias[positive.output] -= threshold + old_threshold


def _counted(leads: Floats, is_positive: Flags, threshold: float) -> CalibratedRows:
    return CalibratedRows(
        harmless=int((~is_positive).sum()),
        positives=int(is_positive.sum()),
        false_alarms_before=int((leads[~is_positive] > 0).sum()),
        false_alarms=int((leads[~is_positive] > threshold).sum()),
        misses_before=int((leads[is_positive] <= 0).sum()),
        misses=int((leads[is_positive] <= threshold).sum()),
    )
