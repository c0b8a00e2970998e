"""How much a trained model relies on a cue."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from unshortcut.data.rows import Rows
from unshortcut.data.words import pattern
from unshortcut.scoring.answers import Answers
from unshortcut.shortcuts.cues import Cue

_ROWS = 150  # of each kind, for each cue


def reliance(cue: Cue, rows: Rows, answer: Callable[[Rows], Answers]) -> dict[str, Any]:
    """Accuracy on rows with the cue, by whether it agrees with the label; and the effect of deleting a word."""
    shuffled = np.random.default_rng(0).permutation(cue.rows)
    agrees = rows.labels[shuffled] == cue.label
    sample = rows.take(np.concatenate([shuffled[agrees][:_ROWS], shuffled[~agrees][:_ROWS]]))
    before, agrees = answer(sample), sample.labels == cue.label
    found: dict[str, Any] = {
        name: {"rows": int(kind.sum()), "accuracy": float(before.correct[kind].mean()) if kind.any() else None}
        for name, kind in (("agrees", agrees), ("disagrees", ~agrees))
    }
    if cue.view.kind != "words":
        return found | {"removed": None}
    side = "texts" if cue.column == rows.columns.text else "pairs"
    edited: Any = {side: [without(cue.name, text) for text in getattr(sample, side)]}
    after = answer(replace(sample, **edited))
    # Each kind of row weighs as it does in the table, not as in the sample.
    weights = np.where(agrees, cue.precision / agrees.sum(), (1 - cue.precision) / max((~agrees).sum(), 1))
    option = before.gold[agrees][0]
    changed = before.probabilities.argmax(1) != after.probabilities.argmax(1)
    shift = after.summed[:, option] - before.summed[:, option]
    return found | {"removed": {"changed": float(weights @ changed), "probability_shift": float(weights @ shift)}}


def without(phrase: str, text: str) -> str:
    return " ".join(pattern(phrase).sub(" ", text).split())
