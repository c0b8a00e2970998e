"""95% intervals: of a share, and of the difference between two models, or two methods, on the same rows."""

from collections.abc import Sequence

import numpy as np
import scipy  # it loads each part when that is first used, and `--help` uses none

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.evaluation.metrics import Metric, measure
from unshortcut.records import Interval
from unshortcut.tasks import Predictions

_RESAMPLES = 400
_AT_ONCE = 400_000  # row weights
_FEWEST_AT_ONCE = 50  # resamples, since a metric sorts the rows at each call


def wilson(count: int, total: int) -> list[float]:
    low, high = scipy.stats.binomtest(count, total).proportion_ci(method="wilson") if total else (0, 1)
    return [float(low), float(high)]


def difference(ours: Sequence[Predictions], theirs: Sequence[Predictions], metric: Metric) -> Interval:
    """The mean of `ours` minus `theirs`. Models are paired by seed, and groups of rows are resampled.

    From one seed the interval covers the rows only, so it compares two models and not two methods.
    """
    pairs = list(zip(ours, theirs, strict=True))
    by_seed = np.array([measure(metric, first) - measure(metric, second) for first, second in pairs])
    groups = np.unique(ours[0].groups, return_inverse=True)[1]
    size = groups.max() + 1
    random = np.random.default_rng(0)
    resampled = []
    most = max(_AT_ONCE // len(groups), _FEWEST_AT_ONCE)
    for done in range(0, 0 if np.isnan(by_seed).any() else _RESAMPLES, most):
        count = min(most, _RESAMPLES - done)
        drawn = random.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(count, size)[:, groups].astype(np.float64)
        resampled += list(
            np.mean([metric(first, weights) - metric(second, weights) for first, second in pairs], axis=0)
        )
    known = [value for value in resampled if not np.isnan(value)]
    return _interval(by_seed, float(np.var(known)) if known else 0.0, size)


def share_difference(ours: Sequence[Flags], theirs: Sequence[Flags], groups: Indices) -> Interval:
    """The same for the share of some rows that a model gets right, which needs no resampling."""
    changes = np.array(ours, float) - np.array(theirs, float)  # [seeds, rows]
    by_group = np.bincount(np.unique(groups, return_inverse=True)[1], changes.mean(0) - changes.mean())
    return _interval(changes.mean(1), float(np.square(by_group).sum()) / len(groups) ** 2, len(by_group))


def _interval(by_seed: Floats, row_variance: float, groups: int) -> Interval:
    """The variances between seeds and between rows add up, with Satterthwaite's degrees of freedom.

    Rows that all agree show no variance, however few they are. So one more is counted as changing each way.
    """
    parts = [(row_variance + 2 / groups**2, max(groups - 1, 1))]
    if len(by_seed) > 1 and not np.isnan(by_seed).any():
        parts.append((by_seed.var(ddof=1) / len(by_seed), len(by_seed) - 1))
    variance = sum(part for part, _ in parts)
    freedom = float(variance**2 / sum(part**2 / part_freedom for part, part_freedom in parts))
    margin = scipy.stats.t.isf(0.025, freedom) * variance**0.5
    mean = float(by_seed.mean())
    low, high = np.clip([mean - margin, mean + margin], -1, 1).tolist()  # two shares differ by no more
    return Interval(mean=mean, low=low, high=high, seeds=len(by_seed), degrees_of_freedom=freedom)


def sign(interval: Interval, error: float = 0.025) -> int:
    """1 or -1 where the difference is clearly above or below zero, with this chance of a wrong sign; or else 0."""
    mean = interval["mean"]
    freedom = interval["degrees_of_freedom"]
    towards_zero = mean - interval["low"] if mean > 0 else interval["high"] - mean
    margin = towards_zero * scipy.stats.t.isf(error, freedom) / scipy.stats.t.isf(0.025, freedom)
    return int(np.sign(mean)) if abs(mean) > margin else 0
