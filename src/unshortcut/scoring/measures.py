"""Scores under row weights, so that one call serves a table and hundreds of its resamples.

Each takes `weights` as [samples, rows] and gives [samples]. Classes with no rows are left out of a mean.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from unshortcut.scoring.answers import Answers, Shares

Measure = Callable[[Answers, Shares], Shares]


def measure(how: Measure, answers: Answers) -> float:
    return float(how(answers, np.ones((1, len(answers.gold))))[0])


def accuracy(answers: Answers, weights: Shares) -> Shares:
    return np.asarray(weights @ answers.correct / weights.sum(1))


def balanced_accuracy(answers: Answers, weights: Shares) -> Shares:
    right, gold, _ = counts(answers, weights)
    return _mean(right / np.maximum(gold, 1), gold > 0)


def macro_f1(answers: Answers, weights: Shares) -> Shares:
    right, gold, said = counts(answers, weights)
    return _mean(2 * right / np.maximum(gold + said, 1), gold > 0)


def f1_of(name: str) -> Measure:
    def f1(answers: Answers, weights: Shares) -> Shares:
        right, gold, said = (values[:, answers.names.index(name)] for values in counts(answers, weights))
        return np.asarray(2 * right / np.maximum(gold + said, 1))

    return f1


def auroc(answers: Answers, weights: Shares) -> Shares:
    """The mean over classes of one against the rest, among the classes that the table has. NaN for one class."""
    present = np.unique(answers.gold)
    shares = answers.summed[:, present]
    rest = shares[:, ::-1] if len(present) == 2 else shares.sum(1, keepdims=True) - shares
    odds = np.log(np.maximum(shares, 1e-300)) - np.log(np.maximum(rest, 1e-300))
    areas, known = [], []
    for at, option in enumerate(present[: 1 if len(present) == 2 else None]):
        levels, level = np.unique(odds[:, at], return_inverse=True)
        ours, others = (
            _totals(weights, level, len(levels), (answers.gold == option) == side) for side in (True, False)
        )
        pairs = ours.sum(1) * others.sum(1)
        areas.append((ours * (others.cumsum(1) - others / 2)).sum(1) / np.maximum(pairs, 1))
        known.append(pairs > 0)
    return _mean(np.stack(areas, 1), np.stack(known, 1))


def counts(answers: Answers, weights: Shares) -> tuple[Shares, Shares, Shares]:
    """By class, [samples, classes]: the rows answered rightly, the rows it has, and the rows it was the answer to."""
    size, gold, said = len(answers.options), answers.gold, answers.predicted
    return (
        _totals(weights, gold, size, answers.correct),
        _totals(weights, gold, size, gold >= 0),
        _totals(weights, said, size, said >= 0),
    )


def _totals(weights: Shares, kinds: NDArray[Any], size: int, where: NDArray[np.bool_]) -> Shares:
    rows = np.flatnonzero(where)
    return np.asarray(weights @ sparse.csr_array((np.ones(len(rows)), (rows, kinds[rows])), (len(kinds), size)))


def _mean(values: Shares, known: NDArray[np.bool_]) -> Shares:
    with np.errstate(invalid="ignore"):
        return np.asarray((values * known).sum(1) / known.sum(1))
