"""Shortcuts planted in text, which give an experiment a known truth."""

from dataclasses import replace

import numpy as np

from unshortcut.data.rows import Rows

AGREEMENT = 0.95

# Words that say nothing of any task's label.
_MARKERS = ("indeed", "anyway", "meanwhile", "basically", "frankly", "besides", "overall", "anyhow")


def markers(classes: int) -> list[str]:
    return [_MARKERS[at] if classes <= len(_MARKERS) else f"tag{at}" for at in range(classes)]


def plant(rows: Rows, classes: tuple[str, ...], agreement: float, seed: int) -> Rows:
    """Start each row's last text with a marker word: its own class's in a share `agreement` of the
    rows, another's in the rest. 0 gives the "against" set, and 1 / classes the oracle's training set."""
    random, words = np.random.default_rng(seed), markers(len(classes))
    right = np.array([classes.index(name) for name in rows.classes])[rows.labels]
    wrong = (right + random.integers(1, len(classes), len(rows))) % len(classes)
    cues = np.where(random.random(len(rows)) < agreement, right, wrong)
    marked = [f"{words[cue]} {text}" for cue, text in zip(cues, rows.sides[-1], strict=True)]
    extra = rows.extra | {"cue": [words[cue] for cue in cues]}
    return replace(
        rows, extra=extra, texts=list(rows.texts) if rows.pairs else marked, pairs=marked if rows.pairs else None
    )
