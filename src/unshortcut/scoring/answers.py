"""A model's probabilities, read in the terms of one table's labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from unshortcut.data.matching import Meanings
from unshortcut.data.rows import Indices

Shares = NDArray[np.float64]


@dataclass(frozen=True)
class Answers:
    """The table's labels that mean the same to the model count as one answer."""

    probabilities: NDArray[Any]  # [rows, the model's classes]
    labels: Indices  # [rows], positions in `classes`
    classes: tuple[str, ...]  # the table's
    meanings: Meanings
    groups: Indices  # [rows]; rows that aren't independent share a number

    @cached_property
    def options(self) -> list[tuple[int, ...]]:
        return list(dict.fromkeys(map(tuple, self.meanings)))

    @cached_property
    def names(self) -> list[str]:
        named = list(zip(self.classes, self.meanings, strict=True))
        return [" / ".join(name for name, ours in named if tuple(ours) == option) for option in self.options]

    @cached_property
    def gold(self) -> Indices:
        return np.array([self.options.index(tuple(ours)) for ours in self.meanings])[self.labels]

    @cached_property
    def predicted(self) -> Indices:
        """From the model's likeliest class; -1, and so wrong, where the table has no name for it."""
        option_of = np.full(self.probabilities.shape[1], -1)
        for at, ours in enumerate(self.options):
            option_of[list(ours)] = at
        return np.asarray(option_of[self.probabilities.argmax(1)])

    @cached_property
    def summed(self) -> Shares:
        return np.stack([self.probabilities[:, ours].sum(1, dtype=np.float64) for ours in self.options], axis=1)

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.asarray(self.predicted == self.gold)

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, probabilities=self.probabilities[rows], labels=self.labels[rows], groups=self.groups[rows])

    def without_prior(self, counts: list[int]) -> Self:
        """As if the model had been trained on balanced classes, not on these counts."""
        scaled = self.probabilities / np.maximum(counts, 1)
        return replace(self, probabilities=scaled / scaled.sum(1, keepdims=True))
