"""Tasks in which each row has one class."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.data import Columns, Examples, Expected
from unshortcut.data.labels import ClassMap
from unshortcut.tasks.base import LEAST_PROBABILITY, T, Task
from unshortcut.tasks.predictions import Predictions

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class SingleLabel(Task):
    """A softmax over the outputs."""

    rows_have = "one class per row"
    problem_type = "single_label_classification"
    metric = "accuracy"
    exclusive = True

    def expected(self, columns: Columns | None, classes: Collection[str], *, strict: bool) -> Expected:
        return Expected(columns, classes, strict, multi_label=False)

    def single_label_tables(self, examples: Examples) -> list[Examples]:
        return [examples]

    def targets(self, examples: Examples) -> np.ndarray:
        if examples.targets is None:
            return examples.labels
        return examples.targets.astype(np.float32)

    def loss(
        self, logits: "Tensor", targets: "Tensor", excluded: "Tensor | None" = None, smoothing: float = 0.0
    ) -> "Tensor":
        from unshortcut.tasks.losses import cross_entropy

        return cross_entropy(logits, targets, excluded, smoothing)

    def offsets(self, examples: Examples, log_odds: Callable[[Examples], Floats]) -> Floats:
        return log_odds(examples)

    def by_table(self, logits: "Tensor") -> "Tensor":
        return logits[:, :, None]

    def likeliest(self, logits: "Tensor", targets: "Tensor") -> tuple["Tensor", "Tensor", "Tensor"]:
        confidence, predicted = logits.softmax(1).max(1)
        return targets, predicted, confidence

    def likeliest_outputs(self, logits: "Tensor") -> list[int]:
        return [int(logits.argmax())]

    def with_teacher_targets(self, examples: Examples, given: Floats, class_map: ClassMap, corrected: bool) -> Examples:
        answers = given.argmax(1)
        size = given.shape[1]
        if class_map:
            allowed_by_label = np.array([np.isin(np.arange(size), outputs) for outputs in class_map])
            answers = np.where(allowed_by_label[examples.labels], given, -1).argmax(1)
        is_replaced = (answers != given.argmax(1)) & corrected
        return replace(examples, labels=answers, targets=np.where(is_replaced[:, None], np.eye(size)[answers], given))

    def for_trainer(
        self, examples: Examples, offsets: NDArray[np.floating] | None, outputs: Indices, size: int
    ) -> tuple[np.ndarray, Floats]:
        placed = np.zeros((len(examples), size))
        if offsets is not None:
            log_probabilities = offsets - np.logaddexp.reduce(offsets, axis=1, keepdims=True)
            placed[:, outputs] = log_probabilities.clip(np.log(LEAST_PROBABILITY)) + np.log(len(outputs))
        return outputs[examples.labels], placed

    def strongest_code(self, output: int | None) -> list[str]:
        lead = f"lead = logits[:, {output}] - np.delete(logits, {output}, 1).max(1)"
        return [lead, "scores = logits[lead.argmax()]"]

    def answer_code(self) -> str:
        return "names[scores.argmax()]"

    def bounded(self, offsets: "Tensor") -> "Tensor":
        from unshortcut.tasks.losses import floored_log_probabilities

        return floored_log_probabilities(offsets)

    def classes(self, outputs: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(outputs))

    def probabilities(self, logits: Floats, outputs: Sequence[str]) -> Floats:
        shares = self.from_class_logits(logits)
        classes = self.classes(outputs)
        if len(classes) < len(outputs):  # outputs of one name add up
            shares = shares @ np.equal.outer(outputs, classes)
        return np.asarray(shares)

    def logits(self, probabilities: Floats) -> Floats:
        return np.asarray(np.log(probabilities.clip(1e-12)))

    def from_class_logits(self, logits: Floats) -> Floats:
        powers = np.exp(logits - logits.max(1, keepdims=True))
        return np.asarray(powers / powers.sum(1, keepdims=True))

    def lead(self, probabilities: Floats, output: int) -> Floats:
        logs = np.log(probabilities.clip(1e-300))
        return np.asarray(logs[:, output] - np.delete(logs, output, axis=1).max(1))

    def decide(self, probabilities: Floats) -> Flags:
        return np.asarray(probabilities.argmax(1)[:, None] == np.arange(probabilities.shape[1]))

    def margins(self, logits: Floats, outputs: Sequence[str]) -> Floats:
        best_two = np.sort(self.probabilities(logits, outputs), axis=1)[:, -2:]
        return np.asarray(np.ptp(np.log(best_two.clip(1e-300)), axis=1))

    def decide_at(self, probabilities: Floats, positive: int, threshold: float) -> Flags:
        forced = probabilities.copy()
        forced[:, positive] = np.where(probabilities[:, positive] >= threshold, np.inf, -np.inf)
        return self.decide(forced)

    def answer(self, given: list[T]) -> T:
        return given[0]

    def predictions(
        self, probabilities: Floats, examples: Examples, class_map: ClassMap, groups: Indices
    ) -> Predictions:
        return Predictions(probabilities, examples.labels, examples.classes, class_map, groups)


@dataclass(frozen=True)
class OneScore(SingleLabel):
    """A single logit, which is that of its class against the rest."""

    is_score = True

    def strongest_code(self, output: int | None) -> list[str]:
        return ["scores = logits.max(0)" if output else "scores = logits.min(0)"]

    def answer_code(self) -> str:
        return "bool(scores[0] > 0)"

    def classes(self, outputs: Sequence[str]) -> list[str]:
        return ["0", "1"] if outputs[0] == "LABEL_0" else [f"not {outputs[0]}", outputs[0]]

    def probabilities(self, logits: Floats, outputs: Sequence[str]) -> Floats:
        return SingleLabel().probabilities(np.pad(logits, ((0, 0), (1, 0))), self.classes(outputs))
