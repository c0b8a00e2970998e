"""Contenders that take short turns, each in a process of its own."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def peak_megabytes() -> float:
    """Of this process. On Linux, getrusage would also count the parent's peak from before exec."""
    if sys.platform == "linux":
        return _status("VmHWM")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _status(field: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024 / 1e6


class Turns:
    """A contender calls this between pieces of work. It waits there while the others do theirs."""

    def __init__(self, pipe: Any) -> None:
        self.pipe, self.seconds, self._since = pipe, 0.0, None

    def __call__(self) -> None:
        if self._since is not None:
            self.seconds += time.perf_counter() - self._since
        self.pipe.send(None)
        self.pipe.recv()
        self._since = time.perf_counter()


def alternate(contenders: dict[str, tuple[Any, ...]]) -> dict[str, dict[str, Any]]:
    """Run each (function, *arguments) in a process of its own, one at a time and in short turns, so that
    a change in the machine's speed hits all alike. Time counts from a contender's first turn to its last."""
    context = multiprocessing.get_context("spawn")
    pipes, waiting, results = {}, {}, {}
    for name, (function, *arguments) in contenders.items():
        pipes[name], theirs = context.Pipe()
        context.Process(target=_contend, args=(theirs, function, arguments)).start()
        theirs.close()
        waiting[name] = pipes[name].recv()  # it warms up alone
    while len(results) < len(pipes):
        for name, pipe in pipes.items():
            if waiting[name] is None:
                pipe.send(True)
                waiting[name] = pipe.recv()
            if waiting[name] is not None:
                results[name] = waiting[name]
    return results


def alone(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    return alternate({"": (function, *arguments)})[""]


def _contend(pipe: Any, function: Callable[..., Any], arguments: list[Any]) -> None:
    turns = Turns(pipe)
    sys.stdout = sys.stderr  # Trainer prints its logs
    found = function(turns, *arguments) or {}
    pipe.send({"seconds": turns.seconds, "peak": peak_megabytes(), **found})
