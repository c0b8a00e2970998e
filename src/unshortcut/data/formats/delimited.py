"""CSV, TSV and their relatives."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import mean

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data import contents, limits
from unshortcut.data.formats import grid, lines
from unshortcut.data.formats.text import TextFile
from unshortcut.data.table import Malformed, Records, Table
from unshortcut.errors import listed, quoted

_SEPARATORS = "\t,;|"
_CELL_LINES = 10_000  # a quote still open after this many lines is a stray one
_LOG_LINE = re.compile(r"[^,]*\d\d:\d\d:\d\d,\d{3}[ \]]")  # Python and Java put a comma before the milliseconds
_ESCAPE = re.compile(r'\\([\\"])')


def read(file: TextFile, config: TableConfig) -> Table:
    # The csv module has one limit for the whole process: only ever raise it.
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_CHARS))
    top = list(islice(file.lines(), 2000))
    if config.separator == "none":
        return lines.read_texts(file)
    if config.separator is None and lines.is_fasttext(top):
        return lines.read_fasttext(file)
    if config.separator == "tab":
        separator = "\t"
    else:
        separator = config.separator or _likely_separator(top, config)
    header, _ = _shape(top, separator, config)
    may_be_lines = config.separator is None and len(header) == 1 and not grid.named_cells(header, config)
    if may_be_lines and (table := lines.read_labelled(file, top)):
        return table
    padded = separator != "\t" and len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
    escaped = _escapes_quotes(file, separator, len(header))
    bare = separator == "\t" and not escaped and not _is_quoted(file, len(header))

    def rows() -> grid.Grid:
        source = map(_doubled_quotes, file.lines()) if escaped else file.lines()
        return _split(source) if bare else _parse(source, separator, padded)

    return _with_overflow_joined(grid.from_grid(file.name, rows, config), separator)


def _likely_separator(top: list[str], config: TableConfig) -> str:
    """A tab where the lines have no columns, since texts seldom hold one."""
    separator = max(_SEPARATORS, key=lambda separator: _fit(top, separator, config))
    is_log = separator == "," and sum(map(bool, map(_LOG_LINE.match, top))) > len(top) / 2
    return "\t" if is_log or _is_punctuation(top, separator, config) else separator


def _shape(top: list[str], separator: str, config: TableConfig) -> tuple[list[str], float]:
    """The first row that a separator gives, and the share of the others that are as wide."""
    rows = [cells for _, cells in grid.top_rows(_parse(top, separator))]
    if not rows:
        return [], 0.0
    position, first = grid.find_first_row(rows, config)
    body = rows[position + 1 :]
    return list(first), mean(len(cells) == len(first) for cells in body) if body else 1.0


def _fit(top: list[str], separator: str, config: TableConfig) -> tuple[int, bool, float, int]:
    header, regular = _shape(top, separator, config)
    return grid.named_cells(header, config), len(header) > 1 and regular > 0.5, regular, len(header)


def _is_punctuation(top: list[str], separator: str, config: TableConfig) -> bool:
    """Whether the lines are plain sentences, in which the separator is followed by a space and sets off no label."""
    rows = [cells for _, cells in grid.top_rows(_parse(top, separator))]
    text = "".join(top[: grid.LOOK_AHEAD])
    if not rows or all(map(contents.is_name, rows[0])) or grid.named_cells(_shape(top, separator, config)[0], config):
        return False
    has_labels = any(contents.repeats([cells[end] for cells in rows]) for end in (0, -1))
    return text.count(f"{separator} ") >= 0.8 * text.count(separator) and not has_labels


def _escapes_quotes(file: TextFile, separator: str, width: int) -> bool:
    """Spark and MySQL write \\" where CSV has "". That reading is tried only on a file that is not valid CSV."""
    if not any('\\"' in line for line in file.lines()):
        return False

    def broken_rows(source: Iterable[str]) -> int:
        rows = (cells for _, cells in _parse(source, separator) if cells)
        return sum(isinstance(cells, Malformed) or len(cells) != width for cells in rows)

    return broken_rows(map(_doubled_quotes, file.lines())) < broken_rows(file.lines())


def _doubled_quotes(line: str) -> str:
    return _ESCAPE.sub(lambda match: '""' if match[1] == '"' else match[1], line)


def _with_overflow_joined(table: Table, separator: str) -> Table:
    """A spreadsheet cuts an unquoted last text at each separator, and saves the pieces in columns with no name."""
    named = max(number for number, name in enumerate(table.columns, 1) if name != f"column {number}")
    last = table.columns[named - 1]
    spare = table.columns[named:]
    sample = table.sample() if spare else []
    if not contents.is_prose(contents.values(sample, last)) or len(contents.values(sample, spare[0])) > len(sample) / 2:
        return table
    cut = [number for number, row in table.records() if isinstance(row, dict) and any(map(row.get, spare))]
    if cut:
        log.warning(
            f"{table.name}: {quoted(last)} runs on into unnamed columns, and is joined again: lines {listed(cut)}."
        )

    def records() -> Records:
        for number, record in table.records():
            if isinstance(record, dict):
                pieces = [record.pop(name) or "" for name in spare]
                while pieces and not pieces[-1]:
                    pieces.pop()
                record[last] = separator.join([record[last] or "", *pieces])
            yield number, record

    return replace(table, columns=table.columns[:named], records=records)


def _is_quoted(file: TextFile, width: int) -> bool:
    """Tab-separated files come with CSV quoting or with bare quotes. Only the whole file can tell."""
    rows = partial(csv.reader, delimiter="\t", strict=True)
    try:
        full_rows = sum(len(cells) == width for cells in rows(file.lines()))
    except csv.Error:
        return False
    if width == 1 and re.search(r"(?i)\.[ct]sv(\.gz)?$", file.name):  # a quoted line end does not start a row
        return True
    if full_rows >= sum(line.count("\t") == width - 1 for line in file.lines() if line != "\n"):
        return True
    return width > 1 and not _swallows_rows(filter(None, rows(file.lines())), width)


def _swallows_rows(rows: Iterable[list[str]], width: int) -> bool:
    """Two bare quotes can pair up by chance. The cell between them then holds other rows' numbers or labels."""
    short_values: list[set[str]] = [set() for _ in range(width)]
    swallowed: list[set[str]] = [set() for _ in range(width)]
    for cells in rows:
        if len(cells) != width:
            return True
        for column, cell in enumerate(cells):
            if "\n" in cell and "\t" in cell:
                swallowed[column].update(filter(None, re.split(r"[\t\n]", cell)))
            elif len(short_values[column]) < limits.CLASSES:
                short_values[column].add(cell)
    for column, pieces in enumerate(swallowed):
        in_other_columns = set().union(*short_values[:column], *short_values[column + 1 :])
        if any(contents.is_number(piece) or piece in in_other_columns for piece in pieces):
            return True
    return False


def _split(source: Iterable[str]) -> grid.Grid:
    return ((number, line.removesuffix("\n").split("\t")) for number, line in enumerate(source, 1))


def _parse(source: Iterable[str], separator: str, padded: bool = False) -> grid.Grid:
    """Strict CSV. A stray quote costs its own line only: the lines that it swallowed are read again."""
    source = iter(source)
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
