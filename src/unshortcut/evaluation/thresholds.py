"""What a model would score with other thresholds, and nothing else changed."""

from dataclasses import replace

import numpy as np

from unshortcut.arrays import Floats
from unshortcut.evaluation.metrics import Metric, measure
from unshortcut.tasks import Predictions

_MOST_CLASSES = 10


def score_with_best_threshold(predictions: Predictions, metric: Metric) -> float | None:
    """Each half of the rows is scored with the class intercepts that are best on the other half."""
    size, classes = predictions.probabilities.shape
    if not predictions.has_scores or classes > _MOST_CLASSES or len(np.unique(predictions.gold)) < 2:
        return None
    logs = np.log(np.maximum(predictions.probabilities, 1e-300))
    in_first = np.random.default_rng(0).permutation(size) < size // 2

    def shifted(intercepts: Floats) -> Predictions:
        moved = logs + intercepts
        return replace(predictions, probabilities=np.exp(moved - moved.max(1, keepdims=True)), decisions=None)

    def best(weights: Floats) -> Floats:
        intercepts = np.zeros(classes)
        for label in range(1) if classes == 2 else [*range(classes)] * 2:
            needed = np.delete(logs + intercepts, label, 1).max(1) - logs[:, label]  # for each row to get this class
            tried = np.tile(intercepts, (42, 1))
            tried[1:, label] = np.quantile(needed, np.linspace(0, 1, 41))
            intercepts = tried[np.argmax([metric(shifted(shift), weights)[0] for shift in tried])]
        return intercepts

    first, second = (best(half[None].astype(float)) for half in (in_first, ~in_first))
    return measure(metric, shifted(np.where(in_first[:, None], second, first)))
