"""Shortcuts planted in text, which give an experiment a known truth."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unshortcut.data.rows import Rows


def plant(rows: Rows, markers: Sequence[str], agreement: float, seed: int) -> Rows:
    """Start each row's last text with a marker word: its own class's in a share `agreement` of the
    rows, another's in the rest. 0 gives the "against" set, and 1 / classes the oracle's training set."""
    random = np.random.default_rng(seed)
    wrong = (rows.labels + random.integers(1, len(markers), len(rows))) % len(markers)
    cues = np.where(random.random(len(rows)) < agreement, rows.labels, wrong)
    marked = [f"{markers[cue]} {text}" for cue, text in zip(cues, rows.pairs or rows.texts, strict=True)]
    return replace(rows, pairs=marked) if rows.pairs else replace(rows, texts=marked)


def as_records(rows: Rows) -> list[dict[str, str]]:
    records = [
        {"text": text, "label": rows.classes[label]}
        for text, label in zip(rows.texts, rows.labels, strict=True)
    ]
    for record, pair in zip(records, rows.pairs or [], strict=False):
        record["pair"] = pair
    return records
