"""What a retrospection does to training. A row teaches the encoder only through its loss's gradient at its logits."""

from collections.abc import Callable

import torch
from torch import Tensor


def gradient_effect(
    loss: Callable[[Tensor], Tensor], before: Tensor, after: Tensor, is_right: Tensor
) -> dict[str, float]:
    """From every row's training logits before and after the update, and whether it is predicted rightly.

    `change` is a share of all rows' gradients. The others are mean norms over the updated rows of each kind.
    """
    old = _gradients(loss, before)
    new = _gradients(loss, after)
    found = {"change": float((new - old).norm(dim=1).sum() / old.norm(dim=1).sum().clamp(min=1e-30))}
    is_updated = (before != after).any(1)
    for kind, rows in (("right", is_updated & is_right), ("wrong", is_updated & ~is_right)):
        if rows.any():
            found[f"{kind}_before"] = float(old[rows].norm(dim=1).mean())
            found[f"{kind}_after"] = float(new[rows].norm(dim=1).mean())
    return found


@torch.enable_grad()
def _gradients(loss: Callable[[Tensor], Tensor], logits: Tensor) -> Tensor:
    logits = logits.detach().requires_grad_()
    return torch.autograd.grad(loss(logits).sum(), logits)[0]
