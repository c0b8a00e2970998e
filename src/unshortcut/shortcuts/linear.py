"""Linear models of the label from a view's features."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from unshortcut.data.rows import Indices
from unshortcut.shortcuts.views import Matrix

FOLDS = 3


def fit_predict(
    train: Matrix, labels: Indices, classes: int, other: Matrix, *, balanced: bool = False
) -> NDArray[np.float64]:
    """Log-probabilities for `other`: [rows, classes]."""
    counts = np.bincount(labels, minlength=classes) + 0.5
    logs = np.tile(np.log(counts / counts.sum()), (other.shape[0], 1))
    if train.nnz == 0 or len(np.unique(labels)) < 2 or not len(logs):
        return np.zeros_like(logs) - np.log(classes) if balanced else logs
    # The more features a row has, the less each may weigh.
    strength = min(10.0, 3 * train.shape[0] / train.nnz)
    model = LogisticRegression(C=strength, class_weight="balanced" if balanced else None, max_iter=60, tol=3e-4)
    # Threads only slow the small dense steps down, and would make the result depend on their number.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1, "blas"):
        model.fit(train, labels)
    logs[:, model.classes_] = np.log(np.maximum(model.predict_proba(other), 1e-12))
    return logs


def out_of_fold(matrix: Matrix, labels: Indices, classes: int, folds: Indices, **options: Any) -> NDArray[np.float64]:
    """Each row's log-probabilities, from a model that never saw its fold."""
    logs = np.empty((len(labels), classes))
    for fold in np.unique(folds):
        held = folds == fold
        logs[held] = fit_predict(matrix[~held], labels[~held], classes, matrix[held], **options)
    return logs
