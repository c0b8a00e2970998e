"""Thresholds whose error rate stays within a budget on new rows, with 95% confidence (Tong, Feng and Li 2018)."""

import math

import numpy as np
from scipy import stats

from unshortcut.arrays import Floats

CONFIDENCE = 0.95
_GAP = 1e-4  # in log-odds, so that rounding in another batch does not move the row that a threshold was read from


def rows_needed(budget: float) -> int:
    """With fewer, a model at the budget makes no error on any of them too often."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - budget))


def upper_threshold(scores: Floats, budget: float) -> float:
    """The lowest one that at most this share of such rows exceed. There must be `rows_needed` scores.

    A threshold above all but k of n scores breaks the budget with a chance of at most P(Binomial(n, budget) <= k).
    """
    chances = stats.binom.cdf(np.arange(len(scores)), len(scores), budget)
    allowed_errors = int((chances <= 1 - CONFIDENCE).sum()) - 1
    return float(np.sort(scores)[::-1][allowed_errors]) + _GAP
