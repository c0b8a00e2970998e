"""Dropout that is nearly free on a CPU, where drawing a fresh mask costs as much as a matrix product."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

_POOL = 2**23


def dropout(x: Tensor, share: float) -> Tensor:
    """The mask is a window, at a random place, on one long run of independent draws."""
    if share == 0:
        return x
    if x.device.type != "cpu" or x.numel() > _POOL // 2:
        return functional.dropout(x, share)
    start = int(torch.randint(_POOL - x.numel(), ()))
    return x * _draws(share, x.dtype)[start : start + x.numel()].view(x.shape)


@lru_cache(maxsize=4)
def _draws(share: float, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(_POOL, generator=torch.Generator().manual_seed(0)).ge_(share)
    return kept.div_(1 - share).to(dtype)
