"""Accuracy, F1 and AUROC.

Each metric takes row weights as [samples, rows] and returns [samples], so one call scores hundreds of bootstrap
samples. Classes with no rows are left out of a mean.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from unshortcut.data import labels
from unshortcut.evaluation.predictions import Floats, Predictions
from unshortcut.records import Scores

Metric = Callable[[Predictions, Floats], Floats]


def measure(metric: Metric, predictions: Predictions) -> float:
    """The metric with every row weighted equally."""
    return float(metric(predictions, np.ones((1, len(predictions.gold))))[0])


def accuracy(predictions: Predictions, weights: Floats) -> Floats:
    return np.asarray(weights @ predictions.correct / weights.sum(1))


def balanced_accuracy(predictions: Predictions, weights: Floats) -> Floats:
    right, gold, _ = _counts(predictions, weights)
    return _mean(right / np.maximum(gold, 1), gold > 0)


def macro_f1(predictions: Predictions, weights: Floats) -> Floats:
    right, gold, predicted = _counts(predictions, weights)
    return _mean(2 * right / np.maximum(gold + predicted, 1), gold > 0)


def f1_of(name: str) -> Metric:
    def f1(predictions: Predictions, weights: Floats) -> Floats:
        right, gold, predicted = (
            values[:, predictions.target_names.index(name)] for values in _counts(predictions, weights)
        )
        return np.asarray(2 * right / np.maximum(gold + predicted, 1))

    return f1


def auroc(predictions: Predictions, weights: Floats) -> Floats:
    """The mean over classes of one against the rest, among the classes that the table has. NaN for one class."""
    present = np.unique(predictions.gold)
    shares = predictions.summed[:, present]
    rest = shares[:, ::-1] if len(present) == 2 else shares.sum(1, keepdims=True) - shares
    odds = np.log(np.maximum(shares, 1e-300)) - np.log(np.maximum(rest, 1e-300))
    areas, known = [], []
    for at, target in enumerate(present[: 1 if len(present) == 2 else None]):
        levels, level = np.unique(odds[:, at], return_inverse=True)
        positives = _totals(weights, level, len(levels), predictions.gold == target)
        negatives = _totals(weights, level, len(levels), predictions.gold != target)
        pairs = positives.sum(1) * negatives.sum(1)
        areas.append((positives * (negatives.cumsum(1) - negatives / 2)).sum(1) / np.maximum(pairs, 1))
        known.append(pairs > 0)
    return _mean(np.stack(areas, 1), np.stack(known, 1))


def _counts(predictions: Predictions, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """By class, [samples, classes]: the rows predicted correctly, all its rows, and the rows predicted as it."""
    size, gold, predicted = len(predictions.targets), predictions.gold, predictions.predicted
    return (
        _totals(weights, gold, size, predictions.correct),
        _totals(weights, gold, size, gold >= 0),
        _totals(weights, predicted, size, predicted >= 0),
    )


def _totals(weights: Floats, kinds: NDArray[Any], size: int, where: NDArray[np.bool_]) -> Floats:
    rows = np.flatnonzero(where)
    return np.asarray(weights @ sparse.csr_array((np.ones(len(rows)), (rows, kinds[rows])), (len(kinds), size)))


def _mean(values: Floats, known: NDArray[np.bool_]) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray((values * known).sum(1) / known.sum(1))


def score(predictions: Predictions) -> Scores:
    size = len(predictions.gold)
    by_class = zip(
        predictions.target_names,
        *(values[0].tolist() for values in _counts(predictions, np.ones((1, size)))),
        strict=True,
    )
    area = measure(auroc, predictions)
    scores: Scores = {
        "rows": size,
        "accuracy": measure(accuracy, predictions),
        "balanced_accuracy": measure(balanced_accuracy, predictions),
        "macro_f1": measure(macro_f1, predictions),
        "auroc": None if math.isnan(area) else area,
        "classes": {
            name: {"precision": right / max(guessed, 1), "recall": right / gold, "f1": 2 * right / (gold + guessed)}
            | {"rows": int(gold)}
            for name, right, gold, guessed in by_class
            if gold
        },
    }
    if any(len(ours) > 1 for ours in predictions.targets):
        scores["accuracy_summed"] = float((predictions.summed.argmax(1) == predictions.gold).mean())
    return scores


def renumbering_warnings(name: str, predictions: Predictions) -> Iterator[str]:
    """Numbered labels match by name even where they mean different things. The predictions can reveal that."""
    size = len(predictions.gold)
    if size < 30 or not all(map(labels.is_number, predictions.classes)):
        return
    counts = np.zeros((len(predictions.targets), predictions.probabilities.shape[1]))
    np.add.at(counts, (predictions.gold, predictions.probabilities.argmax(1)), 1)
    best = counts[linear_sum_assignment(counts, maximize=True)].sum() / size
    if best - predictions.correct.mean() > 0.25:
        yield (
            f"{name}: with its label numbers swapped, accuracy would be {best:.0%}. That is expected of a set "
            "built against a shortcut; otherwise its numbers may mean something else: see `label_map`."
        )
