"""Bytes to lines: gzip, the encoding and line ends."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

from unshortcut import console
from unshortcut.data import limits
from unshortcut.errors import InputError, first_line, shown

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CHUNK = 2**20


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unpacked if it is gzip, whatever its name says."""
    try:
        with path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if packed else file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Can't read {path} ({first_line(error)}). Check or copy the file again.") from error


class TextFile:
    """A text file. Opening it reads it through once, so that a fault shows before any row is used."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        with open_bytes(path) as file:
            start = file.read(4096)
        marked = next((name for mark, name in _MARKS if start.startswith(mark)), None)
        self.encoding = marked or "utf-8-sig"
        if not marked and start.count(0) > len(start) // 10:
            if not encoding:
                raise InputError(
                    f"{path} is not text, or is UTF-16 with no byte-order mark. "
                    "Save it as UTF-8, or give --encoding utf-16-le."
                )
            self.encoding = encoding
        if fault := self._first_fault():
            # One run reads several files, so --encoding is only for those that aren't Unicode.
            if not marked:
                self.encoding = encoding or self._western(*fault)
            if fault := self._first_fault():
                raise self._undecodable(fault[0])

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with open_bytes(self.path) as file, io.TextIOWrapper(file, self.encoding) as text:
            yield text

    def lines(self) -> Iterator[str]:
        """Every kind of line end comes as \\n."""
        with self.open() as text:
            for number, line in enumerate(iter(partial(text.readline, limits.RECORD_CHARS + 1), ""), 1):
                if len(line) > limits.RECORD_CHARS:
                    raise limits.too_long(f"{self.path}, line {number}", "the line", limits.RECORD_CHARS)
                yield line.removeprefix("\ufeff")  # files joined by `cat` have a mark in the middle

    def start(self) -> str:
        with self.open() as text:
            return text.read(2**16)

    def _first_fault(self) -> tuple[int, bytes] | None:
        """The line of the first byte that doesn't decode, and the bytes around it."""
        decoder = codecs.getincrementaldecoder(self.encoding)()
        packed, size, line, before = self.path.stat().st_size, 0, 1, b""
        with open_bytes(self.path) as file:
            while True:
                chunk = file.read(_CHUNK)
                size += len(chunk)
                if size > packed:
                    limits.check_unpacked(str(self.path), size, packed)
                try:
                    decoder.decode(chunk, final=not chunk)
                except UnicodeDecodeError as error:
                    return line + error.object.count(b"\n", 0, error.start), before + chunk
                if not chunk:
                    return None
                line += chunk.count(b"\n")
                before = before if chunk.isascii() else chunk

    def _western(self, line: int, content: bytes) -> str:
        """Windows-1252, as Excel saves CSV, unless the bytes look like another script or like broken UTF-8."""
        runs = re.findall(rb"[\x80-\xff]+", content)
        long_runs = sum(len(run) > 2 for run in runs)
        utf8 = sum(len(run.decode("utf-8", "ignore")) > 0 for run in runs)
        if not runs or long_runs + utf8 > len(runs) / 5:
            raise self._undecodable(line)
        word = next(word for word in re.split(rb"[\s,;]", content) if not word.isascii())
        console.warn(
            f"{self.path} is not UTF-8; read as Windows-1252, it has {shown(word.decode('cp1252', 'replace'))}. "
            "If that looks wrong, give --encoding."
        )
        return "cp1252"

    def _undecodable(self, line: int) -> InputError:
        return InputError(
            f"{self.path}, line {line}: not valid {self.encoding.removesuffix('-sig')}. Save the file as UTF-8, "
            "or name its encoding with --encoding (cp1251, shift_jis, gb18030, ...)."
        )
