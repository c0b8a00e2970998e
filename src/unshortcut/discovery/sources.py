"""What a table's sources say: how well the source alone predicts the label, and what to expect on a new one."""

import numpy as np
from scipy import sparse

from unshortcut.arrays import Floats, Indices
from unshortcut.cues import linear
from unshortcut.cues.views import presence
from unshortcut.data import Examples, splits
from unshortcut.data.copies import copied_in
from unshortcut.discovery.survey import Survey
from unshortcut.errors import InputError, quoted, suggestion
from unshortcut.evaluation import metrics
from unshortcut.records import SourceScores, SourceSummary
from unshortcut.tasks import Predictions

MOST_SOURCES = 12  # the largest
_FEWEST_ROWS = 20


def source_column(examples: Examples, name: str) -> str:
    """The column that the setting `source` means."""
    if (column := examples.find_extra(name)) is None:
        fix = suggestion(name, examples.other_columns)
        raise InputError(f"{examples.name} has no other column {quoted(name)} (`source`). {fix}")
    return column


def rows_by_source(examples: Examples, column: str) -> dict[str, Indices]:
    """Of the sources that are large enough to score, the largest first."""
    names, source, counts = np.unique(examples.extra[column], return_inverse=True, return_counts=True)
    large = [at for at in np.argsort(-counts, kind="stable") if counts[at] >= _FEWEST_ROWS]
    if len(large) < 2:
        fix = "Choose another `source`, or leave it out."
        raise InputError(f"{examples.name}: {quoted(column)} must have two values with {_FEWEST_ROWS} rows each. {fix}")
    return {str(names[at]): np.flatnonzero(source == at) for at in large}


def summarise_sources(survey: Survey, column: str) -> SourceSummary:
    """The scores are those of a linear model of the words. An encoder's are higher, and often fall alike."""
    examples, sources = survey.examples, rows_by_source(survey.examples, column)
    folds = splits.folds(examples, linear.FOLDS)
    by_source = linear.out_of_fold(presence(list(sources.values()), len(examples)), examples, folds)
    matrix = sparse.hstack([view.matrix for view in survey.text_views], format="csr")
    seen, scores = linear.out_of_fold(matrix, examples, folds), []
    for name, rows in list(sources.items())[:MOST_SOURCES]:
        others = np.setdiff1d(np.arange(len(examples)), rows)
        others = others[~copied_in(examples, [examples.take(rows)])[others]]
        unseen = linear.fit_predict(matrix[others], examples.labels[others], len(examples.classes), matrix[rows])
        own = examples.take(rows)
        scores.append(
            SourceScores(source=name, rows=len(rows), seen=_auroc(seen[rows], own), held_out=_auroc(unseen, own))
        )
    return {"column": column, "accuracy": float((by_source.argmax(1) == examples.labels).mean()), "sources": scores}


def _auroc(log_p: Floats, examples: Examples) -> float | None:
    class_map = [[at] for at in range(len(examples.classes))]
    predictions = Predictions(np.exp(log_p), examples.labels, examples.classes, class_map, np.arange(len(examples)))
    return metrics.measure(metrics.auroc, predictions) if len(set(examples.labels.tolist())) > 1 else None
