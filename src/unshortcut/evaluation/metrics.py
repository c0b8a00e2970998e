"""Accuracy, F1, AUROC and false alarms at a fixed recall.

Each metric takes row weights as [samples, rows] and returns [samples], so one call scores hundreds of bootstrap
samples. They equal scikit-learn's.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import cast

import numpy as np
import scipy

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.data import Examples, labels
from unshortcut.errors import listed
from unshortcut.records import Scores
from unshortcut.tasks import Predictions, task_of
from unshortcut.tasks.predictions import totals

Metric = Callable[[Predictions, Floats], Floats]
FEW_ROWS = 10  # a smaller group is only called the worst where all are as small


def measure(metric: Metric, predictions: Predictions) -> float:
    """The metric with every row weighted equally."""
    return float(metric(predictions, np.ones((1, len(predictions.gold))))[0])


def accuracy(predictions: Predictions, weights: Floats) -> Floats:
    return np.asarray(weights @ predictions.correct / weights.sum(1))


def _mean_over_questions(metric: Metric) -> Metric:
    @wraps(metric)
    def mean(predictions: Predictions, weights: Floats) -> Floats:
        values = np.stack([metric(question, weights) for question in predictions.questions], axis=1)
        return _mean(np.nan_to_num(values), ~np.isnan(values))

    return mean


@_mean_over_questions
def balanced_accuracy(predictions: Predictions, weights: Floats) -> Floats:
    right, gold, _ = predictions.counts(weights)
    return _mean(right / np.maximum(gold, 1), gold > 0)


def macro_f1(predictions: Predictions, weights: Floats) -> Floats:
    right, gold, predicted = predictions.counts(weights)
    return _mean(2 * right / np.maximum(gold + predicted, 1), (gold + predicted > 0) | (not predictions.exclusive))


def f1_of(name: str) -> Metric:
    def f1(predictions: Predictions, weights: Floats) -> Floats:
        target = predictions.target_names.index(name)
        right, gold, predicted = (values[:, target] for values in predictions.counts(weights))
        return np.asarray(2 * right / np.maximum(gold + predicted, 1))

    return f1


def worst_group(groups: Mapping[str, Indices]) -> Metric:
    """The lowest accuracy of any class in any of these groups, or in the whole set if there are none."""

    def lowest(predictions: Predictions, weights: Floats) -> Floats:
        gold = predictions.gold
        cells = [
            rows[gold[rows] == label]
            for rows in groups.values() or [np.arange(len(gold))]
            for label in np.unique(gold[rows])
        ]
        cells = [rows for rows in cells if len(rows) >= FEW_ROWS] or cells
        totals = np.stack([weights[:, rows].sum(1) for rows in cells])
        right = np.stack([weights[:, rows] @ predictions.correct[rows] for rows in cells])
        return np.asarray(np.where(totals > 0, right / np.maximum(totals, 1e-12), 1).min(0))

    return lowest


@_mean_over_questions
def auroc(predictions: Predictions, weights: Floats) -> Floats:
    """The mean over classes of one against the rest, among the classes that the table has. NaN for one class."""
    if not predictions.has_scores:
        return np.full(len(weights), np.nan)
    present = np.unique(predictions.gold)
    shares = predictions.summed[:, present]
    rest = shares[:, ::-1] if len(present) == 2 else shares.sum(1, keepdims=True) - shares
    odds = np.log(np.maximum(shares, 1e-300)) - np.log(np.maximum(rest, 1e-300))
    areas = []
    known = []
    for index, target in enumerate(present[: 1 if len(present) == 2 else None]):
        levels, level = np.unique(odds[:, index], return_inverse=True)
        positives = totals(weights, level, len(levels), predictions.gold == target)
        negatives = totals(weights, level, len(levels), predictions.gold != target)
        pairs = positives.sum(1) * negatives.sum(1)
        areas.append((positives * (negatives.cumsum(1) - negatives / 2)).sum(1) / np.maximum(pairs, 1))
        known.append(pairs > 0)
    return _mean(np.stack(areas, 1), np.stack(known, 1))


def operating_points(question: Predictions, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Of a yes/no question: each threshold from the highest down, with its recall and its false-alarm rate."""
    levels, level = np.unique(-question.probabilities[:, 1], return_inverse=True)
    harmless = totals(weights, level, len(levels), question.gold == 0).cumsum(1)
    positive = totals(weights, level, len(levels), question.gold == 1).cumsum(1)
    with np.errstate(invalid="ignore"):
        return -levels, positive / positive[:, -1:], harmless / harmless[:, -1:]


def first_reaching(recalls: Floats, recall: float) -> Indices:
    return np.asarray((recalls >= recall - 1e-12).argmax(1))


def specificity_at(recall: float) -> Metric:
    """1 less the false-alarm rate at the highest threshold that gives this recall, so that higher is better."""

    def specificity(question: Predictions, weights: Floats) -> Floats:
        _, recalls, false_alarms = operating_points(question, weights)
        rates = false_alarms[np.arange(len(weights)), first_reaching(recalls, recall)]
        return np.where(np.isnan(recalls[:, -1]) | (not question.has_scores), np.nan, 1 - rates)

    return specificity


def recall_at(false_alarm_rate: float) -> Metric:
    """At the lowest threshold that keeps within this rate."""

    def recall(question: Predictions, weights: Floats) -> Floats:
        _, recalls, false_alarms = operating_points(question, weights)
        best = np.where(false_alarms <= false_alarm_rate + 1e-12, recalls, 0).max(1)
        return np.where(np.isnan(recalls[:, -1] + false_alarms[:, -1]) | (not question.has_scores), np.nan, best)

    return recall


def _mean(values: Floats, known: Flags) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray((values * known).sum(1) / known.sum(1))


def score(predictions: Predictions) -> Scores:
    size = len(predictions.gold)
    counts = (values[0].astype(int).tolist() for values in predictions.counts(np.ones((1, size))))
    by_class = zip(predictions.target_names, *counts, strict=False)
    classes = {
        name: {"precision": right / max(said, 1), "recall": right / gold, "f1": 2 * right / (gold + said), "rows": gold}
        for name, right, gold, said in by_class
        if gold
    }
    plain = measure(accuracy, predictions)
    balanced = measure(balanced_accuracy, predictions)
    f1 = measure(macro_f1, predictions)
    area = measure(auroc, predictions)
    known = None if math.isnan(area) else area
    scores = Scores(rows=size, accuracy=plain, balanced_accuracy=balanced, macro_f1=f1, auroc=known, classes=classes)
    return cast(Scores, {**scores, **predictions.own_scores()})


def ignored_class_warnings(train: Examples, dev: Scores, class_weight: str) -> Iterator[str]:
    counts = train.class_counts()
    rare = [name for name, count in counts.items() if count < max(counts.values()) / 3]
    missed = [name for name in rare if name in dev["classes"] and not dev["classes"][name]["recall"]]
    if missed and task_of(train).exclusive and class_weight != "balanced":
        yield f"The model finds no dev row of {listed(missed)}, which are rare. Try `class_weight='balanced'`."


def renumbering_warnings(name: str, predictions: Predictions, *, by_position: bool = False) -> Iterator[str]:
    """Numbered labels, and classes that are named `by_position`, can match and still mean different things."""
    size = len(predictions.gold)
    is_numbered = all(map(labels.is_number, predictions.classes))
    if size < 30 or len(np.unique(predictions.gold)) < 2 or not (is_numbered or by_position):
        return
    counts = np.zeros((len(predictions.targets), predictions.probabilities.shape[1]))
    np.add.at(counts, (predictions.gold, predictions.answers), 1)
    best = counts[scipy.optimize.linear_sum_assignment(counts, maximize=True)].sum() / size
    if best - predictions.correct.mean() > 0.25:
        if by_position:
            fix = "check the order of `classes`"
        else:
            fix = "its numbers may mean something else: see `label_map`"
        yield (
            f"{name}: with the classes swapped, accuracy would be {best:.0%}. That is expected of a set built "
            f"against a shortcut; otherwise {fix}."
        )
