"""How much two representations of the same rows have in common."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def cka_within_classes(first: NDArray[Any], second: NDArray[Any], labels: NDArray[Any]) -> float | None:
    """Linear CKA, from 0 (unrelated) to 1, after removing each class's mean: the label alone would
    otherwise relate any two useful representations. None where either does not vary."""
    x, y = first.astype(np.float64), second.astype(np.float64)
    for label in np.unique(labels):
        members = labels == label
        x[members] -= x[members].mean(0)
        y[members] -= y[members].mean(0)
    scale = np.linalg.norm(x.T @ x) * np.linalg.norm(y.T @ y)
    return float(np.linalg.norm(x.T @ y) ** 2 / scale) if scale > 0 else None
