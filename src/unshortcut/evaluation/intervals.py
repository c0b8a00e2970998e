"""Confidence intervals for the difference between two sets of models on the same rows."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from unshortcut.evaluation.metrics import Metric, measure
from unshortcut.evaluation.predictions import Predictions
from unshortcut.records import Interval

_RESAMPLES = 400
_AT_ONCE = 50


def difference(ours: Sequence[Predictions], theirs: Sequence[Predictions], metric: Metric) -> Interval:
    """The mean of `ours` minus `theirs`. Models are paired by seed, and groups of rows are resampled.

    The variances between seeds and between resamples add up, with Satterthwaite's degrees of freedom.
    From one seed the interval covers the rows only, so it compares two models and not two methods.
    """
    pairs = list(zip(ours, theirs, strict=True))
    by_seed = np.array([measure(metric, first) - measure(metric, second) for first, second in pairs])
    groups = np.unique(ours[0].groups, return_inverse=True)[1]
    size, random, resampled = groups.max() + 1, np.random.default_rng(0), []
    for _ in range(_RESAMPLES // _AT_ONCE):
        drawn = np.stack([np.bincount(random.integers(size, size=size), minlength=size) for _ in range(_AT_ONCE)])
        weights = drawn[:, groups].astype(np.float64)
        resampled.append(np.mean([metric(first, weights) - metric(second, weights) for first, second in pairs], axis=0))
    known = np.concatenate(resampled)
    known = known[~np.isnan(known)]
    parts = [(known.var() if len(known) else 0.0, max(size - 1, 1))]
    if len(pairs) > 1:
        parts.append((by_seed.var(ddof=1) / len(pairs), len(pairs) - 1))
    variance = sum(part for part, _ in parts)
    margin = 0.0
    if variance > 0:
        margin = stats.t.ppf(0.975, variance**2 / sum(part**2 / freedom for part, freedom in parts)) * variance**0.5
    mean = float(by_seed.mean())
    return Interval(mean=mean, low=mean - float(margin), high=mean + float(margin), seeds=len(pairs))
