"""Multi-label targets: a list of labels in one column, or a 0/1 column for each label."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from unshortcut import log
from unshortcut.arrays import Flags, Indices
from unshortcut.data import contents, labels, limits
from unshortcut.data.columns import Columns, label_columns
from unshortcut.data.examples import Examples
from unshortcut.data.table import Cell, Record, Table, is_missing
from unshortcut.errors import InputError, quoted

_SEPARATOR = re.compile(r"[,;|]")
_LIST = re.compile(r"\[.*\]", re.DOTALL)
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")

LabelSet = list[str] | None  # None for a row that nobody labelled


def has_several(table: Table, columns: Columns, *, in_text: bool) -> bool:
    """Whether a row has several labels. `in_text` also counts cells such as "a, b", where a and b are labels."""
    if len(names := label_columns(table, columns.label)) != 1:
        return bool(names)
    if names[0] in table.nested and "." in names[0]:  # there, several values may be annotators who disagree
        return False
    sample = [_plain(record.get(names[0])) for record in table.sample()]
    if not any(isinstance(cell, list) or (in_text and len(parts(cell) or ()) > 1) for cell in sample):
        return False
    cells = [_plain(record.get(names[0])) for _, record in table.records() if isinstance(record, dict)]
    if any(isinstance(cell, list) and len(cell) > 1 for cell in cells):
        return not any(isinstance(item, dict | list) for cell in cells if isinstance(cell, list) for item in cell)
    return in_text and any(joined({labels.spelling(cell) for cell in cells}))


def joined(values: Collection[str]) -> Iterator[str]:
    """The values that are lists written as text, or other values joined."""
    known = {labels.key(own[0]) for own in map(parts, values) if own and len(own) == 1}
    for value in values:
        own = parts(value) or []
        if len(own) > 1 and (_LIST.fullmatch(value) or set(map(labels.key, own)) <= known):
            yield value


def with_label_sets(
    table: Table, examples: Examples, expected: Collection[str], *, insist: bool
) -> tuple[Examples, list[int]]:
    """The examples that are labelled, and the lines of the others.

    Unless `insist`, a table in which every row has exactly one label is an ordinary one. If no row has any, it gets
    the `expected` labels.
    """
    columns, wanted = label_columns(table, examples.columns.label), set(examples.origin.tolist())
    records = ((line, row) for at, (line, row) in enumerate(table.records()) if at in wanted and isinstance(row, dict))
    names: Sequence[str] | None = None
    always: Sequence[str]
    if len(columns) > 1:
        has_no = any(labels.YES_NO.get(_cell(row, name)) is False for row in table.sample() for name in columns)
        found, always = [_from_columns(table, line, record, columns, has_no) for line, record in records], columns
    else:
        names = table.class_names.get(columns[0])
        found, always = _from_cells([_plain(record.get(columns[0])) for _, record in records])
    counts = Counter(label for own in found for label in own or ())
    if is_empty := bool(expected) and not counts and [] in found:
        always = always or list(expected)
    if len(counts) > limits.CLASSES:
        raise InputError(
            f"{table.name}: {quoted(columns[0])} has more than the limit of {limits.CLASSES:,} labels. "
            "Keep the most common, or name another column with `label`."
        )
    class_of = labels.resolve(
        table.name, dict.fromkeys(always, 0) | counts, keep_minus_one=False, names=names, nli=False
    )
    if not set(counts) & set(class_of) and not is_empty:
        return examples, []
    classes = labels.in_order(set(class_of.values()))
    position = {label: classes.index(name) for label, name in class_of.items()}
    sets = np.zeros((len(examples), len(classes)), bool)
    for row, own in enumerate(found):
        sets[row, [position[label] for label in own or () if label in position]] = True
    known = np.array([own is not None and all(label in position for label in own) for own in found])
    lines = examples.lines[~known].tolist()
    examples = replace(examples, labels=rarest_labels(sets), classes=classes, label_sets=sets)
    if not insist and (sets[known].sum(1) == 1).all() and sets.any(0).all():
        examples = replace(examples, label_sets=None)
    else:
        none = int((~sets[known].any(1)).sum())
        log.info(f"{table.name}: multi-label, with {len(classes):,} labels; {none:,} rows have none of them.")
    return examples.take(np.flatnonzero(known)), lines


def rarest_labels(sets: Flags) -> Indices:
    """Of each row, to sample and split by."""
    sizes = sets.sum(0)
    return np.asarray(np.where(sets.any(1), np.where(sets, sizes, len(sets) + 1).argmin(1), sizes.argmax()))


def _from_columns(table: Table, line: int, record: Record, columns: list[str], has_no: bool) -> LabelSet:
    """A gap means that nobody judged that label, unless the table marks only those that apply."""
    cells = [_cell(record, column) or ("" if has_no else "0") for column in columns]
    for column, cell in zip(columns, cells, strict=True):
        if cell not in (*labels.YES_NO, "", "-1"):
            raise InputError(f"{table.where(line)}: {quoted(column)} is {quoted(cell)}. Put 0 or 1 there.")
    if {"", "-1"} & set(cells):
        return None
    return [column for column, cell in zip(columns, cells, strict=True) if labels.YES_NO[cell]]


def _cell(record: Record, column: str) -> str:
    return labels.key(labels.spelling(record.get(column)))


def _from_cells(cells: list[Cell]) -> tuple[list[LabelSet], Sequence[str]]:
    """Each row's labels, and any labels that the table has even if no row does."""
    found = list(map(parts, cells))
    filled = [own for own in found if own]
    is_vector = len({len(own) for own in filled}) == 1 and all(set(own) <= {"0", "1"} for own in filled)
    if is_vector and len(filled[0]) > 1 and any(len(set(own)) < len(own) or own == ["1", "0"] for own in filled):
        found = [[str(at) for at, bit in enumerate(own) if bit == "1"] if own else None for own in found]
        return found, list(map(str, range(len(filled[0]))))
    # A spreadsheet has no way to write an empty list but an empty cell.
    if not any(map(is_list, cells)):
        found = [own or [] for own in found]
    return found, ()


def _plain(cell: Cell) -> Cell:
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if contents.is_scores(cell):
        return [name for name, score in cell.items() if (score or 0) > 0.5]
    return (
        sorted(cell, key=str) if isinstance(cell, set | frozenset) else list(cell) if isinstance(cell, tuple) else cell
    )


def is_list(cell: Cell) -> bool:
    return isinstance(_plain(cell), list) or _LIST.fullmatch(str(cell).strip()) is not None


def parts(cell: Cell) -> LabelSet:
    if not isinstance(cell := _plain(cell), list):
        if is_missing(cell) or not (text := str(cell).strip()):
            return None
        if not _LIST.fullmatch(text):
            cell = _SEPARATOR.split(text)
        elif strings := _QUOTED.findall(text):  # as JSON, Python or NumPy write a list
            cell = list(map(_unquoted, strings))
        else:
            is_numbers = not re.search(r"[^\d\s.\[\]]", text)
            cell = [part.rstrip(".") for part in text[1:-1].split()] if is_numbers else _SEPARATOR.split(text[1:-1])
    return [label for part in cell if (label := labels.spelling(part))]


def _unquoted(literal: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            text: str = ast.literal_eval(literal)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON escapes an emoji as a pair
    except (ValueError, SyntaxError):
        return literal[1:-1]
