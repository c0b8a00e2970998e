"""Two batches at once on a CPU, each on half of the threads. Threads that share one wait after every operation."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from threading import Barrier
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from unshortcut.arrays import Indices
from unshortcut.models import dropout

Item = TypeVar("Item")
Result = TypeVar("Result")

LARGEST_HALF = 0.55  # of the tokens; beyond it, the wait for that half undoes the gain
_QUEUED = 4  # items; enough to keep both workers busy, and few to wait for after an error or Ctrl-C


def can_divide() -> bool:
    return torch.get_num_threads() % 2 == 0


def two_at_a_time(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, in the caller's gradient mode."""
    with_gradients = torch.is_grad_enabled()

    def call(item: Item) -> Result:
        with torch.set_grad_enabled(with_gradients):
            return function(item)

    workers = _workers(torch.get_num_threads(), os.getpid())
    queued: deque[Future[Result]] = deque()
    for item in items:
        queued.append(workers.submit(call, item))
        if len(queued) == _QUEUED:
            yield queued.popleft().result()
    yield from (future.result() for future in queued)


def halves(lengths: Indices) -> list[Indices]:
    """The rows in two groups with about as many tokens, or in one if the rows or the threads can't be halved."""
    if not can_divide():
        return [np.arange(len(lengths))]
    sides, totals = np.zeros_like(lengths), [0, 0]
    for row in np.argsort(-lengths, kind="stable"):
        sides[row] = side = int(totals[1] < totals[0])
        totals[side] += lengths[row]
    if max(totals) > LARGEST_HALF * sum(totals):
        return [np.arange(len(lengths))]
    return [np.flatnonzero(sides == side) for side in (0, 1)]


def concatenated(jobs: Sequence[Callable[[], Tensor]], inputs: Iterable[Tensor]) -> Tensor:
    """The results of one job or two, which run at once in both passes. `inputs` are the tensors that they read."""
    if len(jobs) == 1:
        return jobs[0]()

    def run(seeded_job: tuple[int, Callable[[], Tensor]]) -> Tensor:
        seed, job = seeded_job
        with dropout.seeded(seed):  # draws from one generator would depend on which thread came first
            return job()

    results = list(two_at_a_time(run, zip(torch.randint(2**62, (2,)).tolist(), jobs, strict=True)))
    return _Joined.apply(results, *(own for own in inputs if own.requires_grad))  # type: ignore[no-any-return, no-untyped-call]


class _Joined(torch.autograd.Function):
    """`torch.cat`, with a backward pass for each part. Autograd would make them in turn, on the caller's thread."""

    @staticmethod
    def forward(context: Any, parts: list[Tensor], *inputs: Tensor) -> Tensor:
        context.parts, context.inputs = parts, inputs
        return torch.cat(parts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        parts, is_kept = context.parts, torch._C._autograd._get_current_graph_task_keep_graph()
        given = gradient.split([len(part) for part in parts])

        def gradients(at: int) -> Sequence[Tensor | None]:
            options = {"retain_graph": is_kept, "create_graph": torch.is_grad_enabled(), "allow_unused": True}
            return tuple(torch.autograd.grad(parts[at], context.inputs, given[at], **options))

        return None, *map(_sum, *two_at_a_time(gradients, range(2)))


def _sum(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    return second if first is None else first if second is None else first + second


@cache
def _workers(threads: int, process: int) -> ThreadPoolExecutor:
    """For each process, since a fork has none of its parent's threads."""
    pool, both = ThreadPoolExecutor(2), Barrier(2, timeout=60)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first call sets its number to the default
        torch.set_num_threads(threads // 2)
        both.wait()

    list(pool.map(start, range(2)))
    torch.set_num_threads(threads)  # the workers' calls also changed the default for new threads
    return pool
