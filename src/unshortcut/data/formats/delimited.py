"""CSV, TSV and their relatives."""

import csv
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from unshortcut.data import limits
from unshortcut.data.formats import grid
from unshortcut.data.formats.text import TextFile
from unshortcut.data.table import Malformed, Table

_SEPARATORS = "\t,;|"
_CELL_LINES = 10_000  # a quote still open after this many lines is a stray one


def read(file: TextFile, hints: Collection[str]) -> Table:
    # The csv module has one limit for the whole process: only ever raise it.
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARS))
    top = list(islice(file.lines(), 2000))
    separator = max(_SEPARATORS, key=lambda separator: _fit(top, separator, hints))
    header, _ = _shape(top, separator, hints)
    padded = separator != "\t" and len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
    bare = separator == "\t" and not _is_quoted(file, len(header))

    def rows() -> grid.Grid:
        return _split(file.lines()) if bare else _parse(file.lines(), separator, padded)

    return grid.from_grid(str(file.path), rows, hints)


def _shape(lines: list[str], separator: str, hints: Collection[str]) -> tuple[list[str], float]:
    """The header that a separator gives, and the share of rows that are as wide."""
    rows = [cells for _, cells in grid.top_rows(_parse(lines, separator))]
    if not rows:
        return [], 0.0
    header, *body = rows[grid.header_position(rows, hints) :]
    return list(header), sum(len(cells) == len(header) for cells in body) / len(body) if body else 1.0


def _fit(lines: list[str], separator: str, hints: Collection[str]) -> tuple[int, bool, float, int]:
    header, regular = _shape(lines, separator, hints)
    return grid.named_cells(header, hints), len(header) > 1 and regular > 0.5, regular, len(header)


def _is_quoted(file: TextFile, width: int) -> bool:
    """Tab-separated files come with CSV quoting or with bare quotes. Only the whole file can tell."""
    try:
        parsed = sum(len(cells) == width for cells in csv.reader(file.lines(), delimiter="\t", strict=True))
    except csv.Error:
        return False
    return parsed >= sum(line.count("\t") == width - 1 for line in file.lines() if line != "\n")


def _split(lines: Iterable[str]) -> grid.Grid:
    return ((number, line.removesuffix("\n").split("\t")) for number, line in enumerate(lines, 1))


def _parse(lines: Iterable[str], separator: str, padded: bool = False) -> grid.Grid:
    """Strict CSV. A stray quote costs its own line only: the lines that it swallowed are read again."""
    source = iter(lines)
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while len(taken) < _CELL_LINES and (line := again.popleft() if again else next(source, "")):
            taken.append(line)
            yield line

    number = 1
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=padded):
                yield number, cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            yield number, Malformed("a quote that is not closed, or text after a closing quote")
            number += 1
            again.extendleft(reversed(taken[1:]))
            taken.clear()
