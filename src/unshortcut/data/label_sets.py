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
    names = label_columns(table, columns.label)
    if len(names) != 1:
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
    known = {labels.key(cell_labels[0]) for cell_labels in map(parts, values) if cell_labels and len(cell_labels) == 1}
    for value in values:
        cell_labels = parts(value) or []
        if len(cell_labels) > 1 and (_LIST.fullmatch(value) or set(map(labels.key, cell_labels)) <= known):
            yield value


def with_label_sets(
    table: Table, examples: Examples, expected: Collection[str], *, insist: bool
) -> tuple[Examples, list[int]]:
    """The examples that are labelled, and the lines of the others.

    Unless `insist`, a table in which every row has exactly one label is an ordinary one. If no row has any, it gets
    the `expected` labels.
    """
    columns = label_columns(table, examples.columns.label)
    wanted = set(examples.origin.tolist())
    records = (
        (line, row)
        for row_index, (line, row) in enumerate(table.records())
        if row_index in wanted and isinstance(row, dict)
    )
    names: Sequence[str] | None = None
    always: Sequence[str]
    if len(columns) > 1:
        has_no = any(labels.YES_NO.get(_cell(row, name)) is False for row in table.sample() for name in columns)
        found = [_from_columns(table, line, record, columns, has_no) for line, record in records]
        always = columns
    else:
        names = table.class_names.get(columns[0])
        found, always = _from_cells([_plain(record.get(columns[0])) for _, record in records])
    counts = Counter(label for row_labels in found for label in row_labels or ())
    is_empty = bool(expected) and not counts and [] in found
    if is_empty:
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
    for row, row_labels in enumerate(found):
        sets[row, [position[label] for label in row_labels or () if label in position]] = True
    known = np.array(
        [row_labels is not None and all(label in position for label in row_labels) for row_labels in found]
    )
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
    label_sets = list(map(parts, cells))
    filled = list(filter(None, label_sets))
    if _are_multi_hot(filled):
        return [_positions_of_ones(bits) if bits else None for bits in label_sets], list(
            map(str, range(len(filled[0])))
        )
    if not any(map(is_list, cells)):  # a spreadsheet has no way to write an empty list but an empty cell
        return [row_labels or [] for row_labels in label_sets], ()
    return label_sets, ()


def _are_multi_hot(lists: Sequence[Sequence[str]]) -> bool:
    """Whether they are 0/1 vectors, and not lists of the labels 0 and 1, which would be sorted and never repeat."""
    lengths = set(map(len, lists))
    if len(lengths) != 1 or lengths == {1} or not set().union(*lists) <= {"0", "1"}:
        return False
    return any(len(set(bits)) < len(bits) or bits == ["1", "0"] for bits in lists)


def _positions_of_ones(bits: Sequence[str]) -> list[str]:
    return [str(position) for position, bit in enumerate(bits) if bit == "1"]


def _plain(cell: Cell) -> Cell:
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if contents.is_scores(cell):
        return [name for name, score in cell.items() if (score or 0) > 0.5]
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    return list(cell) if isinstance(cell, tuple) else cell


def is_list(cell: Cell) -> bool:
    return isinstance(_plain(cell), list) or _LIST.fullmatch(str(cell).strip()) is not None


def parts(cell: Cell) -> LabelSet:
    cell = _plain(cell)
    if not isinstance(cell, list):
        if is_missing(cell) or not (text := str(cell).strip()):
            return None
        if not _LIST.fullmatch(text):
            cell = _SEPARATOR.split(text)
        elif strings := _QUOTED.findall(text):  # as JSON, Python or NumPy write a list
            cell = list(map(_unquoted, strings))
        else:
            is_numbers = not re.search(r"[^\d\s.\[\]]", text)
            if is_numbers:
                cell = [part.rstrip(".") for part in text[1:-1].split()]
            else:
                cell = _SEPARATOR.split(text[1:-1])
    return [label for part in cell if (label := labels.spelling(part))]


def _unquoted(literal: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            text: str = ast.literal_eval(literal)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON escapes an emoji as a pair
    except (ValueError, SyntaxError):
        return literal[1:-1]
