"""Bytes to lines: gzip, the encoding and line ends."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, Self, cast

from bs4 import UnicodeDammit

from unshortcut import log
from unshortcut.data import limits
from unshortcut.errors import InputError, first_line

_EXCEL_ENCODING = "cp1252"
_HEAD_BYTES = 2**23
# Any bytes are valid Windows-1252. A whole word of accents is another script, and these pairs are broken UTF-8.
_NOT_WESTERN = re.compile(
    rb"[\xc0-\xff]{4}|[\xc2\xc3][\x80-\xbf]|[\xe2-\xe9][\x80-\xbf]{2}|(?:[\x81-\x9f][\x80-\xff]){2}"
)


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
        self.name = self.source.name
        self.encoding = encoding or "utf-8"
        self.is_guessed = False
        head = self._head()
        # UTF-16 with no byte-order mark is also valid UTF-8, with zero bytes.
        tried = [encoding] if encoding and b"\0" in head else ["utf-8", encoding or _EXCEL_ENCODING]
        decoded = UnicodeDammit(head, user_encodings=tried)
        text = decoded.unicode_markup or ""
        found = decoded.original_encoding
        if text.count("\0") > len(head) / 10:
            fix = "Save it as UTF-8, or give `encoding='utf-16-le'`."
            raise InputError(f"{self.name} is not text, or is UTF-16 with no byte-order mark. {fix}")
        if found and found.startswith("utf"):
            self.encoding = found
        elif not encoding and found == _EXCEL_ENCODING and not _NOT_WESTERN.search(head):
            self.encoding = found
            self.is_guessed = True
            if warn:
                word = log.excerpt(next(word for word in text.split(" ") if not word.isascii()))
                log.warning(
                    f"{self.name} is not UTF-8; read as Windows-1252, it has {word}. If wrong, give `encoding`."
                )

    @contextmanager
    def open(self, errors: str = "strict") -> Iterator[IO[str]]:
        try:
            with open_bytes(self.source) as file, io.TextIOWrapper(file, self.encoding, errors) as text:
                if text.read(1) != "\ufeff":  # a byte-order mark
                    text.seek(0)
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
        return content

    def _head(self) -> bytes:
        """Whole lines from the start. Large files are streamed, so this decides their encoding."""
        with open_bytes(self.source) as file:
            while isinstance(file, gzip.GzipFile) and file.read(2**20):
                limits.check_unpacked(self.name, file.tell(), self.source.limit)
            file.seek(0)
            head = file.read(_HEAD_BYTES)
        return head if len(head) < _HEAD_BYTES else head.rpartition(b"\n")[0]
