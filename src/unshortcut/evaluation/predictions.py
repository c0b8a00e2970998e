"""`Predictor`, and the sets that it is scored on."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.data import Examples, splits
from unshortcut.data.labels import ClassMap
from unshortcut.errors import InputError
from unshortcut.tasks import Predictions, SingleLabel, Task, task_of

Slices = dict[str, dict[str, Indices]]  # for each way of slicing a table, the rows of each of its groups


_FEWEST_GROUPS = 30


class Predictor(Protocol):
    """Anything that classifies texts. Evaluation knows no more of a model than this."""

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def task(self) -> Task:
        return SingleLabel()

    def predict_proba(self, examples: Examples) -> Floats:
        """The probability of each of `classes`: [rows, classes]."""

    @property
    def has_scores(self) -> bool:
        """False where the probabilities only restate its answers, so that they rank nothing."""
        return True

    def decide(self, examples: Examples, probabilities: Floats) -> Flags:
        """The classes that it gives each row: [rows, classes]."""
        return self.task.decide(probabilities)

    def for_answers(self) -> "Predictor":
        """A quicker form, if it has one, whose answers are the same although its scores are rounded."""
        return self

    def input_keys(self, examples: Examples) -> Sequence[Hashable]:
        """For each row, a key. Rows with one key are the same to it, and so get the same probabilities."""
        return examples.rows()

    def threshold_of(self, output: int) -> float | None:
        """The probability from which it gives a class, where that is one number."""
        return self.task.threshold_of(output, len(self.classes)) if self.has_scores else None

    def truncated(self, examples: Examples) -> int:
        """How many of the examples it reads only in part."""
        return 0

    def report_truncation(self, name: str, truncated: int, rows: int) -> None:
        """Tell the user of those."""
        return


@dataclass(frozen=True)
class EvalSet:
    """Examples to score a model on, with what their labels mean to that model."""

    examples: Examples
    class_map: ClassMap
    slices: Slices = field(default_factory=dict)

    def predict(self, model: Predictor, known: Floats | None = None) -> Predictions:
        """`known` are the model's probabilities, where they are at hand."""
        probabilities = model.predict_proba(self.examples) if known is None else known
        check_same_task(self.examples, model)
        predictions = model.task.predictions(probabilities, self.examples, self.class_map, self._groups)
        return replace(predictions, decisions=model.decide(self.examples, probabilities), has_scores=model.has_scores)

    def take(self, rows: Indices) -> "EvalSet":
        """These rows alone, which must be in order."""
        slices = {
            by: {name: np.flatnonzero(np.isin(rows, members)) for name, members in groups.items()}
            for by, groups in self.slices.items()
        }
        return EvalSet(self.examples.take(rows), self.class_map, slices)

    @cached_property
    def _groups(self) -> Indices:
        return splits.dependent_groups(self.examples, _FEWEST_GROUPS)


def check_same_task(examples: Examples, model: Predictor) -> None:
    has = task_of(examples).rows_have
    gives = model.task.rows_have
    if has != gives:
        raise InputError(f"{examples.name} has {has}, and a model gives {gives}. Use a table of its kind.")
