"""`Task`: the targets, the loss, the decision from scores and the predictions of one kind of classification."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.data import Columns, Examples, Expected
from unshortcut.data.labels import ClassMap
from unshortcut.tasks.predictions import Predictions

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")

LEAST_PROBABILITY = 1e-6  # under an offset. An exact 0 or 1 would make a loss infinite, or a batch's weights sum to 0


class Task(ABC):
    rows_have: ClassVar[str]  # for messages
    problem_type: ClassVar[str]  # as transformers names it
    metric: ClassVar[str]  # that judges a model by default
    exclusive: ClassVar[bool]  # whether the classes exclude each other, so that they split the rows into groups
    is_score: ClassVar[bool] = False  # whether a model gives one number, such as a reward, with no threshold of its own
    note: ClassVar[str] = ""  # for the report and the model card

    def require_classes(self, subject: str, what: str, fix: str) -> None:
        """Raise `InputError` unless each row has one class."""
        return

    @abstractmethod
    def expected(self, columns: Columns | None, classes: Collection[str], *, strict: bool) -> Expected:
        """How to read a table that a model of this task is scored on."""

    def expected_answers(self, columns: Columns | None, classes: Collection[str], *, strict: bool) -> Expected:
        """How to read a table that may answer only one of the model's questions."""
        return self.expected(columns, classes, strict=strict)

    @abstractmethod
    def single_label_tables(self, examples: Examples) -> list[Examples]:
        """The table as tables with one class per row."""

    @abstractmethod
    def targets(self, examples: Examples) -> np.ndarray:
        """What `loss` compares each row's logits with."""

    @abstractmethod
    def loss(
        self, logits: "Tensor", targets: "Tensor", excluded: "Tensor | None" = None, smoothing: float = 0.0
    ) -> "Tensor":
        """Of each row."""

    @abstractmethod
    def offsets(self, examples: Examples, log_odds: Callable[[Examples], Floats]) -> Floats:
        """Values to add to the logits in training, from a cue's log-odds in each single-label table."""

    @abstractmethod
    def by_table(self, logits: "Tensor") -> "Tensor":
        """The logits of each single-label table: [rows, classes, tables], as cross-entropy takes them."""

    @abstractmethod
    def likeliest(self, logits: "Tensor", targets: "Tensor") -> tuple["Tensor", "Tensor", "Tensor"]:
        """Each row's right answer and its likeliest one, as numbers that tell answers apart; and that one's chance."""

    @abstractmethod
    def likeliest_outputs(self, logits: "Tensor") -> list[int]:
        """The classes in one row's likeliest answer."""

    @abstractmethod
    def with_teacher_targets(self, examples: Examples, given: Floats, class_map: ClassMap, corrected: bool) -> Examples:
        """The rows with a model's probabilities as their targets, and with its answers where they have no labels.

        If `corrected`, a label replaces the target that contradicts it. The caller gives them the model's classes.
        """

    @abstractmethod
    def for_trainer(
        self, examples: Examples, offsets: NDArray[np.floating] | None, outputs: Indices, size: int
    ) -> tuple[np.ndarray, Floats]:
        """The labels and offsets as a `Trainer` takes them, where our classes are these `outputs` of `size`."""

    def with_priors(self, offsets: Floats, examples: Examples) -> Floats:
        """The logits of a bias model, from `offsets`."""
        return offsets

    def bounded(self, offsets: "Tensor") -> "Tensor":
        """The offsets in a range that keeps the loss finite."""
        return offsets

    def initial_bias(self, examples: Examples) -> Floats:
        """Of a new head."""
        return np.zeros(len(examples.classes))

    def tuned(self, dev: Callable[[], Predictions]) -> "Task":
        """With its decision fitted to a trained model's predictions."""
        return self

    def cross_fitted(self, dev: Predictions) -> Predictions:
        """The predictions that `tuned` was given, each with a decision that was fitted on other rows."""
        return dev

    def stored(self) -> dict[str, dict[str, float]]:
        """What a checkpoint's config and a run's record keep of that decision."""
        return {}

    def threshold_of(self, output: int, classes: int) -> float | None:
        return 0.5 if classes == 2 else None

    def strongest(self, by_window: Floats, deciding: int) -> Floats:
        """A text's probabilities under the rule "max", from those of its windows."""
        return np.asarray(by_window[deciding])

    @abstractmethod
    def strongest_code(self, output: int | None) -> list[str]:
        """`strongest` as lines of NumPy, which set `scores` from the windows' `logits`."""

    @abstractmethod
    def answer_code(self) -> str:
        """`decide` and `answer` as a NumPy expression of `scores`, the outputs' `names` and the model's `config`."""

    def recentred(self, output: int) -> tuple[float, "Task"]:
        """The logit from which a class is given, and this task with that moved to 0."""
        return 0.0, self

    def classes(self, outputs: Sequence[str]) -> list[str]:
        """Of a model whose logits have these names."""
        return list(outputs)

    @abstractmethod
    def probabilities(self, logits: Floats, outputs: Sequence[str]) -> Floats:
        """Of each of `classes`."""

    @abstractmethod
    def logits(self, probabilities: Floats) -> Floats:
        """Finite ones that give these probabilities, one for each of `classes`."""

    @abstractmethod
    def from_class_logits(self, logits: Floats) -> Floats:
        """The inverse of `logits`."""

    @abstractmethod
    def lead(self, probabilities: Floats, output: int) -> Floats:
        """How far one class is ahead in each row, in log-odds. It is given from 0, and its bias adds to it."""

    @abstractmethod
    def decide(self, probabilities: Floats) -> Flags:
        """The classes that a model gives each row: [rows, classes]."""

    @abstractmethod
    def margins(self, logits: Floats, outputs: Sequence[str]) -> Floats:
        """How far each row is from another answer, in log-odds."""

    @abstractmethod
    def decide_at(self, probabilities: Floats, positive: int, threshold: float) -> Flags:
        """The same, but one class is given exactly where its probability reaches the threshold."""

    @abstractmethod
    def answer(self, given: list[T]) -> T | list[T]:
        """A row's classes as `predict` returns them."""

    @abstractmethod
    def predictions(
        self, probabilities: Floats, examples: Examples, class_map: ClassMap, groups: Indices
    ) -> Predictions:
        """A model's probabilities beside a table's labels, ready to be scored."""
