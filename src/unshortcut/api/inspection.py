"""`inspect`: what was read from a table."""

from typing import Any

from unshortcut import console
from unshortcut.api.options import PathLike, resolve
from unshortcut.data import checks
from unshortcut.data.rows import Rows, read_rows
from unshortcut.data.sources import TEST_SPLITS, TRAIN_SPLITS, Source, open_table
from unshortcut.settings import Reading


def inspect(table: Source, *, config: PathLike | None = None, **settings: Any) -> dict[str, Any]:
    """Read a table as `train` would, and load no model.

    Returns `rows`, `columns`, `labels` ({name: count}) and `skipped` ([{"line", "reason"}]).
    """
    return read(table, config, settings).summary()


def read(table: Source, config: PathLike | None, settings: dict[str, Any]) -> Rows:
    reading = resolve(Reading, config, settings)
    with console.reporting(quiet=reading.quiet):
        rows = read_rows(open_table(table, reading, splits=TRAIN_SPLITS + TEST_SPLITS), reading)
        checks.warn_of_swallowed_rows(rows)
        if not rows.classes:
            console.warn(f"{rows.name} is unlabelled, so only `predict` can use it. If it has labels, give --label.")
        return rows
