"""Which texts to ask about: random ones, which can measure a model, and then those that teach it most."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unshortcut.arrays import Floats, Indices

_RANDOM_SHARE = 0.5  # of all the answers
_CANDIDATES = 3  # for each question. The very least certain texts tend to be alike


class Round(NamedTuple):
    """Positions among the texts."""

    random: Indices
    chosen: Indices


def round_sizes(questions: int) -> list[int]:
    """For a review that runs by itself: half at random, then two rounds that each know the answers before them."""
    first = int(np.ceil(_RANDOM_SHARE * questions))
    second = (questions - first) // 2
    return [size for size in (first, second, questions - first - second) if size]


def next_round(
    unasked: Indices, size: int, random_answers: int, all_answers: int, teacher: Callable[[], Floats], seed: int
) -> Round:
    """`unasked` are in random order. `teacher` gives the probabilities of the first texts, as many as it has read."""
    if not all_answers:
        return Round(unasked[:size], unasked[:0])
    missing = int(np.ceil(_RANDOM_SHARE * (all_answers + size))) - random_answers
    random, others = np.split(unasked, [int(np.clip(missing, 0, size))])
    if len(random) == size or not len(others):
        return Round(random, others[:0])
    probabilities = teacher()
    count = size - len(random)
    others = others[others < len(probabilities)]
    best_two = np.sort(probabilities[others], axis=1)[:, -2:]
    least_certain = others[np.argsort(np.ptp(best_two, axis=1), kind="stable")[: _CANDIDATES * count]]
    return Round(random, np.random.default_rng([seed, all_answers]).permutation(least_certain)[:count])
