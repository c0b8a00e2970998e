"""Labelled rows: what is trained on and scored."""

import json
import sys
import tempfile
from array import array
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from unshortcut import console, files
from unshortcut.data import labels, limits, names
from unshortcut.data.cells import TextColumn
from unshortcut.data.columns import Columns, choose
from unshortcut.data.table import Malformed, Table
from unshortcut.errors import InputError, listed, shown
from unshortcut.settings import Reading

Indices = NDArray[np.int64]


class Skipped(NamedTuple):
    line: int
    reason: str


@dataclass(frozen=True)
class Rows:
    name: str
    columns: Columns
    texts: list[str]
    pairs: list[str] | None
    labels: Indices  # positions in `classes`; -1 throughout an unlabelled table
    classes: tuple[str, ...]
    lines: Indices
    positions: Indices  # among all of the table's records, skipped ones too
    records: int
    unit: str = "line"
    extra: dict[str, list[str]] = field(default_factory=dict)  # other columns that were asked for
    skipped: tuple[Skipped, ...] = ()
    others: tuple[str, ...] = ()  # the names of all columns but the texts and the label
    source: str = "TABLE"  # as a command would name the table; this placeholder, if it is in memory

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def sides(self) -> list[list[str]]:
        """The texts, then the second texts if there are any."""
        return [self.texts] if self.pairs is None else [self.texts, self.pairs]

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """For what follows from these rows alone, such as tokens: a study's runs share one table."""
        return {}

    def take(self, indices: Indices) -> Self:
        def pick(values: list[str] | None) -> Any:
            return None if values is None else [values[at] for at in indices.tolist()]

        return replace(
            self,
            texts=pick(self.texts),
            pairs=pick(self.pairs),
            extra={column: pick(values) for column, values in self.extra.items()},
            labels=self.labels[indices],
            lines=self.lines[indices],
            positions=self.positions[indices],
        )

    def column(self, name: str) -> list[str]:
        return (self.extra | dict(zip(self.columns.texts, self.sides, strict=True)))[name]

    def find_extra(self, name: str) -> list[str] | None:
        found = (values for column, values in self.extra.items() if names.key(column) == names.key(name))
        return self.extra.get(name) or next(found, None)

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.labels[self.labels >= 0], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def fingerprint(self) -> str:
        """Changes with any cell that was read, or their order, but not with the file's name or format."""
        digest = xxhash.xxh3_128(self.labels.astype("<i8").tobytes())
        for texts in (self.classes, *self.sides, *self.extra.values()):
            for text in texts:
                digest.update(text.encode() + b"\xff")  # no UTF-8 text has this byte
        return digest.hexdigest()

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "rows": len(self),
            "columns": vars(self.columns),
            "labels": self.counts(),
            "skipped": [skipped._asdict() for skipped in self.skipped],
        }

    @contextmanager
    def parked(self) -> Iterator[None]:
        """Keep the texts on disk for a while: once tokenised, they need no memory."""
        columns = [self.texts, self.pairs or []]
        sizes = [len(texts) for texts in columns]
        with tempfile.TemporaryFile("w+", encoding="ascii") as file:
            with files.writing(Path(tempfile.gettempdir())):
                file.writelines(json.dumps(text) + "\n" for texts in columns for text in texts)
                file.seek(0)
            for texts in columns:
                texts.clear()
            yield
            for texts, size in zip(columns, sizes, strict=True):
                texts.extend(map(json.loads, islice(file, size)))

    def require_labels(self) -> Self:
        if self.columns.label is None:
            raise InputError(f"{self.name}: no label column was found. Name it with --label.")
        if not self.classes:
            raise InputError(
                f"{self.name} is unlabelled: every {shown(self.columns.label)} is empty or -1. "
                "Give a labelled table, or use `predict` on this one."
            )
        return self


def read_rows(table: Table, reading: Reading, like: Columns | None = None, keep: Collection[str] | None = ()) -> Rows:
    """`keep` names other columns to read, where the table has them; None reads them all."""
    columns = choose(table, reading, like)
    rows, spellings = _collect(table, columns, keep)
    classes = labels.resolve(
        table.name,
        dict(zip(spellings, np.bincount(rows.labels).tolist(), strict=True)),
        keep_minus_one=reading.keep_minus_one,
        names=table.class_names.get(columns.label or ""),
        nli=names.key(columns.pair) == "hypothesis",
    )
    if columns.label in classes and names.key(columns.label) not in names.KNOWN:
        raise InputError(
            f"{table.name} seems to have no header: {shown(columns.label)} is both a column's name and "
            "one of its labels. Add a first line that names the columns, such as: text,label"
        )
    ordered = labels.in_order(set(classes.values()))
    position = {name: at for at, name in enumerate(ordered)}
    numbers = np.array([position[classes[label]] if label in classes else -1 for label in spellings])
    found, rows = rows.labels, replace(rows, labels=numbers[rows.labels], classes=ordered)
    if ordered and (unlabelled := np.flatnonzero(rows.labels < 0)).size:
        reasons = [f"no label ({shown(label)})" if label else "no label" for label in spellings]
        more = [Skipped(int(rows.lines[at]), reasons[found[at]]) for at in unlabelled]
        rows = replace(rows.take(np.flatnonzero(rows.labels >= 0)), skipped=tuple(sorted([*rows.skipped, *more])))
    console.notice(f"{table.name}: {len(rows):,} rows; {columns}.")
    warn_skipped(table, rows.skipped, "skipped")
    return rows


def warn_skipped(table: Table, skipped: tuple[Skipped, ...], outcome: str) -> None:
    for reason, count in Counter(row.reason for row in skipped).most_common(5):
        lines = listed(row.line for row in skipped if row.reason == reason)
        plural = "s" if count > 1 else ""
        console.warn(f"{table.name}: {count:,} row{plural} {outcome}, {reason}: {table.unit}{plural} {lines}.")
    if len({row.reason for row in skipped}) > 5:
        console.warn(f"{table.name}: {len(skipped):,} rows {outcome} in all; `inspect --json` lists them.")


def _collect(table: Table, columns: Columns, keep: Collection[str] | None) -> tuple[Rows, list[str]]:
    """One pass over the records. The rows' labels are positions in the spellings that come with them."""
    first = TextColumn(table, columns.text)
    second = None if columns.pair is None else TextColumn(table, columns.pair)
    label_column, pair = columns.label or "", ""
    texts: list[str] = []
    pairs: list[str] = []
    unused = tuple(column for column in table.columns if column not in (*columns.texts, columns.label))
    wanted = set(map(names.key, unused if keep is None else keep))
    extra: dict[str, list[str]] = {column: [] for column in unused if names.key(column) in wanted}
    if columns.group:
        extra[columns.group] = []
    lines, positions, found = array("q"), array("q"), array("q")
    spellings: dict[str, int] = {}
    typed: dict[str, int] = {}  # saves working out the spelling of every cell
    malformed, empty = [], []
    position = -1
    for position, (number, record) in enumerate(table.records()):
        if isinstance(record, Malformed):
            malformed.append(Skipped(number, record.reason))
            continue
        text, value = first.read(record, number), record.get(label_column)
        if second:
            pair = second.read(record, number)
        if not (text and pair and second) and (absent := [c for c in columns.texts if c not in record]):
            malformed.append(Skipped(number, f"no field {shown(absent[0])}"))
            continue
        if not text.strip() and not pair.strip():
            if any(labels.spelling(cell) for cell in record.values()):
                empty.append(Skipped(number, "no text"))
            continue
        if type(value) is not str or (at := typed.get(value)) is None:
            at = spellings.setdefault(_one_label(table, number, value), len(spellings))
            if isinstance(value, str):
                typed[value] = at
            if len(spellings) > limits.CLASSES:
                raise InputError(
                    f"{table.where(number)}: {shown(label_column)} has more than the limit of {limits.CLASSES:,} "
                    "classes, so it holds ids, scores or free text. Name the class column with --label."
                )
        found.append(at)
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
    skipped = tuple(sorted(malformed + empty))
    if not texts:
        why = f" ({table.unit} {skipped[0].line}: {skipped[0].reason})" if skipped else ""
        raise InputError(f"{table.name} has no usable rows{why}. Check the table and its columns.")
    rows = Rows(
        table.name,
        columns,
        texts,
        pairs if second else None,
        labels=np.array(found),
        classes=(),
        lines=np.array(lines),
        positions=np.array(positions),
        records=position + 1,
        unit=table.unit,
        extra=extra,
        skipped=skipped,
        others=unused,
    )
    return rows, list(spellings)


def _one_label(table: Table, number: int, value: Any) -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict) or (isinstance(value, list | tuple) and len(value) > 1):
        raise InputError(
            f"{table.where(number)}: the label {shown(value)} has several values, and multi-label targets "
            "are not supported. Keep one class per row, or train a yes/no model for each label."
        )
    return labels.spelling(value)
