"""The table of answers that a review saves: how its cells are guarded, and what its own columns say."""

import re

import numpy as np

from unshortcut.arrays import Flags
from unshortcut.data.examples import Examples
from unshortcut.data.table import Cell, Record, Table
from unshortcut.errors import InputError, quoted

DRAWN = "drawn"
LABELLED_BY = "labelled_by"
RANDOM = "random"
CHOSEN = "chosen"

# A spreadsheet would run a cell that starts like a formula. review.js guards the same cells.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def guarded(cell: str) -> str:
    """A cell that has apostrophes there already gets one more, so that reading can always take one off."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguarded(table: Table) -> Table:
    def without_guard(cell: Cell) -> Cell:
        if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell):
            return cell[1:]
        return cell

    def change(record: Record) -> Record:
        return {column: without_guard(cell) for column, cell in record.items()}

    return table.mapped(change)


def is_from_review(table: Table) -> bool:
    return DRAWN in table.columns and all(record.get(DRAWN) in (RANDOM, CHOSEN, "", None) for record in table.sample())


def is_random(examples: Examples) -> Flags:
    """A table that does not say counts as a random sample. A row that someone added to one that does, does not."""
    column = examples.find_extra(DRAWN)
    if column is None:
        return np.ones(len(examples), bool)
    values = [value.lower() for value in examples.extra[column]]
    for row, value in enumerate(values):
        if value not in (RANDOM, CHOSEN, ""):
            where = f"{examples.name}, {examples.unit} {examples.lines[row]}"
            raise InputError(f"{where}: {quoted(column)} is {quoted(value)}. Write {RANDOM} or {CHOSEN} there.")
    return np.array([value == RANDOM for value in values])


def labelling_model(examples: Examples) -> str:
    """The column is empty for a person's answers."""
    return " and ".join(name for name in dict.fromkeys(examples.extra.get(LABELLED_BY, ())) if name)
