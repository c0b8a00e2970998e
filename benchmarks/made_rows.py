"""The time to make an epoch's rows, as the table grows. MNLI's rows are repeated where it has too few."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.common import mnli
from unshortcut.cues.pairs.make import RECIPES, find_match_class, make_counter_pairs
from unshortcut.cues.treatment import Treatment
from unshortcut.data import Examples
from unshortcut.methods.auto.steps import with_terms_swapped
from unshortcut.methods.auto.wishes import Wishes

SIZES = (25_000, 100_000, 400_000)


def run(options: Any) -> list[list[list[str]]]:
    rows = mnli(options.mnli)
    match, wishes = find_match_class(rows), Wishes(epochs=1).with_cues(["list:identity"], [], rows)
    edits: dict[str, Callable[[Examples], object]] = {
        "counter pairs": lambda own: make_counter_pairs(own, match, list(RECIPES), 0),
        "swap and insert": lambda own: with_terms_swapped(Treatment(own), wishes.avoid, wishes),
    }
    table, order = [["edit", "rows", "CPU seconds", "ms a row"]], np.random.default_rng(0).permutation(len(rows))
    for name, edit in edits.items():
        for size in (round(size * options.scale) for size in SIZES):
            chosen, started = rows.take(np.resize(order, size)), time.process_time()
            edit(chosen)
            seconds = time.process_time() - started
            table.append([name, f"{size:,}", f"{seconds:.1f}", f"{1000 * seconds / size:.2f}"])
    return [table]
