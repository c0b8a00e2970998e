"""Decide which columns hold the texts and the label, by their names or their contents. Ask where that is unclear."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import mean

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data.table import Record, Table
from unshortcut.errors import InputError, listed, quoted, suggestion

# In order of preference, each in the order that its data set's papers use.
_PAIRS = [("premise", "hypothesis"), ("context", "hypothesis"), ("claim", "evidence"), ("claim", "evidencesentence")]
_PAIRS += [(f"{name}1", f"{name}2") for name in ("question", "sentence", "text")]
_PAIRS += [("texta", "textb"), ("text", "textpair"), ("text", "pair")]
_PAIRS += [("question", "sentence"), ("question", "passage"), ("query", "passage"), ("query", "document")]
_TEXTS = ("text", "sentence")
_LABELS = ("goldlabel", "label", "labels", "isduplicate")

# These only make a column a candidate.
_LIKELY_TEXTS = ("review", "content", "body", "message", "comment", "tweet", "document", "utterance")
_LIKELY_LABELS = ("target", "class", "category", "sentiment", "intent")

KNOWN_NAMES = frozenset(chain(*_PAIRS, _TEXTS, _LABELS, _LIKELY_TEXTS, _LIKELY_LABELS))


def column_key(column: object) -> str:
    """The name without case, spaces, punctuation or the mark of a repeated name."""
    return re.sub(r" \(column \d+\)$|[\W_]", "", str(column).casefold())


def _is_id(column: str) -> bool:
    return bool(re.search(r"(?i:(^|[\W_])(id|idx|index|uid|uuid|qid)\d*$|^(column|unnamed:) \d+$)|[a-z]I[dD]$", column))


@dataclass(frozen=True)
class Columns:
    text: str
    pair: str | None = None
    label: str | None = None
    group: str | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        return (self.text,) if self.pair is None else (self.text, self.pair)

    def __str__(self) -> str:
        return ", ".join(f"{role} {quoted(name)}" for role, name in vars(self).items() if name is not None)


def find_columns(table: Table, config: TableConfig, like: Columns | None = None, *, labelled: bool = True) -> Columns:
    """`like` is the columns that a model was trained on. They are preferred, and fix the number of texts."""
    sample = table.sample()
    label = _given(table, config.label, "`label`") if labelled else None
    text, pair = _texts(table, config, like, sample, label)
    group = _given(table, config.group, "`group`") if labelled else None
    if labelled and label is None:
        others = [column for column in table.columns if column not in (text, pair, group)]
        label = (like and _find(table, like.label, "`label`")) or _label(table, others, sample)
    chosen = [column for column in (text, pair, label) if column is not None]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"{table.name}: `text`, `pair` and `label` must differ, but are {listed(chosen)}.")
    columns = Columns(text, pair, label, group)
    if like and len(like.texts) != len(columns.texts):
        has, fix = ("one text", "`text` and `pair`") if pair is None else ("pairs", "`text` alone")
        raise InputError(f"{table.name} has {has}, but the model reads {listed(like.texts)}. Give {fix}.")
    return columns


def _texts(
    table: Table, config: TableConfig, like: Columns | None, sample: list[Record], label: str | None
) -> tuple[str, str | None]:
    text, pair = _given(table, config.text, "`text`"), _given(table, config.pair, "`pair`")
    if text is not None:
        partners = [second for first, second in _PAIRS if first == column_key(text)]
        unused = [column for column in table.columns if column_key(column) in partners]
        if pair is None and unused and like is None:
            log.info(f"{table.name}: reading {quoted(text)} alone. For pairs, add `pair={unused[0]!r}`.")
        return text, pair
    if pair is None:
        for option in [like.texts, *_PAIRS] if like else _PAIRS:
            keys = {column_key(column) for column in table.columns if column != label}
            if all(column_key(name) in keys for name in option):
                first, *second = (_given(table, name, "`text`") for name in option)
                return str(first), second[0] if second else None
    others = [column for column in table.columns if column not in (pair, label)]
    for name in _TEXTS:
        if (found := _find(table, name, "`text`")) in others:
            return str(found), pair
    likely = [c for c in others if column_key(c) in _LIKELY_TEXTS or _is_prose(_values(sample, c))]
    if len(likely) == 1:
        return likely[0], pair
    if likely:
        raise InputError(f"{table.name}: the text could be in {listed(likely)}. Choose with `text` (and `pair`).")
    raise InputError(f"{table.name}: no text column among {listed(table.columns)}. Name it with `text`.")


def _label(table: Table, others: Sequence[str], sample: list[Record]) -> str | None:
    for name in _LABELS:
        if (found := _find(table, name, "`label`")) in others:
            return found
    repeating = {column for column in others if not _is_id(column) and _repeats(_values(sample, column))}
    candidates = [column for column in others if column in repeating or column_key(column) in _LIKELY_LABELS]
    if len(candidates) > 1:
        raise InputError(f"{table.name}: the label could be {listed(candidates)}. Choose one column with `label`.")
    return candidates[0] if candidates else None


def _given(table: Table, name: str | None, option: str) -> str | None:
    found = _find(table, name, option)
    if name is not None and found is None:
        raise InputError(f"{table.name} has no column {quoted(name)} ({option}). {suggestion(name, table.columns)}")
    return found


def _find(table: Table, name: str | None, option: str) -> str | None:
    if name is None:
        return None
    alike = [column for column in table.columns if column_key(column) == column_key(name)]
    repeated = any(column.startswith(f"{name} (column ") for column in alike)
    if name in alike and not repeated:
        return name
    if len(alike) > 1:
        raise InputError(f"{table.name}: {listed(alike)} could each be meant for {option}. Rename all but one.")
    return alike[0] if alike else None


def _values(sample: list[Record], column: str) -> list[str]:
    return [text for record in sample if (value := record.get(column)) is not None and (text := str(value).strip())]


def _is_prose(values: list[str]) -> bool:
    if not values or len(set(values)) <= len(values) / 4:
        return False
    # Scripts without spaces have long words; dates and codes have few letters.
    wordy = mean(len(value.split()) >= 3 or (not value.isascii() and len(value) >= 8) for value in values)
    return wordy >= 0.5 and mean(any(map(str.isalpha, value)) for value in values) > 0.5


def _repeats(values: list[str]) -> bool:
    """A sorted table may show one class only in its first rows, so one value is enough."""
    return len(set(values)) <= 0.75 * len(values) and bool(values)
