"""`Stage`: one period of training, and the `Loss` that it minimises. The loop knows nothing else of a method."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor, nn

from unshortcut.arrays import Indices
from unshortcut.data import Examples
from unshortcut.edits.treatment import Treatment
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import Hardware
from unshortcut.records import Notes
from unshortcut.tasks import SingleLabel, Task


@dataclass(frozen=True)
class Step:
    """One batch, or this process's part of it."""

    h: Tensor  # [rows, width]
    head: nn.Linear
    labels: Tensor  # [rows]
    rows: Tensor  # [rows]: positions in the stage's examples, to index anything that is held per row
    progress: float  # from 0 at the first step to 1 at the last
    encode: Callable[[Indices], Tensor]  # gives h for any other rows of the stage
    offsets: Tensor | None = None  # [rows, classes], from the treatment
    groups: Tensor | None = None  # [rows], from the treatment
    excluded: Tensor | None = None  # [rows], from the examples' partial labels
    targets: Tensor | None = None  # the task's; by default, `labels`
    task: Task = SingleLabel()

    @property
    def logits(self) -> Tensor:
        logits: Tensor = self.head(self.h)
        return logits if self.offsets is None else logits + self.offsets

    def cross_entropy(self, logits: Tensor) -> Tensor:
        return self.task.loss(logits, self.labels if self.targets is None else self.targets, self.excluded)


class Loss(nn.Module):
    """Cross-entropy, and the base of every other loss. Parameters are trained, and buffers are checkpointed."""

    def __init__(self) -> None:
        super().__init__()
        self.found: Notes = {}  # anything else to checkpoint

    def forward(self, step: Step) -> Tensor:
        """Each row's loss: [rows]."""
        return step.cross_entropy(step.logits)

    def weights(self, rows: Tensor, progress: float) -> Tensor | None:
        """Each row's weight, if they differ. The loop divides by their sum over the whole batch."""
        return None

    def after_step(self, hardware: Hardware) -> None:
        """Runs on every process after each optimiser step."""

    def before_epoch(self, epoch: int, model: Classifier) -> Notes:
        """Runs once before each epoch, counted from 0. What it returns is stored with that epoch's metrics."""
        return {}

    def after_training(self, model: Classifier) -> Notes:
        """Measurements for the `diagnostics` of the run's record."""
        return {}


@dataclass(frozen=True)
class Stage:
    treatment: Treatment
    loss: Loss = field(default_factory=Loss)
    trainable: Literal["all", "layers", "head"] = "all"  # "layers" is all but the word embeddings
    epochs: int | None = None  # by default, the run's
    lr: float | None = None
    name: str = "main"  # of its checkpoints, and in messages
    rows: Indices | None = None  # to train on only these of the treatment's examples
    stop_after: int | None = None  # epochs, to get a model part of the way through its schedule
    dropout: bool = True

    def is_plain(self, examples: Examples) -> bool:
        """Whether this is ordinary fine-tuning on these examples."""
        treatment = self.treatment
        changes = (treatment.offsets, treatment.weights, self.epochs, self.lr, self.rows, self.stop_after)
        is_default = (
            type(self.loss) is Loss
            and self.trainable == "all"
            and self.dropout
            and all(change is None for change in changes)
        )
        return is_default and treatment.examples is examples
