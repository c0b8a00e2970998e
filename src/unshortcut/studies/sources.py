"""Hold out each source of a table in turn, to see what a method is worth on a source that it has not met."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unshortcut import log
from unshortcut.data import ParsedTable
from unshortcut.discovery.sources import MOST_SOURCES, rows_by_source, source_column
from unshortcut.errors import InputError, listed, quoted
from unshortcut.methods.settings import RunSettings
from unshortcut.records import NEW_SOURCE
from unshortcut.runs.inputs import assemble
from unshortcut.studies.runner import Benchmark


def without_each_source(table: ParsedTable, source: str, settings: RunSettings) -> Iterator[tuple[str, Benchmark]]:
    """Dev is held out of the other sources' rows."""
    examples, column = table.examples, source_column(table.examples, source)
    largest = list(rows_by_source(examples, column).items())[:MOST_SOURCES]
    count = len(set(examples.extra[column]))
    if count > len(largest):
        log.warning(f"Of {count:,} sources, the {len(largest)} largest are held out in turn. The others always train.")
    for number, (name, rows) in enumerate(largest, 1):
        others = examples.take(np.setdiff1d(np.arange(len(examples)), rows))
        missing = [label for label, size in others.class_counts().items() if not size]
        if missing:
            fix = "No model could learn that without it. Choose another `source`, or leave those rows out."
            raise InputError(f"{examples.name}: only the source {quoted(name)} has rows of {listed(missing)}. {fix}")
        held = ParsedTable(replace(examples.take(rows), name=f"{examples.name}, source {number}"))
        inputs = assemble(table._replace(examples=others), {NEW_SOURCE: held}, settings)
        yield f"source {number}" if settings.redact else name, Benchmark("sources", inputs, settings)
