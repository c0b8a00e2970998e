"""The errors that users see, and helpers that word them.

Messages name settings as Python arguments in backticks: `max_rows`, or `overwrite=True`. The CLI makes them flags.
"""

import difflib
from collections.abc import Iterable
from typing import Any


class UnshortcutError(Exception):
    """An error whose message gives the cause and the fix. The command exits with 1."""


class InputError(UnshortcutError, ValueError):
    """A table, setting, model or folder that can't be used as given. The command exits with 2."""


class GateFailed(UnshortcutError):
    """A model did not pass `fail_on` or `max_flips`. The command exits with 3.

    The work is done and saved, and `result` is what the call would have returned.
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class Busy(InputError):
    """Another process is working on this run."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM. The command exits with 128 plus the signal's number."""

    def __init__(self, number: int, advice: str = "") -> None:
        super().__init__(advice)
        self.number = number

    def __reduce__(self) -> tuple[type["Interrupted"], tuple[int, str]]:
        """So that it comes back whole from a worker process."""
        return Interrupted, (self.number, str(self))


def quoted(value: object, width: int = 60) -> str:
    """A user's value, quoted and cut to fit in a message."""
    text = repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def listed(values: Iterable[object], most: int = 12) -> str:
    names = list(values)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(quoted(name) for name in names[:most]) + rest


def suggestion(name: str, valid: Iterable[str]) -> str:
    """The nearest valid name, or all of them where none is near."""
    names = {option.casefold(): option for option in valid}
    near = difflib.get_close_matches(name.casefold(), names, n=1)
    if near:
        return f"Did you mean {names[near[0]]!r}?"
    return f"Choose from {listed(names.values())}."


def first_line(error: BaseException) -> str:
    """Another library's error, cut to what fits in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(". ") if lines else type(error).__name__
