"""Probabilities from a bias model of the user's own."""

from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from unshortcut.bias.source import Bias, Source
from unshortcut.data import labels
from unshortcut.data.rows import Rows
from unshortcut.data.sources import open_table
from unshortcut.data.table import Malformed, Record
from unshortcut.errors import InputError, listed
from unshortcut.settings import Reading, Training
from unshortcut.training.job import Job


class Given(Source):
    """Takes an array [rows of the table, classes in sorted order], or else reads --bias-probabilities."""

    needs = "--bias-probabilities"

    def __init__(self, probabilities: Any = None) -> None:
        self.probabilities = None if probabilities is None else np.asarray(probabilities, np.float64)

    def __call__(self, job: Job) -> Bias:
        b = self._for_rows(job.rows, job.settings)
        return Bias(job.hardware.put(np.log(np.maximum(b, 1e-30)).astype(np.float32)))

    def check(self, rows: Rows, settings: Training) -> None:
        self._for_rows(rows, settings)

    def fingerprints(self, settings: Training) -> dict[str, str]:
        content = repr(_records(settings)).encode() if self.probabilities is None else self.probabilities.tobytes()
        return {"bias": xxhash.xxh3_128_hexdigest(content)}

    def _for_rows(self, rows: Rows, settings: Training) -> NDArray[np.float64]:
        name, b = settings.bias_probabilities or "The array of bias probabilities", self.probabilities
        if b is None:
            b = np.array([_by_name(record, rows.classes) for record in _records(settings)])
        if b.shape != (rows.records, len(rows.classes)):
            raise InputError(
                f"{name} has the shape {b.shape}. Give a row for each of the {rows.records:,} rows of {rows.name}, "
                f"and a column for each of {listed(rows.classes)}."
            )
        b = b[rows.positions]
        if (bad := np.flatnonzero(~((b >= 0).all(1) & (np.abs(b.sum(1) - 1) < 0.02)))).size:
            raise InputError(
                f"{name}, row {rows.positions[bad[0]] + 1}: needs probabilities that sum to 1, "
                f"in columns named {listed(rows.classes)}."
            )
        return b


def _records(settings: Training) -> list[Record | Malformed]:
    if settings.bias_probabilities is None:
        raise InputError(f"--method {settings.method} needs --bias-probabilities FILE.")
    return [record for _, record in open_table(settings.bias_probabilities, Reading(label="probability")).records()]


def _by_name(record: Record | Malformed, classes: tuple[str, ...]) -> list[float]:
    """Columns are the class names, or are what `predict` writes."""
    try:
        cells = (record.get("probabilities") or record).items()  # type: ignore[union-attr]
        found = {labels.key(column.removeprefix("probability_")): value for column, value in cells}
        return [float(found[labels.key(name)]) for name in classes]
    except (AttributeError, KeyError, TypeError, ValueError):
        return [np.nan] * len(classes)
