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
from typing import IO, NamedTuple, Self, cast

import charset_normalizer

from unshortcut import log
from unshortcut.data import limits
from unshortcut.errors import InputError, first_line

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MOST_CHAOS = 0.5  # charset_normalizer's measure; above this, Windows-1252 is another script misread


class File(NamedTuple):
    path: Path
    name: str  # for messages
    limit: int  # the bytes that it may unpack to
    in_archive: bool = False

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(path, str(path), limits.unpacked_limit(path.stat().st_size if path.is_file() else 0))


@contextmanager
def open_bytes(source: File) -> Iterator[IO[bytes]]:
    """The file's content, unpacked if it is gzip, whatever its name says."""
    try:
        with source.path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if packed else file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Can't read {source.name} ({first_line(error)}). Check or copy the file again.") from error


class TextFile:
    """A text file in Unicode, or else in `encoding`, or else in Windows-1252 (as Excel saves CSV)."""

    def __init__(self, source: File | Path, encoding: str | None = None, *, warn: bool = True) -> None:
        self.source = File.at(source.expanduser()) if isinstance(source, Path) else source
        self.name, self.encoding, self.is_guessed = self.source.name, encoding or "utf-8", False
        sample = self._sample()
        # The library's own choice rejects about 1% of short UTF-8 files, so valid Unicode comes first.
        matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
        best = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
        if best is None or str(best).count("\0") > len(sample) / 10:
            if not encoding and b"\0" in sample:
                fix = "Save it as UTF-8, or give `encoding='utf-16-le'`."
                raise InputError(f"{self.name} is not text, or is UTF-16 with no byte-order mark. {fix}")
        elif best.encoding != "cp1252":
            self.encoding = best.encoding.replace("utf_8", "utf_8_sig")
        elif not encoding and best.chaos < _MOST_CHAOS:
            self.encoding, self.is_guessed = best.encoding, True
            word = log.excerpt(next(word for word in str(best).split() if not word.isascii()))
            if warn:
                log.warning(
                    f"{self.name} is not UTF-8; read as Windows-1252, it has {word}. If wrong, give `encoding`."
                )

    @contextmanager
    def open(self, errors: str = "strict") -> Iterator[IO[str]]:
        try:
            with open_bytes(self.source) as file, io.TextIOWrapper(file, self.encoding, errors) as text:
                yield text
        except UnicodeDecodeError as error:
            with self.open("replace") as again:
                number = next((number for number, line in enumerate(again, 1) if "\ufffd" in line), 1)
            fix = "Save the file as UTF-8, or name its encoding with `encoding` (cp1251, shift_jis, gb18030, ...)."
            raise InputError(f"{self.name}, line {number}: not valid {error.encoding}. {fix}") from None

    def lines(self) -> Iterator[str]:
        """Every kind of line end comes as \\n."""
        with self.open() as text:
            for number, line in enumerate(iter(partial(text.readline, limits.RECORD_CHARS + 1), ""), 1):
                if len(line) > limits.RECORD_CHARS:
                    raise limits.too_long(f"{self.name}, line {number}", "the line", limits.RECORD_CHARS)
                yield line.removeprefix("\ufeff")  # files joined by `cat` have a mark in the middle

    def start(self) -> str:
        with self.open() as text:
            return text.read(2**16)

    def read(self) -> str:
        with self.open() as text:
            content = text.read(limits.FIELD_CHARS + 1)
        if len(content) > limits.FIELD_CHARS:
            raise limits.too_long(self.name, "the text", limits.FIELD_CHARS)
        return content.removeprefix("\ufeff")

    def _sample(self) -> bytes:
        """The first line that is not ASCII, or else the first line. Large files are streamed, so this stands in."""
        with open_bytes(self.source) as file:
            while isinstance(file, gzip.GzipFile) and file.read(2**20):
                limits.check_unpacked(self.name, file.tell(), self.source.limit)
            file.seek(0)
            lines = iter(partial(file.readline, limits.RECORD_CHARS), b"")
            first = next(lines, b"")
            line = bytearray(next((line for line in chain([first], lines) if not line.isascii()), first))
            while (len(line) % 4 or not line[-2:].isascii()) and (byte := file.read(1)):
                line += byte  # so as to end on a whole character in every encoding
        return bytes(line)
