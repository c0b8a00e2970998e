"""`Predictor`, the sets that it is scored on, and its predictions for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from unshortcut.data import Examples, Indices, splits
from unshortcut.data.labels import ClassMap

Floats = NDArray[np.float64]
Slices = dict[str, dict[str, Indices]]  # for each way of slicing a table, the rows of each of its groups


class Predictor(Protocol):
    """Anything that classifies texts. Evaluation knows no more of a model than this."""

    @property
    def classes(self) -> Sequence[str]: ...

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
class EvalSet:
    """Examples to score a model on, with what their labels mean to that model."""

    examples: Examples
    class_map: ClassMap
    slices: Slices = field(default_factory=dict)

    def predict(self, model: Predictor) -> Predictions:
        probabilities = model.predict_proba(self.examples)
        return Predictions(probabilities, self.examples.labels, self.examples.classes, self.class_map, self._groups)

    @cached_property
    def _groups(self) -> Indices:
        return splits.dependent_groups(self.examples)
