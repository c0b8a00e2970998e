"""The time to make an epoch's rows, as the table grows. MNLI's rows are repeated where it has too few."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.common import mnli
from unshortcut.cues.kinds import TermList
from unshortcut.data import Examples
from unshortcut.edits.registry import with_counter_pairs
from unshortcut.edits.terms import SwapTerms

SIZES = (25_000, 100_000, 400_000)


def run(options: Any) -> list[list[list[str]]]:
    rows = mnli(options.mnli)
    edits: dict[str, Callable[[Examples], object]] = {
        "counter pairs": lambda own: with_counter_pairs(own, 0, 1),
        "swap and insert": lambda own: SwapTerms(TermList("list:identity"), own, None)(own),
    }
    table, order = [["edit", "rows", "CPU seconds", "ms a row"]], np.random.default_rng(0).permutation(len(rows))
    for name, edit in edits.items():
        for size in (round(size * options.scale) for size in SIZES):
            chosen, started = rows.take(np.resize(order, size)), time.process_time()
            edit(chosen)
            seconds = time.process_time() - started
            table.append([name, f"{size:,}", f"{seconds:.1f}", f"{1000 * seconds / size:.2f}"])
    return [table]
