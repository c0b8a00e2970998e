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
    column = examples.find_extra(name)
    if column is None:
        fix = suggestion(name, examples.other_columns)
        raise InputError(f"{examples.name} has no other column {quoted(name)} (`source`). {fix}")
    return column


def rows_by_source(examples: Examples, column: str) -> dict[str, Indices]:
    """The rows of each source that is large enough to score, the largest first."""
    names, source_ids, sizes = np.unique(examples.extra[column], return_inverse=True, return_counts=True)
    large = [source for source in np.argsort(-sizes, kind="stable") if sizes[source] >= _FEWEST_ROWS]
    if len(large) < 2:
        fix = "Choose another `source`, or leave it out."
        raise InputError(f"{examples.name}: {quoted(column)} must have two values with {_FEWEST_ROWS} rows each. {fix}")
    return {str(names[source]): np.flatnonzero(source_ids == source) for source in large}


def summarise_sources(survey: Survey, column: str) -> SourceSummary:
    """The scores are those of a linear model of the words. An encoder's are higher, and often fall alike."""
    examples = survey.examples
    sources = rows_by_source(examples, column)
    folds = splits.folds(examples, linear.FOLDS)
    from_source_alone = linear.out_of_fold(presence(list(sources.values()), len(examples)), examples, folds)
    matrix = sparse.hstack([view.matrix for view in survey.text_views], format="csr")
    when_seen = linear.out_of_fold(matrix, examples, folds)
    scores = []
    for name, rows in list(sources.items())[:MOST_SOURCES]:
        source = examples.take(rows)
        others = np.setdiff1d(np.flatnonzero(~copied_in(examples, [source])), rows)
        when_held_out = linear.fit_predict(matrix[others], examples.labels[others], len(examples.classes), matrix[rows])
        seen = _auroc(when_seen[rows], source)
        scores.append(SourceScores(source=name, rows=len(rows), seen=seen, held_out=_auroc(when_held_out, source)))
    accuracy = float((from_source_alone.argmax(1) == examples.labels).mean())
    return {"column": column, "accuracy": accuracy, "sources": scores}


def _auroc(log_probabilities: Floats, examples: Examples) -> float | None:
    if len(np.unique(examples.labels)) < 2:
        return None
    class_map = [[label] for label in range(len(examples.classes))]
    groups = np.arange(len(examples))
    predictions = Predictions(np.exp(log_probabilities), examples.labels, examples.classes, class_map, groups)
    return metrics.measure(metrics.auroc, predictions)
