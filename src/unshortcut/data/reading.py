"""Read a table's records as `Examples`, and say which rows were skipped and why."""

import ast
import re
import sys
import warnings
from array import array
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data import chats, checks, contents, label_sets, labels, limits, prodigy, split_column, votes
from unshortcut.data.columns import Columns, Expected, column_key, label_columns
from unshortcut.data.detection import find_columns
from unshortcut.data.examples import Examples
from unshortcut.data.table import SURROGATE, Cell, Malformed, Record, Table, Uncomputed, is_missing, without_surrogates
from unshortcut.errors import InputError, listed, quoted
from unshortcut.records import TableSummary

_BYTES_LITERAL = re.compile(r"""b(['"]).*\1""")


class Skipped(NamedTuple):
    line: int
    reason: str


class ParsedTable(NamedTuple):
    examples: Examples
    skipped: Sequence[Skipped] = ()

    def summary(self) -> TableSummary:
        return {
            "name": self.examples.name,
            "rows": len(self.examples),
            "columns": vars(self.examples.columns),
            "labels": self.examples.class_counts(),
            "skipped": [{"line": line, "reason": reason} for line, reason in self.skipped],
        }


def read_examples(
    table: Table,
    config: TableConfig,
    like: Expected | None = None,
    extra: Collection[str] | None = (),
    *,
    labelled: bool = True,
) -> ParsedTable:
    """`extra` names other columns to read, where the table has them. None reads them all."""
    columns = find_columns(table, config, like, labelled=labelled)
    expected = like.multi_label if like else None
    named = label_columns(table, columns.label)
    classes = like.classes if like else ()
    # A multi-label model that is judged on one label takes tables of either kind.
    is_listed = expected is None and bool(classes) and any(row.get(columns.label or "") == [] for row in table.sample())
    insist = bool(columns.label and (config.multi_label or expected or is_listed))
    table = votes.with_decided_labels(table, named, multi_label=insist)
    # Where a model has one class per row, or may have, "a, b" can be the name of a class.
    if insist or label_sets.has_several(table, columns, in_text=expected is None):
        examples, _, skipped = _collect(table, columns, extra, config, reads_labels=False)
        examples, lines = label_sets.with_label_sets(
            table, replace(examples, labels=examples.labels - 1), classes, insist=insist
        )
        skipped = sorted(
            skipped + [Skipped(line, "no label in some 0/1 column" if named[1:] else "no label") for line in lines]
        )
    else:
        examples, skipped = _with_classes(table, config, *_collect(table, columns, extra, config))
    log.info(f"{table.name}: {len(examples):,} rows; {columns}.")
    warn_skipped(table, skipped, "skipped")
    log.warning(*checks.joined_label_warnings(examples), *checks.error_text_warnings(examples))
    return ParsedTable(examples, skipped)


def _with_classes(
    table: Table, config: TableConfig, examples: Examples, spellings: list[str], skipped: list[Skipped]
) -> tuple[Examples, list[Skipped]]:
    columns = examples.columns
    counts = dict(zip(spellings, np.bincount(examples.labels).tolist(), strict=True))
    names = table.class_names.get(columns.label or "")
    nli = column_key(columns.pair) == "hypothesis"
    class_of = labels.resolve(table.name, counts, keep_minus_one=config.keep_minus_one, names=names, nli=nli)
    classes = labels.in_order(set(class_of.values()))
    position = {name: index for index, name in enumerate(classes)}
    numbers = np.array([position[class_of[label]] if label in class_of else -1 for label in spellings])
    spelled = examples.labels
    examples = replace(examples, labels=numbers[examples.labels], classes=classes)
    if classes and (unlabelled := np.flatnonzero(examples.labels < 0)).size:
        reasons = [f"no label ({quoted(label)})" if label else "no label" for label in spellings]
        skipped = sorted(skipped + [Skipped(int(examples.lines[row]), reasons[spelled[row]]) for row in unlabelled])
        examples = examples.take(np.flatnonzero(examples.labels >= 0))
    return examples, skipped


def warn_skipped(table: Table, skipped: Sequence[Skipped], outcome: str) -> None:
    for reason, count in Counter(row.reason for row in skipped).most_common(5):
        lines = listed(row.line for row in skipped if row.reason == reason)
        plural = "s" if count > 1 else ""
        log.warning(f"{table.name}: {count:,} row{plural} {outcome}, {reason}: {table.unit}{plural} {lines}.")
    if len({row.reason for row in skipped}) > 5:
        log.warning(f"{table.name}: {len(skipped):,} rows {outcome} in all; the JSON summary from inspect lists them.")


def _collect(
    table: Table, columns: Columns, keep: Collection[str] | None, config: TableConfig, *, reads_labels: bool = True
) -> tuple[Examples, list[str], list[Skipped]]:
    """One pass over the records. The labels that it returns are positions in the list of their spellings."""
    first = TextColumn(table, columns.text)
    second = None if columns.pair is None else TextColumn(table, columns.pair)
    label_column = columns.label or ""
    pair = ""
    texts: list[str] = []
    pairs: list[str] = []
    used = (*columns.texts, *label_columns(table, columns.label))
    unused = tuple(c for c in table.columns if c not in used and column_key(c) not in map(column_key, config.ignore))
    wanted = set(map(column_key, unused if keep is None else keep))
    extra: dict[str, list[str]] = {c: [] for c in (*unused, *table.nested) if column_key(c) in wanted and c not in used}
    may_be_prodigy = prodigy.ANSWER in table.columns and prodigy.ANSWER not in columns.texts
    unusable = prodigy.unusable_answers(table.sample(), columns.label) if may_be_prodigy else ()
    is_in_split = split_column.row_filter(table, config)
    if columns.group:
        extra[columns.group] = []
    lines = array("q")
    positions = array("q")
    found = array("q")
    spellings: dict[str, int] = {}
    typed: dict[str, int] = {}  # saves working out the spelling of every cell
    malformed = []
    empty = []
    position = -1
    for position, (number, record) in enumerate(table.records()):
        if isinstance(record, Malformed):
            malformed.append(Skipped(number, record.reason))
            continue
        if not is_in_split(record):
            continue
        text = first.read(record, number)
        value = record.get(label_column) if reads_labels else ""
        if second:
            pair = second.read(record, number)
        if not (text and pair) and (absent := [column for column in columns.texts if column not in record]):
            malformed.append(Skipped(number, f"no field {quoted(absent[0])}"))
            continue
        if not text.strip() and not pair.strip():
            if any(labels.spelling(cell) for cell in record.values()):
                empty.append(Skipped(number, "no text"))
            continue
        if unusable and record.get(prodigy.ANSWER) in unusable:
            empty.append(Skipped(number, f"the annotator's answer is {record[prodigy.ANSWER]!r}"))
            continue
        if type(value) is not str or (spelling_id := typed.get(value)) is None:
            spelling_id = spellings.setdefault(_one_label(table, number, value), len(spellings))
            if isinstance(value, str):
                typed[value] = spelling_id
            if len(spellings) > limits.CLASSES:
                raise InputError(
                    f"{table.where(number)}: {quoted(label_column)} has more than the limit of {limits.CLASSES:,} "
                    "classes, so it holds ids, scores or free text. Name the class column with `label`."
                )
        found.append(spelling_id)
        lines.append(number)
        positions.append(position)
        texts.append(text)
        if second:
            pairs.append(pair)
        for column, values in extra.items():
            values.append(sys.intern(labels.spelling(record.get(column))))
    if malformed:
        example = f"{table.unit} {malformed[0].line}: {malformed[0].reason}"
        limits.check_malformed(table.name, len(malformed), len(texts) + len(malformed) + len(empty), example)
    skipped = sorted(malformed + empty)
    if not texts:
        why = f" ({table.unit} {skipped[0].line}: {skipped[0].reason})" if skipped else ""
        raise InputError(f"{table.name} has no usable rows{why}. Check the table and its columns.")
    arrays: Record = {"labels": np.array(found), "origin": np.array(positions), "lines": np.array(lines)}
    about: Record = {"unit": table.unit, "table_rows": position + 1, "extra": extra, "other_columns": unused}
    examples = Examples(table.name, columns, texts, pairs if second else None, classes=(), **arrays | about)
    return examples, list(spellings), skipped


def _check_computed(table: Table, number: int, value: Cell) -> None:
    if isinstance(value, Uncomputed):
        fix = "Open the workbook in a spreadsheet and save it, so that its formulas are computed."
        raise InputError(f"{table.where(number)}: the formula {quoted(value)} has no stored value. {fix}")


def _one_label(table: Table, number: int, value: Cell) -> str:
    _check_computed(table, number, value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if contents.is_scores(value):
        value = [name for name, score in value.items() if (score or 0) > 0.5]
    several = value if isinstance(value, list | tuple) else [value]
    if len(set(map(repr, several))) > 1 or any(isinstance(item, dict) for item in several):
        raise InputError(
            f"{table.where(number)}: the label {quoted(value)} has several values. Keep one class per row, or name a "
            "field inside it with `label='COLUMN.FIELD'`. If a row can have several labels, give `multi_label=True`."
        )
    return labels.spelling(several[:1])


class TextColumn:
    """Turns the cells of one column into the texts that an encoder reads."""

    def __init__(self, table: Table, column: str) -> None:
        self.table = table
        self.column = column
        self._warned = False
        values = [value for record in table.sample() if isinstance(value := record.get(column), str) and value]
        self._literals = bool(values) and all(_BYTES_LITERAL.fullmatch(value) for value in values)
        if self._literals:
            log.warning(f"{table.name}: {quoted(column)} holds Python b'...' literals; decoding them.")

    def read(self, record: Record, number: int) -> str:
        text = record.get(self.column)
        if type(text) is not str and not isinstance(text, chats.Chat):
            text = self._convert(text, number)
        if len(text) > limits.FIELD_CHARS:
            raise limits.too_long(self.table.where(number), quoted(self.column), limits.FIELD_CHARS)
        if self._literals and _BYTES_LITERAL.fullmatch(text):
            text = _decode_literal(text)
        if not text.isascii() and SURROGATE.search(text):
            if not self._warned:
                log.warning(f"{self.table.where(number)}: half a character (a lone surrogate); reading such as U+FFFD.")
            self._warned = True
            return without_surrogates(text)
        return text

    def _convert(self, value: Cell, number: int) -> str:
        _check_computed(self.table, number, value)
        if hasattr(value, "tolist"):
            value = value.tolist()
        if is_missing(value):
            return ""
        if isinstance(value, bytes):
            return value.decode("utf-8", "surrogateescape")
        if isinstance(value, list | tuple) and all(isinstance(part, str) for part in value):
            return _joined(value)
        messages = chats.messages_of(value)
        if messages:
            return chats.Chat.of(messages)
        if isinstance(value, list | tuple | dict):
            raise InputError(
                f"{self.table.where(number)}: {quoted(self.column)} holds pointers or nested data "
                f"({log.excerpt(value)}), not text. Put the text itself there, or choose another column."
            )
        return str(value)


def _joined(parts: Sequence[str]) -> str:
    """Sentences and tokens need spaces between them. Pieces that were cut out of a text still have theirs."""
    spaced = sum(before[-1:].isspace() or after[:1].isspace() for before, after in pairwise(parts))
    return "".join(parts) if spaced >= (len(parts) - 1) / 2 else " ".join(parts)


def _decode_literal(text: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(text).decode("utf-8", "surrogateescape"))
    except (ValueError, SyntaxError, AttributeError, RecursionError):
        return text
