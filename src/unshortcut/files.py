"""Writes that either happen whole or not at all."""

import errno
import json
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unshortcut.errors import InputError, UnshortcutError, first_line


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failed write under `path` into a message with a fix."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Exception as error:
        # safetensors and tokenizers report the system's errors as their own kinds.
        if not isinstance(error, OSError) and "os error" not in str(error):
            raise
        full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
        if full:
            raise UnshortcutError(
                f"No room on the disk for {path}. What was saved before is whole: free some space, then run it again."
            ) from error
        raise InputError(f"Can't write {path} ({first_line(error)}). Choose another place.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file that takes the place of `path` once it is whole and on the disk.

    It gets the permissions of the file that it replaces, or else those of any new file.
    """
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.touch()
            mode = (path if path.exists() else partial).stat().st_mode
            partial.chmod(mode | stat.S_IWUSR)
            yield partial
            sync(partial)
            partial.chmod(mode)  # again, since safetensors swaps in a private file of its own
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


def sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")
