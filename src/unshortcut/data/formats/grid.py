"""Rows of cells to records, for delimited text, workbooks and JSON lists: find the header, if there is one."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from statistics import mean, median_high
from typing import Literal

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data import contents
from unshortcut.data.columns import KNOWN_NAMES, column_key, given_keys
from unshortcut.data.table import Cell, Malformed, Records, Table, unique_names
from unshortcut.errors import InputError

Cells = Sequence[Cell]
Grid = Iterator[tuple[int, Cells | Malformed]]
RowKind = Literal["header", "likely header", "data", "unclear"]

LOOK_AHEAD = 100  # rows in which to find the header


def top_rows(grid: Grid) -> list[tuple[int, Cells]]:
    rows = ((number, cells) for number, cells in grid if not isinstance(cells, Malformed) and _filled(cells))
    return list(islice(rows, LOOK_AHEAD))


def named_cells(cells: Cells, config: TableConfig) -> int:
    """How many cells are a column name that we know, or that the user gave."""
    names = KNOWN_NAMES | given_keys(config)
    return sum(column_key(cell) in names for cell in cells if cell)


def find_first_row(rows: Sequence[Cells], config: TableConfig) -> tuple[int, Cells]:
    """The position and cells of the header or the first data row, whichever starts the table under any title."""
    if len(rows) > 2 and _lacks_index_name(rows[0], rows[1:], config):
        return 0, ["", *rows[0]]
    usual = median_high(map(_filled, rows))
    width = median_high(map(len, rows))
    for position, cells in enumerate(rows[:20]):
        named = named_cells(cells, config)
        if usual == 1 and position < 6 and list(map(column_key, cells)) == ["text"]:  # a title is as wide as such a row
            return position, cells
        is_named = named >= min(2, usual) or (named and _filled(cells) >= usual)
        if is_named and (position == 0 or named > 1 or all(_filled(above) < usual for above in rows[:position])):
            return position, cells
    least = max(usual - 1, min(usual, 2))  # pandas and R leave the index column unnamed
    wide = (
        (number, cells)
        for number, cells in enumerate(rows)
        if _filled(cells) >= least and len(cells) >= min(width, usual)
    )
    return next(wide, (0, rows[0]))


def _lacks_index_name(first: Cells, body: Sequence[Cells], config: TableConfig) -> bool:
    """R's write.table starts each row with its name, and the header with no cell for that."""
    if len(first) < 2 or mean(len(cells) == len(first) + 1 for cells in body) < 0.9:
        return False
    names = [str(cells[0]) for cells in body]
    are_names = all(map(str.isdigit, names)) or (named_cells(first, config) > 1 and not contents.is_wordy(names))
    return are_names and len(set(names)) == len(names) and any(_filled(cells[-1:]) for cells in body)


def kind_of_row(first: Cells, body: Sequence[Cells], config: TableConfig) -> RowKind:
    """Compare each cell of the first row with the column below it."""
    cells = [contents.as_text(cell) for cell in first]
    if cells == list(map(str, range(len(cells)))):  # as pandas names columns
        return "header"
    if any(column_key(cell) in given_keys(config) for cell in cells):
        return "header"
    if not body and not named_cells(cells, config) and not all(map(contents.is_name, cells)):
        return "data"
    known = like_name = like_value = like_text = False
    for index, cell in enumerate(cells):
        below = [text for row in body if row != first and index < len(row) and (text := contents.as_text(row[index]))]
        if not cell or not below:
            like_name |= bool(below) and index == 0
        elif cell in below and contents.repeats([cell, *below]):
            like_value = True
        elif named_cells([cell], config):
            known = True
        elif all(map(contents.is_number, below)):
            like_value |= contents.is_number(cell)
            like_name |= not contents.is_number(cell)
        elif contents.is_wordy(below) and not contents.is_name(cell):
            like_text = True
        elif contents.is_wordy(below):
            like_name |= mean(map(contents.is_name, below)) < 0.2
    if known or not body:
        return "likely header" if like_text and named_cells(cells, config) < 2 else "header"
    if like_value or (like_text and len(cells) == 1):
        return "unclear" if like_name else "data"
    if like_text:
        return "likely header" if like_name else "unclear"
    return "header" if like_name else "likely header"


def from_grid(name: str, grid: Callable[[], Grid], config: TableConfig, *, sheet: bool = False) -> Table:
    """In a sheet a cell can't slip into another column, so rows may be shorter or longer than the header."""
    top = top_rows(grid())
    unit = "row" if sheet else "line"
    if not top:
        raise InputError(f"{name} is empty. It needs at least one row.")
    rows = [cells for _, cells in top]
    position, first = find_first_row(rows, config)
    start = top[position][0]
    header = first
    if _has_header(f"{name}, {unit} {start}", first, rows[position + 1 :], config):
        if position:
            log.warning(f"{name}: the header is on {unit} {start}; what stands above it is taken for a title.")
    else:  # then nothing is a title: a row that does not fit is reported like any other
        start = 0
        header = [str(number) for number in range(1, median_high(map(len, rows)) + 1)]
    columns = unique_names(header)
    width = len(header)
    needed = max(number for number, cell in enumerate(header, 1) if _filled([cell]))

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
            elif start and cells == header and width > 1:
                yield number, Malformed("the header again")
            elif len(cells) == width:
                yield from ((empty, {columns[0]: ""}) for empty in blank)
                blank.clear()
                yield number, dict(zip(columns, cells, strict=True))
            elif sheet or not _filled(cells) or (len(cells) >= needed and not _filled(cells[width:])):
                yield number, dict(zip(columns, [*cells, *[None] * width], strict=False))
            else:
                yield number, Malformed(f"{len(cells)} fields where the table has {needed}")

    return Table(name, columns, records, unit, has_header=bool(start))


def _has_header(where: str, first: Cells, body: Sequence[Cells], config: TableConfig) -> bool:
    shown = ", ".join(log.excerpt(contents.as_text(cell)) for cell in [cell for cell in first if _filled([cell])][:3])
    if config.no_header:  # it applies to all of a command's tables, and some may plainly have one
        has_header = named_cells(first, config) == _filled(first) > 1
        if has_header:
            log.warning(f"{where} is read as a header in spite of `no_header`, since it holds {shown}.")
        return has_header
    kind = kind_of_row(first, body, config)
    if kind == "unclear":
        raise InputError(
            f"{where} could be a header or a row: it holds {shown}. If it is a row, give `no_header=True`. "
            "If it is a header, name a column with `text` or `label`."
        )
    if kind == "data":
        log.info(f"{where} is a row like the others, so the table has no header. Its columns are named 1, 2, ...")
    if kind == "likely header":
        log.warning(f"{where} is read as the header: it holds {shown}. If it is a row, give `no_header=True`.")
    return kind != "data"


def _filled(cells: Cells) -> int:
    return sum(cell is not None and str(cell).strip() != "" for cell in cells)
