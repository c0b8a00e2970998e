"""Writes that happen whole or not at all, and that replace only files that we wrote."""

import errno
import hashlib
import json
import os
import shutil
import stat
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from unshortcut.errors import InputError, UnshortcutError, first_line
from unshortcut.records import Notes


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
            fix = "What was saved before is whole: free some space, then run it again."
            raise UnshortcutError(f"No room on the disk for {path}. {fix}") from error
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


@dataclass(frozen=True)
class Outputs:
    """The results of one run, study or audit, in a folder that may also hold the user's own files.

    One of them is a JSON record, whose `files` gives the SHA-256 of each of the others. That list is how a
    later command tells our files from the user's.
    """

    folder: Path
    record: str  # the record's file name
    record_key: str  # a key that tells our record from another program's file of the same name
    names: tuple[str, ...]  # the other files and folders that may be written
    staging: Path  # where the results are written before they are moved into place
    unlisted: Callable[[Notes], Iterable[str]] | None = None  # what a record without `files` wrote. Default: `names`

    def check_free(self) -> None:
        """Refuse the folder if something that we did not write has the name of a result."""
        written = self._own_files()
        listed = self._listed_files()
        for path in (self.folder / name for name in (self.record, *self.names)):
            if path.exists() and not any(file.is_relative_to(path) for file in listed):
                raise _in_the_way(path)
        changed = [path for path in listed if path.exists() and path not in written]
        if changed:
            raise _in_the_way(changed[0])

    @contextmanager
    def writing(self, record: Mapping[str, object]) -> Iterator[Path]:
        """Yield an empty folder to write the results to. They then replace the earlier ones, the record last."""
        with writing(self.folder):
            self.discard_staged()
            self.staging.mkdir(parents=True)
            yield self.staging
            staged = sorted(path for path in self.staging.rglob("*") if path.is_file())
            digests = {path.relative_to(self.staging).as_posix(): digest(path) for path in staged}
            written = self._own_files()
            for path in (self.folder / name for name in (*digests, self.record)):
                if path.exists() and path not in written:
                    shutil.rmtree(self.staging)
                    raise _in_the_way(path)
            write_json(self.staging / self.record, {**record, "files": digests})
            self._move_in([*digests, self.record], written)

    def discard_staged(self) -> None:
        """Clear up after a command that was killed while it wrote its results or moved them in."""
        if not (self.folder / self.record).exists():
            self._delete(self._own_files())
        shutil.rmtree(self.staging, ignore_errors=True)

    def _move_in(self, names: list[str], old: set[Path]) -> None:
        # safetensors makes its files private, and so those of a record without `files` may be.
        keeps_modes = all("files" in record for _, record in self._records())
        default_mode = (self.staging / self.record).stat().st_mode
        for name in names:
            sync(self.staging / name)
            inherits = self.folder / name in old and (keeps_modes or not name.endswith(".safetensors"))
            (self.staging / name).chmod((self.folder / name).stat().st_mode if inherits else default_mode)
        record = self.folder / self.record
        if record in old:
            record.rename(self.staging / ".replaced")  # it vouches for the old files until they are gone
        self._delete(old)
        for name in names:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.staging / name, self.folder / name)
        shutil.rmtree(self.staging)

    def _records(self) -> Iterator[tuple[Path, Notes]]:
        for path in (self.folder / self.record, self.staging / self.record, self.staging / ".replaced"):
            with suppress(OSError, ValueError):
                content = json.loads(path.read_bytes())
                if isinstance(content, dict) and {"format", self.record_key} <= content.keys():
                    yield path, content

    def _listed_files(self) -> dict[Path, set[str | None]]:
        """The files that our records name, each with the digests that it may have. None stands for any."""
        listed: dict[Path, set[str | None]] = defaultdict(set)
        for record_path, record in self._records():
            if record_path.parent == self.folder:
                listed[record_path].add(None)
            digests = record.get("files") or dict.fromkeys(self.unlisted(record) if self.unlisted else self.names)
            for name, stored in digests.items():
                if name.partition("/")[0] in self.names and ".." not in name:  # a record can come from anyone
                    listed[self.folder / name].add(stored)
        return listed

    def _own_files(self) -> set[Path]:
        listed = self._listed_files().items()
        return {path for path, digests in listed if path.is_file() and (None in digests or digest(path) in digests)}

    def _delete(self, paths: set[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)
        for folder in {path.parent for path in paths} - {self.folder}:
            with suppress(OSError):  # it holds files of the user's
                folder.rmdir()


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_the_way(path: Path) -> InputError:
    fix = "Move it, or choose another `out`."
    return InputError(f"{path} is in the way: unshortcut did not write it, or it has been changed since. {fix}")
