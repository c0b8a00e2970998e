"""How far one set of models is from another on the same rows, and how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from unshortcut.scoring.answers import Answers
from unshortcut.scoring.measures import Measure, measure

_RESAMPLES = 400
_AT_ONCE = 50


@dataclass(frozen=True)
class Difference:
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float
    seeds: int = 1

    def __str__(self) -> str:
        return f"{points(self.mean)} [{points(self.low)}, {points(self.high)}]"


def points(change: float) -> str:
    """A change of a share, in points. One that rounds to nothing has no sign."""
    return f"{100 * change:+.1f}" if round(100 * change, 1) else "0.0"


def difference(ours: Sequence[Answers], theirs: Sequence[Answers], how: Measure) -> Difference:
    """Models are paired by seed and rows by a bootstrap over groups.

    The variances between seeds and between resamples add up, with Satterthwaite's degrees of freedom.
    From one seed the interval covers the rows only, and so speaks of two models and not of two methods.
    """
    pairs = list(zip(ours, theirs, strict=True))
    by_seed = np.array([measure(how, first) - measure(how, second) for first, second in pairs])
    groups = np.unique(ours[0].groups, return_inverse=True)[1]
    size, random, resampled = groups.max() + 1, np.random.default_rng(0), []
    for _ in range(_RESAMPLES // _AT_ONCE):
        drawn = np.stack([np.bincount(random.integers(size, size=size), minlength=size) for _ in range(_AT_ONCE)])
        weights = drawn[:, groups].astype(np.float64)
        resampled.append(np.mean([how(first, weights) - how(second, weights) for first, second in pairs], axis=0))
    known = np.concatenate(resampled)
    known = known[~np.isnan(known)]
    parts = [(known.var() if len(known) else 0.0, max(size - 1, 1))]
    if len(pairs) > 1:
        parts.append((by_seed.var(ddof=1) / len(pairs), len(pairs) - 1))
    variance = sum(part for part, _ in parts)
    reach = 0.0
    if variance > 0:
        reach = stats.t.ppf(0.975, variance**2 / sum(part**2 / freedom for part, freedom in parts)) * variance**0.5
    mean = float(by_seed.mean())
    return Difference(mean, mean - float(reach), mean + float(reach), len(pairs))
