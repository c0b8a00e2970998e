"""The tasks' losses. Only training imports this, since it needs torch."""

import math

from torch import Tensor
from torch.nn import functional

from unshortcut.tasks.base import LEAST_PROBABILITY


def cross_entropy(logits: Tensor, targets: Tensor, excluded: Tensor | None = None, smoothing: float = 0.0) -> Tensor:
    """Of each row. For a partial label, it is that of all the classes but the excluded one together."""
    losses = functional.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
    if excluded is None:
        return losses
    others = logits.log_softmax(1).scatter(1, excluded.clamp(min=0)[:, None], -math.inf).logsumexp(1)
    return losses.where(excluded < 0, -others)


def binary_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Of each row: the mean over its labels."""
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(1)


def floored_log_probabilities(logits: Tensor) -> Tensor:
    return logits.float().log_softmax(1).clamp(min=math.log(LEAST_PROBABILITY)).log_softmax(1)
