"""Decision thresholds: a multi-label model's, and what any model would score with nothing else changed."""

from dataclasses import replace

import numpy as np

from unshortcut.evaluation.metrics import Metric, measure
from unshortcut.evaluation.predictions import Floats, MultiLabelPredictions, Predictions

_MOST_CLASSES = 10
_FEWEST_POSITIVES = 10
_TRIED = np.arange(1, 100)[np.argsort(np.abs(np.arange(1, 100) - 50), kind="stable")] / 100  # ties go towards a half


def best_thresholds(dev: MultiLabelPredictions) -> Floats:
    """For each label, the one with the highest F1. A label with few dev rows gets the one that is best for all."""
    own = [at for at, ours in enumerate(dev.class_map) if len(ours) == 1]
    outputs = np.array([dev.class_map[at][0] for at in own], np.int64)
    p, wanted = dev.probabilities[:, outputs], dev.label_sets[:, own]
    right, said = (np.array([((p >= each) & among).sum(0) for each in _TRIED]) for among in (wanted, True))
    both = said + wanted.sum(0)
    thresholds = np.full(dev.probabilities.shape[1], _TRIED[(right.sum(1) / both.sum(1).clip(1)).argmax()])
    is_common = wanted.sum(0) >= _FEWEST_POSITIVES
    thresholds[outputs[is_common]] = _TRIED[(right / both.clip(1)).argmax(0)][is_common]
    return thresholds


def score_with_best_threshold(predictions: Predictions, metric: Metric) -> float | None:
    """Each half of the rows is scored with the class intercepts that are best on the other half."""
    size, classes = predictions.probabilities.shape
    if classes > _MOST_CLASSES or len(np.unique(predictions.gold)) < 2:
        return None
    logs = np.log(np.maximum(predictions.probabilities, 1e-300))
    in_first = np.random.default_rng(0).permutation(size) < size // 2

    def shifted(intercepts: Floats) -> Predictions:
        moved = logs + intercepts
        return replace(predictions, probabilities=np.exp(moved - moved.max(1, keepdims=True)))

    def best(weights: Floats) -> Floats:
        intercepts = np.zeros(classes)
        for at in range(1) if classes == 2 else [*range(classes)] * 2:
            needed = np.delete(logs + intercepts, at, 1).max(1) - logs[:, at]  # for each row to get this class
            tried = np.tile(intercepts, (42, 1))
            tried[1:, at] = np.quantile(needed, np.linspace(0, 1, 41))
            intercepts = tried[np.argmax([metric(shifted(each), weights)[0] for each in tried])]
        return intercepts

    first, second = (best(half[None].astype(float)) for half in (in_first, ~in_first))
    return measure(metric, shifted(np.where(in_first[:, None], second, first)))
