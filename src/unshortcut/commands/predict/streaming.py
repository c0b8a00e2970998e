"""Predictions for a table, streamed: one row out for every row in."""

from collections.abc import Iterator
from itertools import compress, islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unshortcut import extras, log
from unshortcut.data import Columns, Examples, Malformed, Record, Table, labels, limits, writing
from unshortcut.data.reading import Skipped, TextColumn, warn_skipped
from unshortcut.evaluation.predictions import Predictor
from unshortcut.report.results import Tabular

if TYPE_CHECKING:
    from pandas import DataFrame

    from unshortcut.models.windows import Windowed

_ADDED = ("prediction", "prediction_value", "probabilities")
_WINDOW_COLUMNS = {"window_start": "int64", "window_end": "int64", "window_truncated": "bool"}
_CHUNK = 4096  # rows sorted by length together; more would hardly save padding


class PredictedRows(Tabular, list[Record]):
    def _rows(self) -> list[Record]:
        hidden = ("prediction_value", "probabilities")
        return [{name: value for name, value in _flat(row).items() if name not in hidden} for row in self]

    def to_pandas(self) -> "DataFrame":
        """A DataFrame with a column for each class's probability. Its `prediction` is a number if the classes are."""
        frame = extras.require("pandas", "to_pandas").DataFrame(map(_flat, self))
        if self:
            frame["prediction"] = frame.pop("prediction_value")
        return frame.drop(columns="probabilities", errors="ignore")


def predict_rows(
    table: Table, columns: Columns, predictor: Predictor, windows: "Windowed | None" = None
) -> Iterator[Record]:
    """Each input record, with its prediction and probabilities, which are None for a malformed row.

    With the `windows` that the predictor reads through, also where the deciding one lies.
    """
    readers = [TextColumn(table, name) for name in columns.texts]
    records = table.records()
    classes = predictor.classes
    malformed = []
    total = 0
    truncated = 0
    typed = labels.typed_values(classes)
    task = predictor.task

    def answered(examples: Examples) -> Iterator[Record]:
        probabilities = predictor.predict_proba(examples)
        decisions = predictor.decide(examples, probabilities)
        for row, (shares, flags) in enumerate(zip(probabilities.tolist(), decisions.tolist(), strict=True)):
            given = list(compress(classes, flags))
            values = (
                task.answer(given),
                task.answer([typed[name] for name in given]),
                dict(zip(classes, shares, strict=True)),
            )
            answer = dict(zip(_ADDED, values, strict=True))
            if windows:
                scored = windows.scored(examples)
                answer |= dict(
                    zip(_WINDOW_COLUMNS, (*scored.spans[row].tolist(), bool(scored.is_cut[row])), strict=True)
                )
            yield answer

    with log.progress("Predicting", None) as advance:
        while chunk := list(islice(records, _CHUNK)):
            rows = [(row, number) for number, row in chunk if isinstance(row, dict)]
            texts, *pairs = (list(starmap(reader.read, rows)) for reader in readers)
            answers: Iterator[Record] = iter([])
            if texts:
                none = np.full(len(texts), -1)
                examples = Examples(table.name, columns, texts, pairs[0] if pairs else None, none, (), none, none)
                with log.reporting(quiet=True):  # one progress bar for all the chunks
                    answers = iter(list(answered(examples)))
                truncated += predictor.truncated(examples)
            for number, row in chunk:
                if isinstance(row, Malformed):
                    malformed.append(Skipped(number, row.reason))
                    yield dict.fromkeys(
                        [*map(_kept_name, table.columns), *_ADDED, *(_WINDOW_COLUMNS if windows else ())]
                    )
                    continue
                kept = {_kept_name(column): value for column, value in row.items() if column not in table.nested}
                yield kept | next(answers)
            total += len(chunk)
            advance(len(chunk))
    warn_skipped(table, malformed, "without a prediction")
    predictor.report_truncation(table.name, truncated, total)


def check_readable(table: Table, columns: Columns) -> None:
    """Read the table through, so that a fault stops the job before its first output and not after hours."""
    total = 0
    malformed = 0
    first = ""
    warned = False
    for number, row in table.records():
        total += 1
        if isinstance(row, Malformed):
            malformed += 1
            first = first or f"{table.unit} {number}: {row.reason}"
        elif not warned and any(column not in row for column in columns.texts):
            warned = True
            log.warning(f"{table.where(number)}: a text field is absent; reading such as empty.")
    limits.check_malformed(table.name, malformed, total, first)


def write(path: Path, table: Table, rows: Iterator[Record], predictor: Predictor, *, has_windows: bool) -> None:
    """JSON keeps the probabilities in one object; other formats give each class a column, and join labels with |."""
    classes = predictor.classes
    if writing.format_of(path) not in ("json", "jsonl"):
        rows = (_flat(row) | {"prediction": _in_one_cell(row["prediction"])} for row in rows)
    kept = {column: _kept_name(column) for column in table.every_column()}
    added = {"prediction": None} | {f"probability_{name}": "float64" for name in classes}
    kind = {int: "int64", bool: "bool"}.get(type(labels.typed_values(classes)[classes[0]]))
    if kind and predictor.task.exclusive and writing.format_of(path) == "parquet":
        added["prediction_value"] = kind
    writing.write_annotated(path, table, rows, kept, added | _WINDOW_COLUMNS if has_windows else added)


def _in_one_cell(prediction: object) -> object:
    return "|".join(prediction) if isinstance(prediction, list) else prediction


def _flat(row: Record) -> Record:
    return row | {f"probability_{name}": share for name, share in (row["probabilities"] or {}).items()}


def _kept_name(column: str) -> str:
    """An input column with one of our names (an earlier prediction, say) is kept under a prefix."""
    bare = column
    while bare.startswith("input_"):
        bare = bare.removeprefix("input_")
    if bare in _ADDED or bare in _WINDOW_COLUMNS or bare.startswith("probability_"):
        return f"input_{column}"
    return column
