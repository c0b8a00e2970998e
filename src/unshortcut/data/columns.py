"""Decide which columns hold the texts and the label. Where that is ambiguous, ask."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from unshortcut import console
from unshortcut.data import names
from unshortcut.data.table import Record, Table
from unshortcut.errors import InputError, listed, shown, suggestion
from unshortcut.settings import Reading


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
        return ", ".join(f"{role} {shown(name)}" for role, name in vars(self).items() if name is not None)


def choose(table: Table, reading: Reading, like: Columns | None = None, *, labelled: bool = True) -> Columns:
    """`like` gives the columns that a model was trained on: they are preferred, and set how many texts."""
    sample = table.sample()
    label = _given(table, reading.label, "--label") if labelled else None
    text, pair = _texts(table, reading, like, sample, label)
    group = _given(table, reading.group, "--group") if labelled else None
    if labelled and label is None:
        others = [column for column in table.columns if column not in (text, pair, group)]
        label = (like and _find(table, like.label, "--label")) or _label(table, others, sample)
    chosen = [column for column in (text, pair, label) if column is not None]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"{table.name}: --text, --pair and --label must differ, but are {listed(chosen)}.")
    if like and (like.pair is None) != (pair is None):
        has, fix = ("one text", "--text and --pair") if pair is None else ("pairs", "--text alone")
        raise InputError(f"{table.name} has {has}, but the model reads {listed(like.texts)}. Give {fix}.")
    return Columns(text, pair, label, group)


def _texts(
    table: Table, reading: Reading, like: Columns | None, sample: list[Record], label: str | None
) -> tuple[str, str | None]:
    text, pair = _given(table, reading.text, "--text"), _given(table, reading.pair, "--pair")
    if text is not None:
        partners = [second for first, second in names.PAIRS if first == names.key(text)]
        unused = [column for column in table.columns if names.key(column) in partners]
        if pair is None and unused and like is None:
            console.notice(f"{table.name}: reading {shown(text)} alone. For pairs, add --pair {unused[0]}.")
        return text, pair
    if pair is None:
        for option in [like.texts, *names.PAIRS] if like else names.PAIRS:
            keys = {names.key(column) for column in table.columns if column != label}
            if all(names.key(name) in keys for name in option):
                first, *second = (_given(table, name, "--text") for name in option)
                return str(first), second[0] if second else None
    others = [column for column in table.columns if column not in (pair, label)]
    for name in names.TEXTS:
        if (found := _find(table, name, "--text")) in others:
            return str(found), pair
    likely = [c for c in others if names.key(c) in names.LIKELY_TEXTS or _is_prose(_values(sample, c))]
    if len(likely) == 1:
        return likely[0], pair
    if likely:
        raise InputError(
            f"{table.name}: the text could be in {listed(likely)}. Choose with --text, and --pair for a second text."
        )
    raise InputError(f"{table.name}: no text column among {listed(table.columns)}. Name it with --text.")


def _label(table: Table, others: Sequence[str], sample: list[Record]) -> str | None:
    for name in names.LABELS:
        if (found := _find(table, name, "--label")) in others:
            return found
    candidates = [
        column
        for column in others
        if names.key(column) in names.LIKELY_LABELS or (not names.is_id(column) and _repeats(_values(sample, column)))
    ]
    if len(candidates) > 1:
        raise InputError(f"{table.name}: the label could be {listed(candidates)}. Choose one column with --label.")
    return candidates[0] if candidates else None


def _given(table: Table, name: str | None, flag: str) -> str | None:
    if name is not None and (found := _find(table, name, flag)) is not None:
        return found
    if name is not None:
        raise InputError(f"{table.name} has no column {shown(name)} ({flag}). {suggestion(name, table.columns)}")
    return None


def _find(table: Table, name: str | None, flag: str) -> str | None:
    if name is None:
        return None
    alike = [column for column in table.columns if names.key(column) == names.key(name)]
    repeated = any(column.startswith(f"{name} (column ") for column in alike)
    if name in alike and not repeated:
        return name
    if len(alike) > 1:
        raise InputError(f"{table.name}: {listed(alike)} could each be meant for {flag}. Rename all but one.")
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
