"""`Predictor`, the sets that it is scored on, and its predictions for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from unshortcut.data import Examples, Indices, splits
from unshortcut.data.labels import ClassMap
from unshortcut.errors import InputError

Floats = NDArray[np.float64]
Slices = dict[str, dict[str, Indices]]  # for each way of slicing a table, the rows of each of its groups


class Predictor(Protocol):
    """Anything that classifies texts. Evaluation knows no more of a model than this."""

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def thresholds(self) -> Floats | None:
        """For a multi-label model: the probability from which it gives each label."""
        return None

    def predict_proba(self, examples: Examples) -> Floats:
        """The probability of each of `classes`: [rows, classes]."""

    def truncated(self, examples: Examples) -> int:
        """How many of the examples it reads only in part."""
        return 0

    def report_truncation(self, name: str, truncated: int, rows: int) -> None:
        """Tell the user of those."""
        return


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

    @cached_property
    def targets(self) -> list[tuple[int, ...]]:
        return list(dict.fromkeys(map(tuple, self.class_map)))

    @cached_property
    def target_names(self) -> list[str]:
        named = list(zip(self.classes, self.class_map, strict=True))
        return [" / ".join(name for name, own in named if tuple(own) == target) for target in self.targets]

    @cached_property
    def gold(self) -> Indices:
        return np.array([self.targets.index(tuple(own)) for own in self.class_map])[self.labels]

    @cached_property
    def predicted(self) -> Indices:
        """The target of the model's likeliest class; -1, and so wrong, where the table has no label for that."""
        target_of = np.full(self.probabilities.shape[1], -1)
        for at, target in enumerate(self.targets):
            target_of[list(target)] = at
        return np.asarray(target_of[self.probabilities.argmax(1)])

    @cached_property
    def summed(self) -> Floats:
        """The probability of each target: [rows, targets]."""
        return np.stack([self.probabilities[:, target].sum(1, dtype=np.float64) for target in self.targets], axis=1)

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.asarray(self.predicted == self.gold)

    @property
    def chance(self) -> float:
        """The balanced accuracy of guessing."""
        return 1 / len(np.unique(self.gold))

    def mistakes(self, names: Sequence[str]) -> Iterator[tuple[int, Any, Any, float]]:
        """For each wrong row: its position, its label, the prediction among `names`, and its label's probability."""
        for at in np.flatnonzero(~self.correct).tolist():
            given = names[self.probabilities[at].argmax()]
            yield at, self.classes[self.labels[at]], given, float(self.summed[at, self.gold[at]])

    def without_prior(self, counts: list[int]) -> Self:
        """As if the model had been trained on balanced classes, and not on these counts."""
        scaled = self.probabilities / np.maximum(counts, 1)
        return replace(self, probabilities=scaled / scaled.sum(1, keepdims=True))


@dataclass(frozen=True)
class MultiLabelPredictions(Predictions):
    """Each label is a yes/no question, and a row is correct if all are answered rightly. It has the table's labels."""

    label_sets: NDArray[np.bool_]  # [rows, classes]
    thresholds: Floats  # [the model's classes]

    @cached_property
    def by_label(self) -> list[Predictions]:
        """Each label's own predictions, with the odds scaled so that its threshold is at a half."""
        found, p = [], self.probabilities
        for name, ours, has in zip(self.classes, self.class_map, self.label_sets.T, strict=True):
            yes, no = p[:, ours] * (1 - self.thresholds[ours]), (1 - p[:, ours]) * self.thresholds[ours]
            share = (yes / (yes + no)).max(1)
            answers = np.c_[share, 1 - share]  # a tie goes to the first, and so to yes
            found.append(Predictions(answers, has.astype(np.int64), (f"not {name}", name), [[1], [0]], self.groups))
        return found

    @cached_property
    def given(self) -> NDArray[np.bool_]:
        """The labels that the model gives: [rows, classes]."""
        return np.stack([each.predicted == 1 for each in self.by_label], axis=1)

    @cached_property
    def target_names(self) -> list[str]:
        return list(self.classes)

    @cached_property
    def gold(self) -> Indices:
        """Rows do not fall into classes, so to what groups them by class they are all of one."""
        return np.zeros(len(self.labels), np.int64)

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.asarray((self.given == self.label_sets).all(1))

    @property
    def chance(self) -> float:
        return 0.5

    def mistakes(self, names: Sequence[str]) -> Iterator[tuple[int, Any, Any, float]]:
        """The probability is that of the right answer for the label that is most wrong."""
        p = np.stack([self.probabilities[:, ours].max(1) for ours in self.class_map], axis=1)
        right = np.where(self.given == self.label_sets, 1, np.where(self.label_sets, p, 1 - p)).min(1)
        for at in np.flatnonzero(~self.correct).tolist():
            wanted, given = (list(compress(self.classes, sets[at])) for sets in (self.label_sets, self.given))
            yield at, wanted, given, float(right[at])


@dataclass(frozen=True)
class EvalSet:
    """Examples to score a model on, with what their labels mean to that model."""

    examples: Examples
    class_map: ClassMap
    slices: Slices = field(default_factory=dict)

    def predict(self, model: Predictor) -> Predictions:
        examples, sets, thresholds = self.examples, self.examples.label_sets, model.thresholds
        if (sets is None) != (thresholds is None):
            kinds = ("one class per row", "several labels")[:: 1 if sets is None else -1]
            raise InputError(f"{examples.name} has {kinds[0]}, and a model gives {kinds[1]}. Use a table of its kind.")
        parts = model.predict_proba(examples), examples.labels, examples.classes, self.class_map, self._groups
        return (
            Predictions(*parts)
            if sets is None or thresholds is None
            else MultiLabelPredictions(*parts, sets, thresholds)
        )

    @cached_property
    def _groups(self) -> Indices:
        return splits.dependent_groups(self.examples)
