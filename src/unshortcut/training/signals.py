"""Ctrl-C and SIGTERM wait for the end of a step, when the state can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int = signal.SIGINT, advice: str = "") -> None:
        super().__init__(advice)
        self.number = number


@contextmanager
def interruptible() -> Iterator[None]:
    """Let SIGTERM unwind the stack, as Ctrl-C does."""

    def stop(number: int, _: object) -> None:
        raise Interrupted(number)

    with _handling(stop):
        yield


@contextmanager
def postponed() -> Iterator[list[int]]:
    """Yield the signals that have come. A third Ctrl-C is not kept waiting."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and len(received) >= 2:  # torchrun passes the first one on again
            raise Interrupted(number)
        received.append(number)

    with _handling(note):
        yield received


@contextmanager
def _handling(handler: Callable[[int, Any], None]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous or signal.SIG_DFL)
