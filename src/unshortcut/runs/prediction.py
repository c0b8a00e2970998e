"""Predictions for a table, streamed: one row out for every row in."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from unshortcut import console
from unshortcut.data import limits, output
from unshortcut.data.cells import TextColumn
from unshortcut.data.columns import Columns
from unshortcut.data.rows import Skipped, warn_skipped
from unshortcut.data.table import Malformed, Record, Table

if TYPE_CHECKING:  # bad input is refused before torch is imported
    from unshortcut.runs.predictor import Predictor

_CHUNK = 4096  # rows sorted by length together; more would hardly save padding


def predictions(table: Table, columns: Columns, predictor: "Predictor") -> Iterator[Record]:
    """Each input record, with `prediction` and `probabilities`. Both are None for a malformed row."""
    from unshortcut.encoder.tokens import report_truncation

    readers = [TextColumn(table, column) for column in columns.texts]
    classes, records = predictor.classifier.classes, table.records()
    malformed: list[Skipped] = []
    total = truncated = 0
    with console.progress("Predicting", None) as advance:
        while chunk := list(islice(records, _CHUNK)):
            texts = [[reader.read(row, number) for number, row in chunk if isinstance(row, dict)] for reader in readers]
            answers: Iterator[list[float]] = iter([])
            if texts[0]:
                tokens = predictor.tokenize(texts[0], texts[1] if columns.pair else None)
                answers = iter(predictor.probabilities(tokens).tolist())
                truncated += tokens[0].truncated
            for number, row in chunk:
                if isinstance(row, Malformed):
                    malformed.append(Skipped(number, row.reason))
                    yield dict.fromkeys(map(_kept_name, table.columns)) | {"prediction": None, "probabilities": None}
                    continue
                probabilities = dict(zip(classes, next(answers), strict=True))
                best = max(probabilities, key=probabilities.__getitem__)
                kept = {_kept_name(column): value for column, value in row.items()}
                yield kept | {"prediction": best, "probabilities": probabilities}
            total += len(chunk)
            advance(len(chunk))
    warn_skipped(table, tuple(malformed), "without a prediction")
    report_truncation(table.name, truncated, total, predictor.classifier.tokenizer.model_max_length)


def check_readable(table: Table, columns: Columns) -> None:
    """Read the table through, so that a fault stops the job before its first output and not after hours."""
    total, malformed, first, warned = 0, 0, "", False
    for number, row in table.records():
        total += 1
        if isinstance(row, Malformed):
            malformed += 1
            first = first or f"{table.unit} {number}: {row.reason}"
        elif not warned and any(column not in row for column in columns.texts):
            warned = True
            console.warn(f"{table.where(number)}: a text field is absent; reading such as empty.")
    limits.check_malformed(table.name, malformed, total, first)


def write(path: Path, table: Table, rows: Iterator[Record], classes: list[str]) -> None:
    """JSON keeps the probabilities in one object; other formats give each class a column."""
    if output.format_of(path) not in ("json", "jsonl"):
        rows = map(_flat, rows)
    kept = {column: _kept_name(column) for column in table.every_column()}
    added = {"prediction": None} | {f"probability_{name}": "float64" for name in classes}
    output.write_annotated(path, table, rows, kept, added)


def _flat(row: Record) -> Record:
    return row | {f"probability_{name}": share for name, share in (row["probabilities"] or {}).items()}


def _kept_name(column: str) -> str:
    """An input column with one of our names (an earlier prediction, say) is kept under a prefix."""
    bare = column
    while bare.startswith("input_"):
        bare = bare.removeprefix("input_")
    return f"input_{column}" if bare in ("prediction", "probabilities") or bare.startswith("probability_") else column
