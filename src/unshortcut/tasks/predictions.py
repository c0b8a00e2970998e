"""`Predictions`: a model's probabilities for a labelled table, and the counts that metrics are made of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import scipy

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.data.labels import ClassMap

Mistake = tuple[int, str | list[str], str | list[str], float]


@dataclass(frozen=True)
class Predictions:
    """A model's probabilities for a labelled table.

    The table's labels may be coarser than the model's classes, as "non-entailment" is. Scores are therefore
    over *targets*: the distinct sets of model classes that the table's labels stand for.
    """

    probabilities: Floats  # [rows, the model's classes]
    labels: Indices  # [rows], positions in `classes`
    classes: tuple[str, ...]  # the table's
    class_map: ClassMap
    groups: Indices  # [rows]; rows that are not independent share a number

    decisions: Flags | None = field(default=None, kw_only=True)  # the classes given, where not the likeliest
    has_scores: bool = field(default=True, kw_only=True)  # False for a model that gives labels alone

    exclusive: ClassVar = True  # as in `Task`
    _row_fields: ClassVar[tuple[str, ...]] = ("probabilities", "labels", "groups", "decisions")

    @cached_property
    def targets(self) -> list[tuple[int, ...]]:
        return list(dict.fromkeys(map(tuple, self.class_map)))

    @cached_property
    def target_names(self) -> list[str]:
        named = list(zip(self.classes, self.class_map, strict=True))
        return [" / ".join(name for name, outputs in named if tuple(outputs) == target) for target in self.targets]

    @cached_property
    def gold(self) -> Indices:
        return np.array([self.targets.index(tuple(outputs)) for outputs in self.class_map])[self.labels]

    @cached_property
    def answers(self) -> Indices:
        """The model's class for each row."""
        return np.asarray((self.probabilities if self.decisions is None else self.decisions).argmax(1))

    @cached_property
    def predicted(self) -> Indices:
        """The target of the model's answer; -1, and so wrong, where the table has no label for that."""
        target_of = np.full(self.probabilities.shape[1], -1)
        for index, target in enumerate(self.targets):
            target_of[list(target)] = index
        return np.asarray(target_of[self.answers])

    @cached_property
    def summed(self) -> Floats:
        """The probability of each target: [rows, targets]."""
        return np.stack([self.probabilities[:, target].sum(1, dtype=np.float64) for target in self.targets], axis=1)

    @property
    def correct(self) -> Flags:
        return np.asarray(self.predicted == self.gold)

    @property
    def chance(self) -> float:
        """The balanced accuracy of guessing."""
        return 1 / len(np.unique(self.gold))

    def take(self, rows: Indices) -> Self:
        """The predictions for these rows alone."""
        by_row = {name: getattr(self, name) for name in self._row_fields}
        return replace(self, **{name: values[rows] for name, values in by_row.items() if values is not None})

    def mistakes(self, names: Sequence[str]) -> Iterator[Mistake]:
        """For each wrong row: its position, its label, the prediction among `names`, and its label's probability."""
        for row in np.flatnonzero(~self.correct).tolist():
            given = names[self.answers[row]]
            yield row, self.classes[self.labels[row]], given, float(self.summed[row, self.gold[row]])

    def without_prior(self, counts: list[int]) -> Self:
        """As if the model had been trained on balanced classes, and not on these counts."""
        scaled = self.probabilities / np.maximum(counts, 1)
        return replace(self, probabilities=scaled / scaled.sum(1, keepdims=True), decisions=None)

    @property
    def questions(self) -> "list[Predictions]":
        """As predictions with one class per row. A metric that needs those is the mean over them."""
        return [self]

    def question(self, label: int) -> "Predictions":
        """The one that decides whether a row has this label."""
        return self

    def against_rest(self, name: str, output: int) -> "Predictions":
        """The yes/no question of one of the model's classes, with any that the table does not tell from it."""
        target = next((target for target in self.targets if output in target), (output,))
        is_positive = np.array([tuple(ours) == target for ours in self.class_map])[self.labels]
        return self._yes_or_no(name, self.probabilities[:, target].sum(1), is_positive, np.isin(self.answers, target))

    def _yes_or_no(self, name: str, share: Floats, has: Flags, given: Flags) -> "Predictions":
        parts = np.c_[1 - share, share], has.astype(np.int64), (f"not {name}", name), [[0], [1]], self.groups
        return Predictions(*parts, decisions=np.c_[~given, given], has_scores=self.has_scores)

    def counts(self, weights: Floats) -> list[Floats]:
        """By class, [samples, classes]: the rows predicted correctly, all its rows, and the rows predicted as it.

        The table's classes come first, and then any others that the model answers.
        """
        others = np.unique(self.answers[self.predicted < 0])
        everywhere = np.ones(len(self.gold), bool)
        said = np.where(self.predicted < 0, len(self.targets) + np.searchsorted(others, self.answers), self.predicted)
        parts = ((self.gold, self.correct), (self.gold, everywhere), (said, everywhere))
        return [totals(weights, kinds, len(self.targets) + len(others), where) for kinds, where in parts]

    def recalled(self) -> dict[str, tuple[Indices, Flags]]:
        """For each class that has rows: those rows, and whether the model found each."""
        by_class = {name: np.flatnonzero(self.gold == label) for label, name in enumerate(self.target_names)}
        return {name: (rows, self.correct[rows]) for name, rows in by_class.items() if len(rows)}

    def yes_no(self, rows: Indices) -> tuple[Flags, Flags]:
        """Whether each of these rows has each class, and whether the model gives it."""
        classes = np.arange(len(self.targets))
        return self.gold[rows, None] == classes, self.predicted[rows, None] == classes

    def own_scores(self) -> dict[str, float]:
        """Those that only some tables have."""
        if all(len(target) == 1 for target in self.targets):
            return {}
        return {"accuracy_summed": float((self.summed.argmax(1) == self.gold).mean())}

    def arrays(self) -> dict[str, np.ndarray]:
        """What a run stores."""
        return {"probabilities": self.probabilities, "labels": self.labels, "groups": self.groups}


def totals(weights: Floats, kinds: Indices, size: int, where: Flags) -> Floats:
    """The weight of the chosen rows of each kind: [samples, size]."""
    rows = np.flatnonzero(where)
    return np.asarray(weights @ scipy.sparse.csr_array((np.ones(len(rows)), (rows, kinds[rows])), (len(kinds), size)))
