"""Notices, warnings and progress bars. They go to standard error, from the first process only."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_LOG_EVERY = 30.0  # seconds between progress lines where there is no terminal
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_quiet = ContextVar("quiet", default=False)
_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def printable(text: str) -> str:
    """Escape whatever could steer a terminal. The escapes are valid in JSON too."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def say(message: str) -> None:
    """Write a line that `quiet` does not hide."""
    if is_first_process():
        print(printable(message), file=sys.stderr, flush=True)


def notice(message: str) -> None:
    if not _quiet.get():
        say(message)


def warn(message: str) -> None:
    """Report something that may spoil the result. A run keeps its warnings in `run.json`."""
    if (kept := _warnings.get()) is not None:
        kept.append(message)
    say(f"warning: {message}")


@contextmanager
def reporting(*, quiet: bool) -> Iterator[list[str]]:
    """Set the verbosity for a job, and collect its warnings."""
    kept: list[str] = []
    before = _quiet.set(quiet or _quiet.get()), _warnings.set(kept)
    try:
        yield kept
    finally:
        _quiet.reset(before[0])
        _warnings.reset(before[1])


@contextmanager
def progress(title: str | None, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal or in a notebook, an occasional line in a log. Yields `advance(count)`."""
    if title is None or _quiet.get() or not is_first_process():
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    screen = Console(stderr=True)
    if not (screen.is_terminal or screen.is_jupyter):
        yield _log_lines(title, total, done)
        return
    _, *columns = Progress.get_default_columns()
    heading = printable(title).replace("{", "{{").replace("}", "}}").replace("[", r"\[")
    with Progress(
        heading,
        *columns,
        MofNCompleteColumn(),
        console=screen,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
    ) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda count: bar.advance(task, count)


def _log_lines(title: str, total: int | None, done: int) -> Callable[[int], None]:
    first, started = done, time.monotonic()
    logged = started

    def advance(count: int) -> None:
        nonlocal done, logged
        done += count
        if (now := time.monotonic()) - logged >= _LOG_EVERY and done > first:
            logged = now
            pace = (now - started) / (done - first)
            left = f" of {total:,}, {duration((total - done) * pace)} left" if total else ""
            say(f"{title}: {done:,}{left}")

    return advance
