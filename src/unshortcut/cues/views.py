"""Views: the yes/no features that a cue gives each row. A view sees too little of a row to understand it."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from unshortcut.arrays import Indices
from unshortcut.data import Examples

Matrix = Any  # scipy's csr_array, [rows, features]

_MOST_FEATURES = 100_000  # in one view; half as many again for two classes


class Feature(NamedTuple):
    column: str
    key: str  # a phrase, a column's value, a style, or a measurement (the same for each of its thresholds)
    name: str  # for display

    @property
    def words(self) -> list[str]:
        """Of a phrase."""
        return self.key.split(" ")


Measurements = dict[Feature, np.ndarray]


@dataclass(frozen=True, eq=False)
class View:
    features: list[Feature]
    matrix: Matrix  # of the examples that the features were chosen on
    transform: Callable[[Examples], Matrix]  # the same features of other examples


def most_features(examples: Examples) -> int:
    return 3 * _MOST_FEATURES // min(len(examples.classes), 3)


def presence(rows_by_feature: Sequence[Sequence[int] | Indices], size: int) -> Matrix:
    """The matrix of `size` rows in which each feature is on the rows that it lists."""
    rows = np.concatenate(rows_by_feature).astype(np.int32)
    starts = np.cumsum([0, *map(len, rows_by_feature)], dtype=np.int32)
    return scipy.sparse.csc_array((np.ones(len(rows), np.float32), rows, starts), (size, len(rows_by_feature))).tocsr()


def measured_view(examples: Examples, measure: Callable[[Examples], Measurements]) -> View:
    """Features from measurements: a yes/no one as it is, and a number against each of its deciles."""
    measured = measure(examples)
    features: list[Feature] = []
    tests: list[tuple[Feature, np.ufunc, float]] = []
    for source, values in measured.items():
        if values.dtype == bool:
            features.append(source)
            tests.append((source, np.equal, True))
            continue
        cuts = np.unique(np.nanquantile(values, [0.02, *np.arange(1, 10) / 10, 0.98], method="nearest"))
        for cut in cuts[cuts > np.nanmin(values)]:
            features += [source._replace(name=f"{source.name} {sign} {cut:.10g}") for sign in (">=", "<")]
            tests += [(source, np.greater_equal, cut), (source, np.less, cut)]

    def indicate(found: Measurements, size: int) -> Matrix:
        columns = np.array([test(found[source], cut) for source, test, cut in tests], bool).reshape(len(tests), size)
        return scipy.sparse.csr_array(columns.T).astype(np.float32)

    return View(features, indicate(measured, len(examples)), lambda table: indicate(measure(table), len(table)))


def indicators(rows: Iterable[Iterable[str]], vocabulary: dict[str, int]) -> Matrix:
    places = array("i")
    starts = array("i", [0])
    for items in rows:
        places.extend([vocabulary[item] for item in items if item in vocabulary])
        starts.append(len(places))
    return scipy.sparse.csr_array(
        (np.ones(len(places), np.float32), places, starts), (len(starts) - 1, len(vocabulary))
    )
