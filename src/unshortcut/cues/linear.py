"""Logistic regression on a view's features, out of fold and calibrated."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import ThreadpoolController

from unshortcut.arrays import Floats, Indices
from unshortcut.cues.cue import Cue
from unshortcut.cues.views import Matrix
from unshortcut.data import Examples, splits

FOLDS = 3  # where the model only measures a view
OFFSET_FOLDS = 5  # where its predictions are trained against
_MOST_WEIGHTS = 300_000  # features x classes, which bounds the time of a fit
_LARGE = 20_000  # rows
_TOLERANCE = 3e-4  # of the loss, from one step to the next
_PRIOR_WEIGHT = 0.5  # keeps a calibration finite where the rows are separable or a class is absent
_POOLS = ThreadpoolController()  # made once, since finding the libraries takes longer than a small fit


def fit_predict(train: Matrix, labels: Indices, classes: int, other: Matrix, *, balanced: bool = False) -> Floats:
    """Fit on `train`, and return log-probabilities for `other`: [rows, classes]."""
    counts = np.bincount(labels, minlength=classes) + 0.5
    logs = np.tile(np.log(counts / counts.sum()), (other.shape[0], 1))
    if train.nnz == 0 or len(np.unique(labels)) < 2 or not len(logs):
        return np.zeros_like(logs) - np.log(classes) if balanced else logs
    if classes > 3 and train.shape[1] * classes > _MOST_WEIGHTS:
        scores = _chi_squared(train, labels, classes)
        best = np.sort(np.argsort(-scores, kind="stable")[: max(_MOST_WEIGHTS // classes, classes)])
        train = train[:, best]
        other = other[:, best]
    model = LogisticRegression(C=_strength(train), class_weight="balanced" if balanced else None, max_iter=60, tol=3e-4)
    # Threads only slow the small dense steps down, and would make the result depend on their number.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), _POOLS.limit(limits=1, user_api="blas"):
        model.fit(train, labels)
    logs[:, model.classes_] = np.log(np.maximum(model.predict_proba(other), 1e-12))
    return logs


class WeightedModel:
    """Logistic regression on weighted rows of one matrix. Each fit starts from the one before."""

    def __init__(self, matrix: Matrix, classes: int, strength: float) -> None:
        self._matrix = matrix
        self._strength = strength
        self._weights = np.zeros((matrix.shape[1], classes))

    def fit(self, labels: Indices, row_weights: Floats) -> Floats:
        """Returns every row's log-probabilities. A row of weight 0 is not learned from."""
        rows = np.flatnonzero(row_weights)
        features = self._matrix[rows]
        scale = row_weights[rows, None].astype(np.float32)
        targets = np.eye(self._weights.shape[1], dtype=np.float32)[labels[rows]]

        def loss(values: Floats) -> tuple[float, Floats]:
            weights = values.reshape(self._weights.shape).astype(np.float32)
            logs = log_softmax(features @ weights, axis=1)
            penalty = np.square(weights).sum(dtype=float) / (2 * self._strength)
            gradient = features.T @ (scale * (np.exp(logs) - targets)) + weights / self._strength
            return penalty - (scale * targets * logs).sum(dtype=float), gradient.ravel().astype(float)

        options = {"maxiter": 50, "maxcor": 5, "ftol": 1e-5}
        with _POOLS.limit(limits=1, user_api="blas"):
            best = minimize(loss, self._weights.ravel(), jac=True, method="L-BFGS-B", options=options).x
            self._weights = best.reshape(self._weights.shape)
            return np.asarray(log_softmax(self._matrix @ self._weights.astype(np.float32), axis=1), float)


def hits(matrix: Matrix, labels: Indices, classes: int) -> Matrix:
    """How many rows of each class have each feature: [features, classes], sparse."""
    by_class = sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)), (len(labels), classes))
    return (matrix.T @ by_class).tocsr()


def label_hits(matrix: Matrix, examples: Examples) -> Matrix:
    """`hits`, of the examples' own labels."""
    rows, labels = examples.label_places()
    by_class = sparse.csr_array((np.ones(len(rows)), (rows, labels)), (len(examples), len(examples.classes)))
    return (matrix.T @ by_class).tocsr()


def _chi_squared(matrix: Matrix, labels: Indices, classes: int) -> Floats:
    """Of each feature against the labels. scikit-learn's would make a dense [features, classes] array."""
    counts = hits(matrix, labels, classes)
    shares = np.bincount(labels, minlength=classes).clip(1) / len(labels)
    having = counts.sum(1)
    return np.asarray(counts.power(2) @ (1 / shares) / np.maximum(having, 1) - having)


def out_of_fold(matrix: Matrix, examples: Examples, folds: Indices, *, balanced: bool = False) -> Floats:
    """Each row's log-probabilities, from a model that never saw its fold."""
    logs = np.empty((len(examples), len(examples.classes)))
    for fold in np.unique(folds):
        held = folds == fold
        labels = examples.labels[~held]
        classes = len(examples.classes)
        logs[held] = fit_predict(matrix[~held], labels, classes, matrix[held], balanced=balanced)
    return logs


def quick_out_of_fold(matrix: Matrix, examples: Examples, folds: Indices) -> Floats:
    """The models of `out_of_fold`, for scoring a large table: equal rows are counted once, and all folds are
    fitted together. It stops at another point near the optimum, so nothing that is trained on may use it."""
    classes = len(examples.classes)
    count = folds.max() + 1
    if classes > 3 or len(examples) < _LARGE or not matrix.nnz:
        return out_of_fold(matrix, examples, folds)
    hashes = matrix @ np.random.default_rng(0).random(matrix.shape[1])
    _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    x = sparse.hstack([matrix[firsts], np.ones((len(firsts), 1), np.float32)], format="csr")
    held = np.zeros((classes, count, len(firsts)), np.float32)
    np.add.at(held, (examples.labels, folds, kinds), 1)
    targets = held.sum(1, keepdims=True) - held
    totals = targets.sum(0)
    # With two classes, scikit-learn penalises the one difference of their weights.
    penalty = np.full((x.shape[1], 1), (1 + (classes == 2)) / _strength(matrix), np.float32)
    penalty[-1] = 0
    # Dividing by each weight's curvature lets rare and common features converge together.
    scale = (x.T @ totals.mean(0)[:, None] / classes + penalty) ** -0.5

    def logs_of(values: Floats) -> tuple[Matrix, Matrix]:
        weights = values.reshape(len(scale), -1).astype(np.float32) * scale
        return weights, log_softmax((x @ weights).T.copy().reshape(targets.shape), axis=0)

    def loss(values: Floats) -> tuple[float, Floats]:
        weights, logs = logs_of(values)
        gradient = x.T @ (np.exp(logs) * totals - targets).reshape(-1, len(firsts)).T + penalty * weights
        total = (penalty * weights**2).sum(dtype=float) / 2 - (targets * logs).sum(dtype=float)
        return total, (gradient * scale).ravel().astype(float)

    with _POOLS.limit(limits=1, user_api="blas"):
        start = np.zeros(len(scale) * classes * count)
        options = {"maxiter": 60, "maxcor": 4, "ftol": _TOLERANCE}
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    return np.asarray(logs_of(best)[1][:, folds, kinds].T, float)


def _strength(matrix: Matrix) -> float:
    """scikit-learn's C. The more features a row has, the less each may weigh."""
    return float(min(10.0, 3 * matrix.shape[0] / matrix.nnz))


def cue_logits(examples: Examples, cues: Sequence[Cue]) -> Floats:
    """Out-of-fold log-probabilities from one model that sees these cues and nothing else."""
    matrix = sparse.hstack([cue.view(examples).matrix for cue in cues], format="csr")
    return out_of_fold(matrix, examples, splits.folds(examples, OFFSET_FOLDS))


def calibrated(logits: Floats, labels: Indices) -> Floats:
    """Log-probabilities that are as confident as they are accurate."""
    scale, intercepts = fit_calibration(logits, labels)
    return np.asarray(log_softmax(scale * logits + intercepts, axis=1))


def explained(logits: Floats, labels: Indices) -> float:
    """The share of the labels' entropy that these logits remove, once they are calibrated."""
    log_p = calibrated(logits, labels)
    prior = np.bincount(labels) / len(labels)
    return float(1 - log_p[np.arange(len(labels)), labels].mean() / np.log(prior[labels]).mean())


def fit_calibration(logits: np.ndarray, labels: np.ndarray) -> tuple[float, Floats]:
    """The scale (1 / temperature) and intercepts with which softmax(scale * logits + intercepts) fits best."""
    logits = logits.astype(np.float64)
    rows = np.arange(len(labels))
    neutral = np.append(1.0, np.zeros(logits.shape[1]))

    def loss(values: Floats) -> tuple[float, Floats]:
        logs = log_softmax(values[0] * logits + values[1:], axis=1)
        excess = np.exp(logs)
        excess[rows, labels] -= 1
        gradient = np.append((excess * logits).sum(), excess.sum(0)) + _PRIOR_WEIGHT * (values - neutral)
        total = -logs[rows, labels].sum() + _PRIOR_WEIGHT * np.square(values - neutral).sum() / 2
        return total / len(rows), gradient / len(rows)

    bounds = [(0, None)] + [(None, None)] * logits.shape[1]
    best = minimize(loss, neutral, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(best[0]), best[1:]
