"""Make probabilities as sure as they are right."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

_PULL = 0.5  # a weak prior, which keeps the fit finite where the rows are separable or a class is absent


def fit_calibration(logits: NDArray[Any], labels: NDArray[Any]) -> tuple[float, NDArray[np.float64]]:
    """The scale (1 / temperature) and intercepts with which softmax(scale * logits + intercepts) fits best."""
    logits = logits.astype(np.float64)
    rows = np.arange(len(labels))
    neutral = np.append(1.0, np.zeros(logits.shape[1]))

    def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logs = log_softmax(values[0] * logits + values[1:], axis=1)
        excess = np.exp(logs)
        excess[rows, labels] -= 1
        gradient = np.append((excess * logits).sum(), excess.sum(0)) + _PULL * (values - neutral)
        total = -logs[rows, labels].sum() + _PULL * np.square(values - neutral).sum() / 2
        return total / len(rows), gradient / len(rows)

    bounds = [(0, None)] + [(None, None)] * logits.shape[1]
    best = minimize(loss, neutral, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(best[0]), best[1:]
