"""`inspect`: what is read from a table."""

from collections.abc import Mapping
from typing import Unpack

from unshortcut import keywords, log
from unshortcut.commands.arguments import PathLike, read_settings
from unshortcut.data import ParsedTable, TableLike, checks, open_table, read_examples
from unshortcut.data.table import SPLIT_NAMES
from unshortcut.report.results import Inspection
from unshortcut.settings import ReadSettings


def inspect(table: TableLike, *, config: PathLike | None = None, **settings: Unpack[keywords.Read]) -> Inspection:
    """Show what is read from a table. Loads no model.

    Args:
        table: A CSV, JSON, Parquet, xlsx or text file, a folder or zip of them, or a Hub id. In Python, also a
            DataFrame or a Dataset.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        `rows`, `columns`, `labels` ({name: count}) and `skipped` (each row's `line` and `reason`).
    """
    return Inspection(parse_table(table, config, settings).summary())


def parse_table(table: TableLike, config: PathLike | None, given: Mapping[str, object]) -> ParsedTable:
    settings = read_settings(ReadSettings, config, given)
    with log.reporting(quiet=settings.quiet):
        parsed = read_examples(open_table(table, settings, splits=SPLIT_NAMES), settings)
        examples = parsed.examples
        log.warning(*checks.stray_quote_warnings(examples))
        if not examples.classes:
            log.warning(f"{examples.name} is unlabelled, so only `predict` can use it. If it has labels, give `label`.")
        return parsed
