"""Whether a shallow model is still shallow, and on how many rows to train it. This is not in the paper."""

from collections.abc import Callable, Mapping

from scipy import sparse

from unshortcut.cues import linear
from unshortcut.data import Examples, splits
from unshortcut.discovery.audit import Audit

AUDITED_ROWS = 10_000
_HALVINGS = 4
_FEWEST_ROWS = 32
_BEYOND_SURFACE = 0.02  # of accuracy; less may be sampling error
_OVERCONFIDENCE = 0.05  # mean confidence less accuracy


def surface_accuracy(train: Examples) -> float:
    """Of a linear model on all that the audit sees (words, overlap, length and style), out of fold."""
    audit = Audit(train, AUDITED_ROWS)
    matrix = sparse.hstack([view.matrix for view in audit.views.values()], format="csr")
    logs = linear.out_of_fold(matrix, audit.examples, splits.folds(audit.examples, linear.FOLDS))
    return float((logs.argmax(1) == audit.examples.labels).mean())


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
