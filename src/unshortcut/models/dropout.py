"""Dropout that costs little on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional

_POOL = 2**23  # draws


def dropout(x: Tensor, rate: float) -> Tensor:
    """On a CPU, a fresh mask costs as much as a matrix product. So take a random window on one long run of draws."""
    if rate == 0:
        return x
    if x.device.type != "cpu" or x.numel() > _POOL // 2:
        return functional.dropout(x, rate)
    start = int(torch.randint(_POOL - x.numel(), ()))
    return x * _draws(rate, x.dtype)[start : start + x.numel()].view(x.shape)


@lru_cache(maxsize=4)
def _draws(rate: float, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(_POOL, generator=torch.Generator().manual_seed(0)).ge_(rate)
    return kept.div_(1 - rate).to(dtype)


@contextmanager
def in_stock_modules(model: nn.Module) -> Iterator[None]:
    """Make a stock model's own dropout modules use it."""
    active = [module for module in model.modules() if type(module) is nn.Dropout and module.training and module.p]
    for module in active:
        vars(module)["forward"] = partial(dropout, rate=module.p)
    try:
        yield
    finally:
        for module in active:
            del module.forward
