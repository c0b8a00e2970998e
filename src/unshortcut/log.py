"""Messages and progress bars, and how figures are written in them.

Messages go to the `unshortcut` logger, from the main process only.
"""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace

from unshortcut.errors import quoted

_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_quiet = ContextVar("quiet", default=False)
_redacting = ContextVar("redacting", default=False)
_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)
wording: ContextVar[Callable[[str], str]] = ContextVar("wording", default=str)
"""Rewrites the Python arguments that a message names. The CLI sets it, to name its flags instead."""


class _StandardError(logging.Handler):
    """Shows messages by default, but not twice where the application's own logging shows them."""

    def emit(self, record: logging.LogRecord) -> None:
        if not any(getattr(handler, "stream", None) in (sys.stderr, sys.stdout) for handler in logging.root.handlers):
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            print(prefix + record.getMessage(), file=sys.stderr, flush=True)


_logger = logging.getLogger("unshortcut")
_logger.addHandler(_StandardError())
_logger.setLevel(_logger.level or logging.INFO)


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def printable(text: str) -> str:
    """Escape the characters that could control a terminal. The escapes are valid in JSON too."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def points(change: float) -> str:
    """A difference of two shares, in percentage points. One that rounds to zero has no sign."""
    return f"{100 * change:+.1f}" if round(100 * change, 1) else "0.0"


def info(message: str, *, even_if_quiet: bool = False) -> None:
    if is_main_process() and (even_if_quiet or not _quiet.get()):
        _logger.info(printable(wording.get()(message)))


def warning(*messages: str) -> None:
    """Report what may spoil the result. A run keeps its warnings in `run.json`."""
    for message in map(wording.get(), messages):
        kept = _warnings.get()
        if kept is not None:
            if message in kept:
                continue
            kept.append(message)
        if is_main_process():
            _logger.warning(printable(message))


def warnings_so_far() -> list[str]:
    return list(dict.fromkeys(_warnings.get() or ()))


def excerpt(text: object) -> str:
    """A piece of the user's rows for a message, unless they are to be redacted."""
    return "(redacted)" if _redacting.get() else quoted(text)


@contextmanager
def reporting(*, quiet: bool, redact: bool = False, nested: bool = False) -> Iterator[None]:
    """Set the verbosity for one call, and collect its warnings: if `nested`, with those of the outer call."""
    kept = outer if nested and (outer := _warnings.get()) is not None else []
    before = _quiet.set(quiet or _quiet.get()), _warnings.set(kept), _redacting.set(redact or _redacting.get())
    try:
        yield
    finally:
        _quiet.reset(before[0])
        _warnings.reset(before[1])
        _redacting.reset(before[2])


@contextmanager
def progress(title: str | None, total: int | None, done: int = 0) -> Iterator[Callable[[int], object]]:
    """A bar on a terminal or in a notebook, and elsewhere a message every 30 s. Yields `advance(count)`."""
    from tqdm import tqdm

    options: dict[str, object] = {}
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        stream = SimpleNamespace(write=lambda text: info(text.strip()) if text.strip() else None)
        layout = "{desc}: {n:,} of {total:,}, {remaining} left" if total else "{desc}: {n:,}"
        options = {"file": stream, "bar_format": layout, "delay": 30, "mininterval": 30, "miniters": 1}
    hidden = title is None or _quiet.get() or not is_main_process() or not _logger.isEnabledFor(logging.INFO)
    with tqdm(desc=printable(title or ""), total=total, initial=done, leave=False, disable=hidden, **options) as bar:
        yield bar.update
