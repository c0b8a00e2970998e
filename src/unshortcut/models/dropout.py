"""Dropout that costs little on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional

_POOL = 2**23  # draws

_generator: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)


def dropout(x: Tensor, rate: float) -> Tensor:
    """On a CPU, a fresh mask costs as much as a matrix product. So take a random window on one long run of draws."""
    if rate == 0:
        return x
    if x.device.type != "cpu":
        return functional.dropout(x, rate)
    if x.numel() > _POOL // 2:
        return x * torch.empty_like(x).bernoulli_(1 - rate, generator=_generator.get()).div_(1 - rate)
    start = int(torch.randint(_POOL - x.numel(), (), generator=_generator.get()))
    return x * _draws(rate, x.dtype)[start : start + x.numel()].view(x.shape)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """This thread draws from a generator of its own."""
    before = _generator.set(torch.Generator().manual_seed(seed))
    try:
        yield
    finally:
        _generator.reset(before)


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
