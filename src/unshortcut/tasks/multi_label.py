"""The task in which a row can have several labels."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.data import Columns, Examples, Expected
from unshortcut.data.label_sets import rarest_labels
from unshortcut.data.labels import ClassMap
from unshortcut.errors import InputError
from unshortcut.tasks.base import T, Task
from unshortcut.tasks.predictions import Mistake, Predictions

if TYPE_CHECKING:
    from torch import Tensor

_FEWEST_POSITIVES = 10  # rows with a label, and without it, to fit its threshold or its offsets on
_THRESHOLD_FOLDS = 5
_TRIED = np.arange(1, 100)[np.argsort(np.abs(np.arange(1, 100) - 50), kind="stable")] / 100  # ties go towards a half


@dataclass(frozen=True)
class MultiLabel(Task):
    """A sigmoid for each output. A label is given where its probability reaches its threshold."""

    names: tuple[str, ...]
    thresholds: tuple[float, ...]

    rows_have = "several labels"
    problem_type = "multi_label_classification"
    metric = "macro_f1"
    exclusive = False
    note = (
        "Multi-label: a label applies where its sigmoid probability reaches its entry under thresholds in config.json. "
        "Training chooses those on dev, and scores each dev row at thresholds that other rows give. "
        "Accuracy is the share of rows with every label right."
    )

    @classmethod
    def of(cls, names: Sequence[str], stored: object = None, model: str = "") -> Self:
        values = tuple(stored.get(name, 0.5) if isinstance(stored, dict) else 0.5 for name in names)
        if not all(isinstance(value, float) and 0 < value < 1 for value in values):
            raise InputError(f"{model}: each of the thresholds in its config.json must lie between 0 and 1.")
        return cls(tuple(names), values)

    def require_classes(self, subject: str, what: str, fix: str) -> None:
        raise InputError(f"{subject} is multi-label, and {what} has no multi-label form. {fix}")

    def expected(self, columns: Columns | None, classes: Collection[str], *, strict: bool) -> Expected:
        return Expected(columns, classes, strict, multi_label=True)

    def expected_answers(self, columns: Columns | None, classes: Collection[str], *, strict: bool) -> Expected:
        """A review asks about one label, and so gives one class per row."""
        return Expected(columns, classes, strict, multi_label=None)

    def single_label_tables(self, examples: Examples) -> list[Examples]:
        return [examples.one_label(label) for label in range(len(examples.classes))]

    def targets(self, examples: Examples) -> np.ndarray:
        return (examples.label_matrix() if examples.targets is None else examples.targets).astype(np.float32)

    def loss(
        self, logits: "Tensor", targets: "Tensor", excluded: "Tensor | None" = None, smoothing: float = 0.0
    ) -> "Tensor":
        from unshortcut.tasks.losses import binary_cross_entropy

        return binary_cross_entropy(logits, targets)

    def offsets(self, examples: Examples, log_odds: Callable[[Examples], Floats]) -> Floats:
        offsets = np.zeros((len(examples), len(examples.classes)))
        for label, question in enumerate(self.single_label_tables(examples)):
            if min(question.class_counts().values()) >= _FEWEST_POSITIVES:
                offsets[:, label] = np.diff(log_odds(question))[:, 0]
        return offsets

    def by_table(self, logits: "Tensor") -> "Tensor":
        return logits[:, None] * logits.new_tensor([[0.0], [1.0]])

    def likeliest(self, logits: "Tensor", targets: "Tensor") -> tuple["Tensor", "Tensor", "Tensor"]:
        """An answer is a whole set of labels."""
        sets = np.r_[targets.cpu().numpy() > 0.5, logits.cpu().numpy() > 0]
        numbers = logits.long().new_tensor(np.unique(sets, axis=0, return_inverse=True)[1].ravel())
        return numbers[: len(logits)], numbers[len(logits) :], logits.abs().sigmoid().prod(1)

    def likeliest_outputs(self, logits: "Tensor") -> list[int]:
        return (logits > 0).nonzero()[:, 0].tolist()

    def with_teacher_targets(self, examples: Examples, given: Floats, class_map: ClassMap, corrected: bool) -> Examples:
        sets = self.decide(given)
        sets[:, [output for ours in class_map for output in ours]] = False
        for label, ours in enumerate(class_map):
            sets[:, ours] |= examples.has_label(label)[:, None]
        targets = np.where((sets != self.decide(given)) & corrected, sets, given)
        return replace(examples, labels=rarest_labels(sets), label_sets=sets, targets=targets)

    def for_trainer(
        self, examples: Examples, offsets: NDArray[np.floating] | None, outputs: Indices, size: int
    ) -> tuple[np.ndarray, Floats]:
        targets = np.zeros((len(examples), size))
        targets[:, outputs] = self.targets(examples)
        placed = np.zeros_like(targets)
        if offsets is not None:
            placed[:, outputs] = offsets
        return targets, placed

    def with_priors(self, offsets: Floats, examples: Examples) -> Floats:
        """A label that was too rare to fit keeps its prior."""
        return np.where(offsets.any(0), offsets, self.initial_bias(examples))

    def initial_bias(self, examples: Examples) -> Floats:
        """Each label's log-odds. From zero, a rare label is learned slowly."""
        shares = (examples.label_matrix().sum(0) + 0.5) / (len(examples) + 1)
        return np.asarray(np.log(shares / (1 - shares)))

    def tuned(self, dev: Callable[[], Predictions]) -> Self:
        return replace(self, thresholds=tuple(_best_thresholds(dev()).tolist()))

    def cross_fitted(self, dev: Predictions) -> Predictions:
        folds = np.unique(dev.groups, return_inverse=True)[1] % _THRESHOLD_FOLDS
        decisions = dev.probabilities >= 0.5
        for fold in np.unique(folds):
            others = np.flatnonzero(folds != fold)
            if others.size:
                decisions[folds == fold] = dev.probabilities[folds == fold] >= _best_thresholds(dev.take(others))
        return replace(dev, decisions=decisions)

    def stored(self) -> dict[str, dict[str, float]]:
        return {"thresholds": dict(zip(self.names, self.thresholds, strict=True))}

    def threshold_of(self, output: int, classes: int) -> float:
        return self.thresholds[output]

    def strongest(self, by_window: Floats, deciding: int) -> Floats:
        return np.asarray(by_window.max(0))

    def strongest_code(self, output: int | None) -> list[str]:
        return ["scores = logits.max(0)"]

    def answer_code(self) -> str:
        is_given = 'p >= config.get("thresholds", {}).get(name, 0.5)'
        return f"[name for name, p in zip(names, 1 / (1 + np.exp(-scores))) if {is_given}]"

    def recentred(self, output: int) -> tuple[float, Task]:
        thresholds = list(self.thresholds)
        thresholds[output] = 0.5
        return float(self.logits(np.array(self.thresholds))[output]), replace(self, thresholds=tuple(thresholds))

    def probabilities(self, logits: Floats, outputs: Sequence[str]) -> Floats:
        return self.from_class_logits(logits)

    def from_class_logits(self, logits: Floats) -> Floats:
        return np.asarray(np.exp(-np.logaddexp(0, -logits)))

    def lead(self, probabilities: Floats, output: int) -> Floats:
        return np.asarray((self.logits(probabilities) - self.logits(np.array(self.thresholds)))[:, output])

    def logits(self, probabilities: Floats) -> Floats:
        return np.asarray(np.log(probabilities.clip(1e-12)) - np.log((1 - probabilities).clip(1e-12)))

    def decide(self, probabilities: Floats) -> Flags:
        return np.asarray(probabilities >= self.thresholds)

    def margins(self, logits: Floats, outputs: Sequence[str]) -> Floats:
        thresholds = np.array(self.thresholds)
        return np.asarray(np.abs(logits - np.log(thresholds / (1 - thresholds))).min(1))

    def decide_at(self, probabilities: Floats, positive: int, threshold: float) -> Flags:
        given = self.decide(probabilities)
        given[:, positive] = probabilities[:, positive] >= threshold
        return given

    def answer(self, given: list[T]) -> list[T]:
        return given

    def predictions(
        self, probabilities: Floats, examples: Examples, class_map: ClassMap, groups: Indices
    ) -> Predictions:
        parts = probabilities, examples.labels, examples.classes, class_map, groups
        return MultiLabelPredictions(*parts, examples.label_matrix(), np.array(self.thresholds))


@dataclass(frozen=True)
class MultiLabelPredictions(Predictions):
    """Each label is a yes/no question, and a row is correct if all are answered rightly. It has the table's labels."""

    label_sets: Flags  # [rows, classes]
    thresholds: Floats  # [the model's classes]

    exclusive = False
    _row_fields = (*Predictions._row_fields, "label_sets")

    @cached_property
    def by_label(self) -> list[Predictions]:
        given = self.probabilities >= self.thresholds if self.decisions is None else self.decisions
        return [
            self._yes_or_no(name, self.probabilities[:, ours].max(1), has, given[:, ours].max(1))
            for name, ours, has in zip(self.classes, self.class_map, self.label_sets.T, strict=True)
        ]

    @cached_property
    def given(self) -> Flags:
        """The labels that the model gives: [rows, classes]."""
        return np.stack([question.predicted == 1 for question in self.by_label], axis=1)

    @cached_property
    def target_names(self) -> list[str]:
        return list(self.classes)

    @cached_property
    def gold(self) -> Indices:
        """Rows do not fall into classes, so to what groups them by class they are all of one."""
        return np.zeros(len(self.labels), np.int64)

    @property
    def correct(self) -> Flags:
        return np.asarray((self.given == self.label_sets).all(1))

    @property
    def chance(self) -> float:
        return 0.5

    def mistakes(self, names: Sequence[str]) -> Iterator[Mistake]:
        """The probability is that of the right answer for the label that is most wrong."""
        p = np.stack([self.probabilities[:, ours].max(1) for ours in self.class_map], axis=1)
        right = np.where(self.given == self.label_sets, 1, np.where(self.label_sets, p, 1 - p)).min(1)
        for row in np.flatnonzero(~self.correct).tolist():
            wanted = list(compress(self.classes, self.label_sets[row]))
            given = list(compress(self.classes, self.given[row]))
            yield row, wanted, given, float(right[row])

    @property
    def questions(self) -> list[Predictions]:
        """Of the labels that some row has."""
        return [question for question in self.by_label if question.gold.any()] or self.by_label

    def question(self, label: int) -> Predictions:
        return self.by_label[label]

    def against_rest(self, name: str, output: int) -> Predictions:
        found = [question for question, ours in zip(self.by_label, self.class_map, strict=True) if output in ours]
        if found:
            return found[0]
        share = self.probabilities[:, output]
        return self._yes_or_no(name, share, np.zeros(len(share), bool), share >= self.thresholds[output])

    def recalled(self) -> dict[str, tuple[Indices, Flags]]:
        return {
            name: question.recalled()[name]
            for name, question in zip(self.classes, self.by_label, strict=True)
            if question.gold.any()
        }

    def counts(self, weights: Floats) -> list[Floats]:
        return [weights @ sets for sets in (self.label_sets & self.given, self.label_sets, self.given)]

    def yes_no(self, rows: Indices) -> tuple[Flags, Flags]:
        """All the rows' answers, as those to one question."""
        return self.label_sets[rows].reshape(-1, 1), self.given[rows].reshape(-1, 1)

    def own_scores(self) -> dict[str, float]:
        right = (self.label_sets & self.given).sum()
        return {"micro_f1": float(2 * right / max(self.label_sets.sum() + self.given.sum(), 1))}

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {"label_sets": self.label_sets}


def _best_thresholds(dev: Predictions) -> Floats:
    """For each label, the one with the highest F1. A label with few dev rows gets the one that is best for all."""
    labels = [label for label, outputs in enumerate(dev.class_map) if len(outputs) == 1]
    outputs = np.array([dev.class_map[label][0] for label in labels], np.int64)
    probabilities = dev.probabilities[:, outputs]
    is_positive = np.column_stack([dev.question(label).gold == 1 for label in labels])
    # Each is [thresholds, labels]. F1 is twice the first over the second.
    true_positives = np.array([((probabilities >= threshold) & is_positive).sum(0) for threshold in _TRIED])
    predicted_and_gold = np.array([(probabilities >= threshold).sum(0) for threshold in _TRIED]) + is_positive.sum(0)
    best_for_all = _TRIED[(true_positives.sum(1) / predicted_and_gold.sum(1).clip(1)).argmax()]
    best_for_each = _TRIED[(true_positives / predicted_and_gold.clip(1)).argmax(0)]
    thresholds = np.full(dev.probabilities.shape[1], best_for_all)
    is_common = is_positive.sum(0) >= _FEWEST_POSITIVES
    thresholds[outputs[is_common]] = best_for_each[is_common]
    return thresholds
