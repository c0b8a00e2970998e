"""Ctrl-C and SIGTERM: stop the work at once, or note them until its state can be saved."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from unshortcut.errors import Interrupted

_STOPS = (signal.SIGINT, signal.SIGTERM)
_REPEAT_SECONDS = 0.1


@contextmanager
def interruptible(numbers: Sequence[int] = _STOPS) -> Iterator[None]:
    """Let these signals unwind the stack, so that temporary files are cleared up."""

    def stop(number: int, _: object) -> None:
        raise Interrupted(number)

    with _handling(stop, numbers):
        yield


@contextmanager
def postponed() -> Iterator[list[int]]:
    """Yield the signals that have come. A third Ctrl-C is not kept waiting."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and len(received) >= 2:  # torchrun passes the first one on again
            raise Interrupted(number)
        received.append(number)

    with _handling(note, _STOPS):
        yield received


@contextmanager
def _handling(handler: Callable[[int, object], None], numbers: Sequence[int]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        with _repeating_lost_signals():
            yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous or signal.SIG_DFL)


@contextmanager
def _repeating_lost_signals() -> Iterator[None]:
    """Python discards what a handler raises during a finalizer, so that signal is sent again."""
    before = sys.unraisablehook

    def repeat(lost: "sys.UnraisableHookArgs") -> None:
        if isinstance(lost.exc_value, KeyboardInterrupt):
            number = getattr(lost.exc_value, "number", signal.SIGINT)
            # Not at once: what is raised in this hook is discarded too.
            threading.Timer(_REPEAT_SECONDS, signal.raise_signal, [number]).start()
        else:
            before(lost)

    sys.unraisablehook = repeat
    try:
        yield
    finally:
        sys.unraisablehook = before
