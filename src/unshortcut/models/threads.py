"""Two batches at once on a CPU, each on half of the threads. Threads that share one wait after every operation."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from threading import Barrier
from typing import Any, TypeVar

import torch
from torch import Tensor

from unshortcut.models import dropout

Item = TypeVar("Item")
Result = TypeVar("Result")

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


def concatenated(jobs: Sequence[Callable[[], Tensor]], inputs: Iterable[Tensor]) -> Tensor:
    """The results of one job or two, which run at once in both passes. `inputs` are the tensors that they read."""
    if len(jobs) == 1:
        return jobs[0]()
    seeds = torch.randint(2**62, (2,)).tolist()

    def run(number: int) -> Tensor:
        with dropout.seeded(seeds[number]):  # draws from one generator would depend on which thread came first
            return jobs[number]()

    results = list(two_at_a_time(run, range(2)))
    trainable = [tensor for tensor in inputs if tensor.requires_grad]
    return _ParallelCat.apply(results, *trainable)  # type: ignore[no-any-return, no-untyped-call]


class _ParallelCat(torch.autograd.Function):
    """`torch.cat`, with a backward pass for each part. Autograd would make them in turn, on the caller's thread."""

    @staticmethod
    def forward(context: Any, parts: list[Tensor], *inputs: Tensor) -> Tensor:
        context.parts = parts
        context.inputs = inputs
        return torch.cat(parts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        part_gradients = gradient.split([len(part) for part in context.parts])
        retain_graph = torch._C._autograd._get_current_graph_task_keep_graph()

        def input_gradients(number: int) -> Sequence[Tensor | None]:
            gradients: Sequence[Tensor | None] = torch.autograd.grad(
                context.parts[number],
                context.inputs,
                part_gradients[number],
                retain_graph=retain_graph,
                create_graph=torch.is_grad_enabled(),
                allow_unused=True,
            )
            return gradients

        first, second = two_at_a_time(input_gradients, range(2))
        return None, *map(_sum, first, second)


def _sum(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    if first is None:
        return second
    if second is None:
        return first
    return first + second


@cache
def _workers(threads: int, process_id: int) -> ThreadPoolExecutor:
    """A pool for each process, since a fork has none of its parent's threads."""
    pool = ThreadPoolExecutor(2)
    both_started = Barrier(2, timeout=60)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first call sets its number to the default
        torch.set_num_threads(threads // 2)
        both_started.wait()

    list(pool.map(start, range(2)))
    torch.set_num_threads(threads)  # the workers' calls also changed the default for new threads
    return pool
