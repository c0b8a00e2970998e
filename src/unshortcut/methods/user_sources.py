"""The bias sources that a user specifies. Their options replace any other source."""

import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray

from unshortcut.config import TableConfig
from unshortcut.cues.kinds import parse_cues
from unshortcut.cues.linear import cue_logits
from unshortcut.data import Examples, Malformed, Record, labels, open_table
from unshortcut.errors import InputError, listed
from unshortcut.methods.bias import Bias, Source
from unshortcut.methods.job import Job
from unshortcut.methods.settings import RunSettings
from unshortcut.tasks import task_of


class Known(Source):
    """A linear model that sees only the cues that the user names, out of fold."""

    needs = "`avoid`; on a task, its known bias"
    uses = ("avoid",)
    always_calibrated = True
    needs_classes = False

    def __call__(self, job: Job) -> Bias:
        train = job.rows
        engine = job.engine
        settings = job.settings
        cues = parse_cues(settings.avoid, train)
        task = task_of(train)
        offsets = task.offsets(train, lambda question: cue_logits(question, cues))
        logits = task.with_priors(offsets, train)
        return Bias(engine.hardware.to_device(logits.astype(np.float32)), notes={"avoid": list(settings.avoid)})

    def check(self, train: Examples, settings: RunSettings) -> None:
        if not settings.avoid:
            raise InputError("This method needs `avoid` to name the shortcut. `audit` finds a table's shortcuts.")
        parse_cues(settings.avoid, train)


class Given(Source):
    """The probabilities of the user's own bias model: an array [table rows, classes in sorted order], or a file."""

    needs = "`bias_probabilities`"
    uses = ("bias_probabilities",)
    suits_any_table = False

    def __init__(self, probabilities: ArrayLike | None = None) -> None:
        self.probabilities = None if probabilities is None else np.asarray(probabilities, np.float64)

    def __call__(self, job: Job) -> Bias:
        train = job.rows
        engine = job.engine
        settings = job.settings
        logits = np.log(np.maximum(self._read(train, settings), 1e-30))
        return Bias(engine.hardware.to_device(logits.astype(np.float32)))

    def check(self, train: Examples, settings: RunSettings) -> None:
        self._read(train, settings)

    def fingerprints(self, settings: RunSettings) -> dict[str, str]:
        if self.probabilities is None:
            content = repr(_records(settings)).encode()
        else:
            content = self.probabilities.tobytes()
        return {"bias": xxhash.xxh3_128_hexdigest(content)}

    def _read(self, train: Examples, settings: RunSettings) -> NDArray[np.float64]:
        name = settings.bias_probabilities or "The array of bias probabilities"
        b = self.probabilities
        if b is None:
            b = np.array([_by_name(record, train.classes) for record in _records(settings)])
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


def _records(settings: RunSettings) -> list[Record | Malformed]:
    if settings.bias_probabilities is None:
        raise InputError("This method needs `bias_probabilities` to name a file.")
    return [record for _, record in open_table(settings.bias_probabilities, TableConfig(label="probability")).records()]


def _by_name(record: Record | Malformed, classes: tuple[str, ...]) -> list[float]:
    """Columns are the class names, or are what `predict` writes."""
    try:
        cells = (record.get("probabilities") or record).items()  # type: ignore[union-attr]
        found = {labels.key(column.removeprefix("probability_")): value for column, value in cells}
        return [float(found[labels.key(name)]) for name in classes]
    except (AttributeError, KeyError, TypeError, ValueError):
        return [np.nan] * len(classes)
