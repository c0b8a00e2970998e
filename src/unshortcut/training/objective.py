"""What the loop minimises. The loop never asks which method it runs; it only calls this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from unshortcut.data.rows import Indices
from unshortcut.encoder.classifier import Classifier


@dataclass(frozen=True)
class Step:
    """One batch, or this process's part of it."""

    h: Tensor  # [rows, width]
    head: nn.Linear
    labels: Tensor  # [rows]
    rows: Tensor  # [rows]: positions in the training table, to index anything held per row
    progress: float  # from 0 at the first step to 1 at the last
    encode: Callable[[Indices], Tensor]  # h of any other training rows

    @property
    def logits(self) -> Tensor:
        return self.head(self.h)  # type: ignore[no-any-return]


class Objective(nn.Module):
    """Plain cross-entropy, and the base of every other objective.

    Parameters are trained with the model. Buffers move to its device and are part of each checkpoint.
    """

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[str, Any] = {}  # anything else to checkpoint, as long as JSON can hold it

    def forward(self, step: Step) -> Tensor:
        """Each row's loss: [rows]."""
        return functional.cross_entropy(step.logits, step.labels, reduction="none")

    def weights(self, rows: Tensor, progress: float) -> Tensor | None:
        """Each row's weight, if they differ. The loop divides by their sum over the whole batch."""
        return None

    def before_epoch(self, epoch: int, classifier: Classifier) -> dict[str, Any]:
        """Runs once before each epoch, counted from 0. What it returns is stored with that epoch's metrics."""
        return {}

    def after_training(self, classifier: Classifier) -> dict[str, Any]:
        """Measurements to store in the run's record."""
        return {}
