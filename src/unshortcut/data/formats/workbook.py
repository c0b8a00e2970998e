"""Excel workbooks (xlsx)."""

import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from unshortcut import log
from unshortcut.data import limits
from unshortcut.data.formats import grid
from unshortcut.data.table import Table
from unshortcut.errors import InputError, first_line, listed, quoted, suggestion


def read(path: Path, sheet: str | None, hints: Collection[str]) -> Table:
    with _opened(path) as book:
        sheets = [page.title for page in book.worksheets]
    if sheet is None:
        sheet = _only_table(path, sheets, hints)
    elif sheet not in sheets:
        raise InputError(f"{path} has no sheet {quoted(sheet)}. {suggestion(sheet, sheets)}")
    return grid.from_grid(str(path), partial(_rows, path, sheet), hints, sheet=True)


def _only_table(path: Path, sheets: list[str], hints: Collection[str]) -> str:
    tops = {sheet: [cells for _, cells in grid.top_rows(_rows(path, sheet))] for sheet in sheets}
    filled = [sheet for sheet in sheets if tops[sheet]]
    if len(filled) <= 1:
        return (filled or sheets)[0]
    tables = [sheet for sheet in filled if any(grid.named_cells(cells, hints) > 1 for cells in tops[sheet])]
    if len(tables) != 1:
        raise InputError(f"{path} has several sheets: {listed(filled)}. Choose one with `sheet`.")
    log.warning(f"{path}: reading the sheet {quoted(tables[0])} only. Choose another with `sheet`.")
    return tables[0]


def _rows(path: Path, sheet: str) -> grid.Grid:
    with _opened(path) as book:
        page = book[sheet]
        page.reset_dimensions()  # some programs store a wrong size, which would cut the table short
        blank = 0  # formatted but empty rows often trail a sheet; they count only with data below
        for number, cells in enumerate(page.iter_rows(values_only=True), 1):
            if all(cell is None for cell in cells):
                blank += 1
                continue
            values = [unescape(cell) if isinstance(cell, str) else cell for cell in cells]
            yield from chain(((above, [None]) for above in range(number - blank, number)), [(number, values)])
            blank = 0


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            limits.check_unpacked(str(path), unpacked, path.stat().st_size)
            with warnings.catch_warnings(action="ignore"):  # about styles, which we don't read
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield book
    except InputError:
        raise
    except Exception as error:  # openpyxl lets its zip and XML parsers' errors through
        raise InputError(f"{path} is not a readable xlsx workbook ({first_line(error)}). Save it again.") from error
