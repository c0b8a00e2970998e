"""Whether a shallow model is still shallow: how strongly to use it, and on how many rows. This is not in the paper."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import sparse

from unshortcut.arrays import Floats, Indices
from unshortcut.cues import linear
from unshortcut.data import Examples, splits
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.survey import Survey

_AUDITED_ROWS = 10_000
_HALVINGS = 4
_FEWEST_ROWS = 32
_FEW_CUES = 20
_LEAST_STRENGTH = 0.2
_LEAST_EXPLAINED = 0.2  # of the labels' entropy; a model that knows less holds no strong shortcut
_BEYOND_SURFACE = 0.02  # of accuracy; less may be sampling error
_OVERCONFIDENCE = 0.05  # mean confidence less accuracy


def surface_accuracy(train: Examples) -> float:
    """Of a linear model on all that the audit sees (words, overlap, length and style), out of fold."""
    audit = Audit(train, _AUDITED_ROWS)
    matrix = sparse.hstack([view.matrix for view in audit.views.values()], format="csr")
    logs = linear.out_of_fold(matrix, audit.examples, splits.folds(audit.examples, linear.FOLDS))
    return float((logs.argmax(1) == audit.examples.labels).mean())


def strength(train: Examples, logits: Floats, labels: Indices) -> float:
    """How much of what the shallow model knows is a few cues. `logits` are its own, for rows that it has not seen.

    What a few words or styles explain is likely a shortcut. What is spread over many is likely the task, and to
    remove that only costs accuracy.
    """
    survey = Survey(Audit(train, _AUDITED_ROWS))
    strong = [shortcut for shortcut in survey.audit.shortcuts if shortcut.is_strong and not shortcut.cue.compares_texts]
    by_cues = survey.explained_by_presence([shortcut.rows for shortcut in strong[:_FEW_CUES]])
    by_model = linear.explained(logits, labels)
    return float(np.clip(by_cues / max(by_model, _LEAST_EXPLAINED), _LEAST_STRENGTH**0.5, 1) ** 2)


def knows_task(accuracy: float, surface: float) -> bool:
    return accuracy > surface + _BEYOND_SURFACE


def largest_shallow_size(most: int, surface: float, scores_at: Callable[[int], Mapping[str, float]]) -> int:
    """Double the rows, up to `most`, until the model learns the task or becomes overconfident. Return the size before.

    `scores_at` trains on that many rows, and gives `Bias.scores` on others.
    """
    best, *larger = [most >> step for step in range(_HALVINGS, 0, -1) if most >> step >= _FEWEST_ROWS] + [most]
    for size in larger:
        scores = scores_at(size)
        if knows_task(scores["accuracy"], surface) or scores["mean_confidence"] > scores["accuracy"] + _OVERCONFIDENCE:
            break
        best = size
    return best
