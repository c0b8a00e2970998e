"""All of a table's blind views, and what they can tell of its labels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from unshortcut import console
from unshortcut.data import splits
from unshortcut.data.matching import Meanings
from unshortcut.data.rows import Indices, Rows
from unshortcut.shortcuts import linear, views
from unshortcut.shortcuts.cues import find_cues
from unshortcut.shortcuts.views import View

SURVEYED_ROWS = 20_000  # in a run
CAUTION = (
    "A cue that predicts the label may be real signal, as 'terrible' is in reviews. "
    "Only you can judge which ones the model should not lean on."
)


@dataclass(frozen=True)
class Survey:
    rows: Rows
    views: list[View]

    @classmethod
    def of(cls, rows: Rows, most_rows: int, *, other_columns: bool) -> Self:
        """On a sample if the table is large; always the same one, so that every method gets the same slices."""
        if len(rows) > most_rows:
            rows = rows.take(splits.sample(rows.labels, most_rows, 0))
        makers: list[Callable[[Rows], View]] = [partial(views.text_view, side=side) for side in range(len(rows.sides))]
        makers += [views.overlap_view] * (rows.pairs is not None) + [views.length_view, views.style_view]
        makers += [
            partial(views.column_view, column=column)
            for column in rows.extra
            if other_columns and column in rows.others
        ]
        made = []
        with console.progress("Looking for shortcuts", len(makers)) as advance:
            for make in makers:
                made.append(make(rows))
                advance(1)
        return cls(rows, made)

    def shortcuts(self) -> dict[str, Any]:
        cues, tried = find_cues(self.rows, self.views)
        return {"rows": len(self.rows), "tried": tried, "shortcuts": [cue.describe(self.rows) for cue in cues]}

    def view_scores(self) -> list[dict[str, Any]]:
        """How far each view gets above the commonest class, out of fold; the best first."""
        rows, folds, scores = self.rows, splits.folds(self.rows, linear.FOLDS), []
        counts = np.bincount(rows.labels)
        with console.progress("Scoring blind views", len(self.views)) as advance:
            for view in self.views:
                logs = linear.out_of_fold(view.matrix, rows.labels, len(counts), folds)
                accuracy = float((logs.argmax(1) == rows.labels).mean())
                evenly = (logs - np.log(counts)).argmax(1) == rows.labels
                scores.append(
                    {
                        "view": view.name,
                        "blind": view.kind != "words" or rows.pairs is not None,  # a single text's words are the task
                        "accuracy": accuracy,
                        "gain": accuracy - counts.max() / len(rows),
                        "balanced_accuracy": float((np.bincount(rows.labels, evenly) / counts).mean()),
                    }
                )
                advance(1)
        return sorted(scores, key=lambda score: -score["gain"])

    def difficulty(self, other: Rows, meanings: Meanings) -> dict[str, Indices]:
        """Another table's rows, split by whether one class-balanced model of all the views gets them right."""
        ours = sparse.hstack([view.matrix for view in self.views], format="csr")
        theirs = sparse.hstack([view.read(other) for view in self.views], format="csr")
        said = linear.fit_predict(ours, self.rows.labels, len(self.rows.classes), theirs, balanced=True).argmax(1)
        easy = np.array([answer in meanings[label] for answer, label in zip(said, other.labels, strict=True)])
        return {"easy": np.flatnonzero(easy), "hard": np.flatnonzero(~easy)}
