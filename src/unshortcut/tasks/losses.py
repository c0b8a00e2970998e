"""The tasks' losses. Only training imports this, since it needs torch."""

import math

from torch import Tensor
from torch.nn import functional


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
    """No probability is under 1e-6: an exact 0 or 1 would make a loss infinite, or a batch's weights sum to 0."""
    return logits.float().log_softmax(1).clamp(min=math.log(1e-6)).log_softmax(1)
