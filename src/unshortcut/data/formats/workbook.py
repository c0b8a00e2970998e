"""Excel workbooks (xlsx)."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, repeat

import openpyxl
from openpyxl.utils.escape import unescape

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data import limits
from unshortcut.data.formats import grid
from unshortcut.data.formats.text import File
from unshortcut.data.table import Table, Uncomputed
from unshortcut.errors import InputError, first_line, listed, quoted, suggestion


def read(file: File, config: TableConfig) -> Table:
    with _opened(file) as book:
        sheets = [page.title for page in book.worksheets]
        has_formulas = _has_formulas(file)
    sheet = _only_table(file, sheets, config) if config.sheet is None else config.sheet
    if sheet not in sheets:
        raise InputError(f"{file.name} has no sheet {quoted(sheet)}. {suggestion(sheet, sheets)}")
    return grid.from_grid(file.name, partial(_rows, file, sheet, has_formulas), config, sheet=True)


def _only_table(file: File, sheets: list[str], config: TableConfig) -> str:
    tops = {sheet: [cells for _, cells in grid.top_rows(_rows(file, sheet))] for sheet in sheets}
    filled = [sheet for sheet in sheets if tops[sheet]]
    if len(filled) <= 1:
        return (filled or sheets)[0]
    tables = [sheet for sheet in filled if any(grid.named_cells(cells, config) > 1 for cells in tops[sheet])]
    if len(tables) != 1:
        raise InputError(f"{file.name} has several sheets: {listed(filled)}. Choose one with `sheet`.")
    log.warning(f"{file.name}: reading the sheet {quoted(tables[0])} only. Choose another with `sheet`.")
    return tables[0]


def _has_formulas(file: File) -> bool:
    with zipfile.ZipFile(file.path) as archive:
        for name in (name for name in archive.namelist() if "/worksheets/" in name):
            with archive.open(name) as part:
                if any(re.search(rb"[<:]f[ >]", block) for block in iter(partial(part.read, 2**22), b"")):
                    return True
    return False


def _rows(file: File, sheet: str, has_formulas: bool = False) -> grid.Grid:
    """openpyxl gives a cell's stored value or its formula, so a sheet with formulas is read both ways at once."""
    with ExitStack() as stack:
        pages = [
            stack.enter_context(_opened(file, data_only=only))[sheet] for only in (True, False)[: 1 + has_formulas]
        ]
        for page in pages:
            page.reset_dimensions()  # some programs store a wrong size, which would cut the table short
        formulas = pages[1].iter_rows(values_only=True) if has_formulas else repeat(())
        blank = 0  # formatted but empty rows often trail a sheet; they count only with data below
        for number, (cells, typed) in enumerate(zip(pages[0].iter_rows(), formulas, strict=False), 1):
            values = [unescape(cell.value) if isinstance(cell.value, str) else cell.value for cell in cells]
            for index, formula in enumerate(typed):
                if formula is not None and values[index] is None and cells[index].data_type != "str":  # "str" gave ""
                    values[index] = Uncomputed(getattr(formula, "text", formula))
            if all(value is None for value in values):
                blank += 1
                continue
            yield from chain(((above, [None]) for above in range(number - blank, number)), [(number, values)])
            blank = 0


@contextmanager
def _opened(source: File, *, data_only: bool = True) -> Iterator[openpyxl.Workbook]:
    try:
        with source.path.open("rb") as file:
            unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            limits.check_unpacked(source.name, unpacked, source.limit)
            with warnings.catch_warnings(action="ignore"):  # about styles, which we don't read
                book = openpyxl.load_workbook(file, read_only=True, data_only=data_only)
            yield book
    except InputError:
        raise
    except Exception as error:  # openpyxl lets its zip and XML parsers' errors through
        raise InputError(
            f"{source.name} is not a readable xlsx workbook ({first_line(error)}). Save it again."
        ) from error
