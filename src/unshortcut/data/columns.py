"""The roles of a table's columns, their usual names, and finding a column by its name."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from unshortcut.config import TableConfig
from unshortcut.data.table import Table
from unshortcut.errors import InputError, listed, quoted, suggestion

# In order of preference, each in the order that its data set's papers use.
PAIRS = [("premise", "hypothesis"), ("context", "hypothesis"), ("claim", "evidence"), ("claim", "evidencesentence")]
PAIRS += [(name, "hypothesis") for name in ("text", "sentence", "passage")]
PAIRS += [(f"{name}1", f"{name}2") for name in ("question", "sentence", "text")]
PAIRS += [("texta", "textb"), ("text", "textpair"), ("text", "pair")]
PAIRS += [("question", "sentence"), ("question", "passage"), ("query", "passage"), ("query", "document")]
TEXTS = ("text", "sentence")
LABELS = ("goldlabel", "label", "labels", "isduplicate")

# These only make a column a candidate.
LIKELY_TEXTS = ("review", "content", "body", "message", "comment", "tweet", "document", "utterance")
LIKELY_LABELS = ("target", "class", "category", "sentiment", "intent")

TEXT_NAMES = frozenset(chain(*PAIRS, TEXTS, LIKELY_TEXTS))
KNOWN_NAMES = TEXT_NAMES | {*LABELS, *LIKELY_LABELS}


def column_key(column: object) -> str:
    """The name without case, spaces, punctuation or the mark of a repeated name."""
    return re.sub(r" \(column \d+\)$|[\W_]", "", str(column).casefold())


def name_words(name: str) -> list[str]:
    """Of a column's or a file's name, in lower case, whether it is in camelCase or has separators."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def given_keys(config: TableConfig) -> set[str]:
    """The keys of the column names that the user gave. Numbers are left out: they name the columns of any table."""
    keys = _keys(config.text) | _keys(config.pair) | _keys(config.label)
    return {key for key in keys if key and not key.isdigit()}


def _keys(names: str | None) -> set[str]:
    """A comma may separate several names, or be part of one."""
    return set(map(column_key, [names, *names.split(",")])) if names else set()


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


class Expected(NamedTuple):
    """What a model is trained on. Its columns are preferred, and fix the number of texts."""

    columns: Columns | None = None
    classes: Collection[str] = ()
    strict: bool = True  # False for one of several tables, which need not have the columns that the settings name
    multi_label: bool | None = None  # None where no model is known yet


def check_names_are_used(config: TableConfig, found: list[Columns]) -> None:
    """With several tables, one at least must have the column that a setting names."""
    for role in ("text", "pair", "label"):
        names = getattr(config, role)
        if names and all(_keys(names).isdisjoint(_keys(getattr(columns, role))) for columns in found):
            raise InputError(f"No table has the column {quoted(names)} (`{role}`). Check its spelling.")


def given_column(table: Table, names: str | None, role: str) -> str | None:
    found = first_present(table, names, role)
    if names is not None and found is None:
        fix = suggestion(names, [*table.columns, *table.nested])
        raise InputError(f"{table.name} has no column {quoted(names)} (`{role}`). {fix}")
    return found


def label_columns(table: Table, label: str | None) -> list[str]:
    """A multi-label table's 0/1 columns, which `Columns.label` joins with commas; or else the one label column."""
    if label is None:
        return []
    return [label] if label in (*table.columns, *table.nested) else label.split(",")


def first_present(table: Table, names: str | None, role: str) -> str | None:
    options: Iterable[str] = [] if names is None else [names, *names.split(",")]
    return next((found for name in options if (found := column_named(table, name, role)) is not None), None)


def column_named(table: Table, name: str, role: str) -> str | None:
    alike = [column for column in table.columns if column_key(column) == column_key(name)]
    alike = alike or [column for column in table.nested if column_key(column) == column_key(name)]
    repeated = any(column.startswith(f"{name} (column ") for column in alike)
    if name in alike and not repeated:
        return name
    if len(alike) > 1:
        several = ", or name it with `label` and give `multi_label=True`" * (role == "label")
        raise InputError(
            f"{table.name}: {listed(alike)} could each be meant for `{role}`. Rename all but one{several}."
        )
    return alike[0] if alike else None
