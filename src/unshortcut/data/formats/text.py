"""Bytes to lines: gzip, the encoding and line ends."""

import gzip
import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, cast

import charset_normalizer

from unshortcut import log
from unshortcut.data import limits
from unshortcut.errors import InputError, first_line, quoted

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MOST_CHAOS = 0.5  # charset_normalizer's measure; above this, Windows-1252 is another script misread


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
    """A text file in Unicode, or else in `encoding`, or else in Windows-1252 (as Excel saves CSV)."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self.encoding = path, encoding or "utf-8"
        sample = self._sample()
        # Any text that is valid Unicode is read as such, however unusual its characters are.
        matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
        best = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
        if best is None or str(best).count("\0") > len(sample) / 10:
            if not encoding and b"\0" in sample:
                fix = "Save it as UTF-8, or give `encoding='utf-16-le'`."
                raise InputError(f"{path} is not text, or is UTF-16 with no byte-order mark. {fix}")
        elif best.encoding != "cp1252":
            self.encoding = best.encoding.replace("utf_8", "utf_8_sig")
        elif not encoding and best.chaos < _MOST_CHAOS:
            self.encoding = best.encoding
            word = next(word for word in str(best).split() if not word.isascii())
            log.warning(f"{path} is not UTF-8; read as Windows-1252, it has {quoted(word)}. If wrong, give `encoding`.")

    @contextmanager
    def open(self, errors: str = "strict") -> Iterator[IO[str]]:
        try:
            with open_bytes(self.path) as file, io.TextIOWrapper(file, self.encoding, errors) as text:
                yield text
        except UnicodeDecodeError as error:
            with self.open("replace") as again:
                number = next((number for number, line in enumerate(again, 1) if "\ufffd" in line), 1)
            fix = "Save the file as UTF-8, or name its encoding with `encoding` (cp1251, shift_jis, gb18030, ...)."
            raise InputError(f"{self.path}, line {number}: not valid {error.encoding}. {fix}") from None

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

    def _sample(self) -> bytes:
        """The first line that is not ASCII, or else the first line. Large files are streamed, so this stands in."""
        with open_bytes(self.path) as file:
            packed = self.path.stat().st_size
            while file.read(2**20):
                if file.tell() > packed:
                    limits.check_unpacked(str(self.path), file.tell(), packed)
            file.seek(0)
            lines = iter(partial(file.readline, limits.RECORD_CHARS), b"")
            first = next(lines, b"")
            line = bytearray(next((line for line in chain([first], lines) if not line.isascii()), first))
            while (len(line) % 4 or not line[-2:].isascii()) and (byte := file.read(1)):
                line += byte  # so as to end on a whole character in every encoding
        return bytes(line)
