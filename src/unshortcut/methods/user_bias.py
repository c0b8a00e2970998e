"""Bias sources that the user specifies. Their options replace the source of any debiasing method."""

from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from unshortcut.config import TableConfig
from unshortcut.cues.cue import Cue, file_fingerprints
from unshortcut.cues.linear import cue_logits
from unshortcut.data import Examples, labels, open_table
from unshortcut.data.table import Malformed, Record
from unshortcut.errors import InputError, listed
from unshortcut.methods.bias import Bias, BiasSource
from unshortcut.methods.options import MethodOptions
from unshortcut.training import Engine


class Known(BiasSource):
    """A linear model that sees only the cues that the user names, out of fold."""

    needs = "`avoid`; on a task, its known bias"
    uses = ("avoid",)
    always_calibrated = True

    def fit(self, train: Examples, engine: Engine, options: MethodOptions) -> Bias:
        logits = cue_logits(train, [Cue.parse(spec, train) for spec in options.avoid])
        return Bias(train, engine.hardware.to_device(logits.astype(np.float32)), notes={"avoid": list(options.avoid)})

    def check(self, train: Examples, options: MethodOptions) -> None:
        if not options.avoid:
            raise InputError("This method needs `avoid` to name the shortcut. `audit` finds a table's shortcuts.")
        for spec in options.avoid:
            Cue.parse(spec, train)

    def fingerprints(self, options: MethodOptions) -> dict[str, str]:
        return file_fingerprints(options.avoid)


class Given(BiasSource):
    """The probabilities of the user's own bias model: an array [table rows, classes], or else a file."""

    needs = "`bias_probabilities`"
    uses = ("bias_probabilities",)

    def __init__(self, probabilities: Any = None) -> None:
        self.probabilities = None if probabilities is None else np.asarray(probabilities, np.float64)

    def fit(self, train: Examples, engine: Engine, options: MethodOptions) -> Bias:
        logits = np.log(np.maximum(self._read(train, options), 1e-30))
        return Bias(train, engine.hardware.to_device(logits.astype(np.float32)))

    def check(self, train: Examples, options: MethodOptions) -> None:
        self._read(train, options)

    def fingerprints(self, options: MethodOptions) -> dict[str, str]:
        content = repr(_records(options)).encode() if self.probabilities is None else self.probabilities.tobytes()
        return {"bias": xxhash.xxh3_128_hexdigest(content)}

    def _read(self, train: Examples, options: MethodOptions) -> NDArray[np.float64]:
        name, b = options.bias_probabilities or "The array of bias probabilities", self.probabilities
        if b is None:
            b = np.array([_by_name(record, train.classes) for record in _records(options)])
        if b.shape != (train.table_rows, len(train.classes)):
            raise InputError(
                f"{name} has the shape {b.shape}. Give a row for each of the {train.table_rows:,} rows of "
                f"{train.name}, and a column for each of {listed(train.classes)}."
            )
        b = b[train.origin]
        is_distribution = (b >= 0).all(1) & (np.abs(b.sum(1) - 1) < 0.02)
        if not is_distribution.all():
            raise InputError(
                f"{name}, row {train.origin[is_distribution.argmin()] + 1}: needs probabilities that sum to 1, "
                f"in columns named {listed(train.classes)}."
            )
        return b


def _records(options: MethodOptions) -> list[Record | Malformed]:
    if options.bias_probabilities is None:
        raise InputError("This method needs `bias_probabilities` to name a file.")
    return [record for _, record in open_table(options.bias_probabilities, TableConfig(label="probability")).records()]


def _by_name(record: Record | Malformed, classes: tuple[str, ...]) -> list[float]:
    """Columns are the class names, or are what `predict` writes."""
    try:
        cells = (record.get("probabilities") or record).items()  # type: ignore[union-attr]
        found = {labels.key(column.removeprefix("probability_")): value for column, value in cells}
        return [float(found[labels.key(name)]) for name in classes]
    except (AttributeError, KeyError, TypeError, ValueError):
        return [np.nan] * len(classes)
