"""What every reader gives: named columns, and records that can be streamed more than once."""

import math
import random
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

from unshortcut import log
from unshortcut.errors import InputError, listed

SURROGATE = re.compile("[\ud800-\udfff]")
TRAIN_SPLITS = ("train", "training")
TEST_SPLITS = ("validation", "dev", "valid", "val", "eval", "evaluation", "test", "testing", "holdout", "heldout")
CHALLENGE_SPLITS = ("test", "testing", *TEST_SPLITS)
SPLIT_NAMES = TRAIN_SPLITS + TEST_SPLITS
SAMPLE = 1000  # records looked at to find the columns


@dataclass(frozen=True)
class Malformed:
    """Stands in for a record that could not be parsed."""

    reason: str


Cell = Any  # whatever a table's source holds
Record = dict[str, Cell]
Records = Iterator[tuple[int, Record | Malformed]]  # each with its line or row number, from 1


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    records: Callable[[], Records]
    unit: str = "line"
    ragged: bool = False  # later records may bring more columns
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of numbered label columns
    arrow_types: Callable[[], Mapping[str, object]] = dict  # of the columns whose source declares one
    has_header: bool = True
    nested: Sequence[str] = ()  # dotted names of the fields inside columns, which records also have
    flat_records: Callable[[], Records] | None = None  # the records without those fields
    splits: Sequence[str] = TEST_SPLITS  # to read, in order of preference, if a column names each row's
    keeps_alive: object = None  # such as the temporary folder that the records are read from

    def own_records(self) -> Records:
        """The records as the user has them, to write back."""
        return (self.flat_records or self.records)()

    def mapped(self, change: Callable[[Record], Record]) -> Self:
        def records() -> Records:
            return ((number, change(row) if isinstance(row, dict) else row) for number, row in self.records())

        return replace(self, records=records)

    def sample(self) -> list[Record]:
        return [record for _, record in islice(self.records(), SAMPLE) if isinstance(record, dict)]

    def sampled(self, most: int, seed: int) -> Self:
        """A random sample of its records, which are read once and then held in memory."""
        draw = random.Random(seed)
        kept = []
        count = 0
        for count, numbered in enumerate(self.records(), 1):
            if count <= most:
                kept.append(numbered)
            elif (place := draw.randrange(count)) < most:
                kept[place] = numbered
        if count <= most:
            return replace(self, records=lambda: iter(kept))
        log.info(f"{self.name}: reading a random sample of {most:,} of {count:,} rows.")
        kept.sort(key=lambda numbered: numbered[0])
        return replace(self, records=lambda: iter(kept))

    def every_column(self) -> list[str]:
        return keys_of(self.own_records()) if self.ragged else list(self.columns)

    def where(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"


class Uncomputed(str):
    """A spreadsheet's formula that has no stored value."""


def choose_split(name: str, present: Sequence[str], preferred: Sequence[str], fix: str) -> str:
    usable = [split for wanted in preferred for split in present if split.lower() == wanted]
    if not usable:
        raise InputError(f"{name} has the splits {listed(present)}. {fix}")
    log.info(f"{name}: using the split {usable[0]}.")
    return usable[0]


def is_missing(value: object) -> bool:
    """Whether a cell is blank. "None", "NA" and "nan" are not: they are words that someone typed."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def without_surrogates(text: str) -> str:
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def keys_of(records: Records) -> list[str]:
    return list({key: None for _, record in records if isinstance(record, dict) for key in record})


def from_records(name: str, records: Callable[[], Records], unit: str) -> Table:
    """A table whose records name their own columns."""
    return Table(name, keys_of(islice(records(), SAMPLE)), records, unit, ragged=True)


def unique_names(header: Iterable[object]) -> list[str]:
    """Column names with none empty or repeated, so that no column hides another."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = ("" if cell is None else str(cell).strip()) or f"column {position}"
        while name in names:
            name = f"{name} (column {position})"
        names[name] = None
    return list(names)
