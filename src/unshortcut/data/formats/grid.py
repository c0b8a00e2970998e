"""Rows of cells to records, for delimited text and workbooks: find the header under any title."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from statistics import median_high
from typing import Any

from unshortcut import log
from unshortcut.data.columns import KNOWN_NAMES, column_key
from unshortcut.data.table import Malformed, Records, Table, unique_names
from unshortcut.errors import InputError

Grid = Iterator[tuple[int, Sequence[Any] | Malformed]]

LOOK_AHEAD = 100  # rows in which to find the header


def top_rows(grid: Grid) -> list[tuple[int, Sequence[Any]]]:
    rows = ((number, cells) for number, cells in grid if not isinstance(cells, Malformed) and _filled(cells))
    return list(islice(rows, LOOK_AHEAD))


def named_cells(cells: Sequence[Any], hints: Collection[str]) -> int:
    """How many cells are a column name that we know, or that the user gave."""
    return sum(column_key(cell) in KNOWN_NAMES or column_key(cell) in hints for cell in cells if cell)


def header_position(rows: Sequence[Sequence[Any]], hints: Collection[str]) -> int:
    """The first row that is about as wide as the data, unless a row just below it has the usual names."""
    usual = median_high(_filled(cells) for cells in rows)
    width = median_high(len(cells) for cells in rows)
    for position, cells in enumerate(rows[:20]):
        named = named_cells(cells, hints)
        is_named = named >= min(2, usual) or (named and _filled(cells) >= usual)
        if is_named and (position == 0 or named > 1 or all(_filled(above) < usual for above in rows[:position])):
            return position
    least = max(usual - 1, min(usual, 2))  # pandas and R leave the index column unnamed
    wide = (at for at, cells in enumerate(rows) if _filled(cells) >= least and len(cells) >= min(width, usual))
    return next(wide, 0)


def from_grid(name: str, grid: Callable[[], Grid], hints: Collection[str], *, sheet: bool = False) -> Table:
    """In a sheet a cell can't slip into another column, so rows may be shorter or longer than the header."""
    top = top_rows(grid())
    if not top:
        raise InputError(f"{name} is empty. It needs a header and at least one row.")
    position = header_position([cells for _, cells in top], hints)
    start, header = top[position]
    unit = "row" if sheet else "line"
    if position:
        log.warning(f"{name}: the header is on {unit} {start}; what stands above it is taken for a title.")
    columns = unique_names(header)
    width = len(columns)
    needed = max(at for at, cell in enumerate(header, 1) if _filled([cell]))

    def records() -> Records:
        blank = []
        for number, cells in grid():
            if number <= start:
                continue
            if isinstance(cells, Malformed):
                yield number, cells
            elif len(cells) <= 1 and not _filled(cells):
                if width == 1:  # then a blank line is an empty text, unless it ends the file
                    blank.append(number)
            elif cells == header and width > 1:
                yield number, Malformed("the header again")
            elif len(cells) == width:
                yield from ((empty, {columns[0]: ""}) for empty in blank)
                blank.clear()
                yield number, dict(zip(columns, cells, strict=True))
            elif sheet or not _filled(cells) or (len(cells) >= needed and not _filled(cells[width:])):
                yield number, dict(zip(columns, [*cells, *[None] * width], strict=False))
            else:
                yield number, Malformed(f"{len(cells)} fields where the header has {needed}")

    return Table(name, columns, records, unit)


def _filled(cells: Sequence[Any]) -> int:
    return sum(cell is not None and str(cell).strip() != "" for cell in cells)
