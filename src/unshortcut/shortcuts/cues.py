"""Rank the features that give the label away."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import rel_entr

from unshortcut.data import splits
from unshortcut.data.rows import Indices, Rows
from unshortcut.shortcuts.avoided import spelled
from unshortcut.shortcuts.views import View

_LEVEL = 0.01  # the chance of any false cue in the whole list (Bonferroni)
_FEWEST_ROWS = 5
_LEAST_LIFT = 0.1  # of the way from the label's base rate to certainty
_CANDIDATES = 400  # from each view
_EXAMPLES = 3
MOST_CUES = 40


@dataclass
class Cue:
    view: View
    feature: int
    label: int
    information: float  # bits that it gives about whether a row has this label
    p_value: float
    rows: Indices
    precision: float
    merged: list[str] = field(default_factory=list)

    @property
    def column(self) -> str:
        return self.view.features[self.feature][0]

    @property
    def name(self) -> str:
        return self.view.features[self.feature][1]

    @property
    def avoid(self) -> str:
        """As --avoid takes it."""
        return spelled(self.name) if self.view.kind == "words" else self.view.name

    def describe(self, table: Rows) -> dict[str, Any]:
        is_words = self.view.kind == "words"
        agreeing = self.rows[table.labels[self.rows] == self.label]
        return {
            "kind": ("phrase" if " " in self.name else "word") if is_words else self.view.kind,
            "cue": self.name,
            "label": table.classes[self.label],
            "column": self.column,
            "rows": len(self.rows),
            "coverage": len(self.rows) / len(table),
            "precision": self.precision,
            "base_rate": float((table.labels == self.label).mean()),
            "bits": self.information,
            "p_value": self.p_value,
            "merged": self.merged[:8],
            "avoid": self.avoid,
            "examples": [
                {"line": int(table.lines[at]), "texts": [texts[at][:400] for texts in table.sides]}
                for at in agreeing[:_EXAMPLES].tolist()
            ],
        }


def significant_cues(rows: Rows, views: Sequence[View]) -> tuple[list[Cue], int]:
    """Every cue that stands out from chance, most telling first, and how many were tried."""
    tried = sum(int((view.matrix.sum(0) >= _FEWEST_ROWS).sum()) for view in views) * len(rows.classes)
    found = [cue for view in views for cue in _significant(rows, view, tried)]
    return sorted(found, key=lambda cue: (-round(cue.information, 9), cue.view.kind != "words", len(cue.name))), tried


def find_cues(rows: Rows, views: Sequence[View]) -> tuple[list[Cue], int]:
    """The best of those, with near-duplicates merged."""
    candidates, tried = significant_cues(rows, views)
    kept: list[tuple[Cue, np.ndarray]] = []
    for cue in candidates:
        if twin := next((other for other, has in kept if _repeats(cue, other, has)), None):
            if _measurement(cue) != _measurement(twin):
                twin.merged.append(cue.name)
        elif len(kept) < MOST_CUES:
            has = np.zeros(len(rows), bool)
            has[cue.rows] = True
            kept.append((cue, has))
    return [cue for cue, _ in kept], tried


def _significant(rows: Rows, view: View, tried: int) -> list[Cue]:
    size, classes = len(rows), len(rows.classes)
    hits = _hits(view.matrix, rows.labels, classes)  # [features, classes]
    having, totals = hits.sum(1, keepdims=True), np.bincount(rows.labels, minlength=classes)
    precision, base = hits / np.maximum(having, 1), totals / size
    features, labels = np.nonzero((having >= _FEWEST_ROWS) & (precision - base >= _LEAST_LIFT * (1 - base)))

    p_values = _p_values(rows, view, features, labels) * tried

    both, cue, label = hits[features, labels] / size, having[features, 0] / size, base[labels]
    cells = (
        (both, cue * label),
        (cue - both, cue * (1 - label)),
        (label - both, (1 - cue) * label),
        (1 - cue - label + both, (1 - cue) * (1 - label)),
    )
    information = sum(rel_entr(np.maximum(seen, 0), np.maximum(apart, 1e-300)) for seen, apart in cells) / np.log(2)
    best = [at for at in np.argsort(-information, kind="stable") if p_values[at] < _LEVEL][:_CANDIDATES]
    columns = view.matrix.tocsc()
    return [
        Cue(
            view,
            int(feature),
            int(labels[at]),
            float(information[at]),
            float(p_values[at]),
            np.sort(columns.indices[columns.indptr[feature] : columns.indptr[feature + 1]]).astype(np.int64),
            float(precision[feature, labels[at]]),
        )
        for at, feature in zip(best, features[best], strict=True)
    ]


def _p_values(rows: Rows, view: View, features: Indices, labels: Indices) -> np.ndarray:
    """Binomial tests, in which a text that is repeated is evidence only once."""
    p_values, classes = np.ones(len(features)), len(rows.classes)
    columns = np.array([view.features[feature][0] for feature in features])
    for column in set(columns.tolist()):
        texts = rows.column(column)
        if column not in rows.columns.texts:
            texts = ["\t".join(row) for row in zip(texts, *rows.sides, strict=True)]
        once = np.unique(splits.text_ids(texts), return_index=True)[1]
        hits = _hits(view.matrix[once], rows.labels[once], classes)
        rate = np.bincount(rows.labels[once], minlength=classes) / len(once)
        feature, label = features[columns == column], labels[columns == column]
        p_values[columns == column] = stats.binom.sf(hits[feature, label] - 1, hits.sum(1)[feature], rate[label])
    return p_values


def _hits(matrix: Any, labels: Indices, classes: int) -> np.ndarray:
    return np.stack([matrix[labels == label].sum(0, dtype=np.float64) for label in range(classes)], axis=1)


def _repeats(cue: Cue, other: Cue, has: np.ndarray) -> bool:
    """Whether a cue says little that a better one doesn't."""
    if cue.label != other.label:
        return False
    shared = has[cue.rows].sum()
    inside = shared >= 0.8 * len(cue.rows) and cue.precision < other.precision + 0.15
    alike = shared >= 0.6 * (len(cue.rows) + len(other.rows) - shared)
    # A word that is rare lies inside any broad measurement, and is still worth naming.
    return (
        _measurement(cue) == _measurement(other)
        or alike
        or (inside and (other.view.kind == "words" or cue.view is other.view))
    )


def _measurement(cue: Cue) -> tuple[str, str]:
    """The same for every threshold of one number."""
    return cue.column, cue.name if cue.view.kind == "words" else re.sub(r" (>=|<) \S+$", "", cue.name)
