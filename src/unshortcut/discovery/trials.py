"""Try a cue's removal before it is advised: with a linear stand-in for the model, on rows from somewhere else."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from unshortcut.arrays import Floats, Indices
from unshortcut.cues import linear
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Length, Overlap, Style, Words
from unshortcut.cues.matcher import words
from unshortcut.data import Examples, splits
from unshortcut.data.copies import copied_in
from unshortcut.discovery import thresholds
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.sources import MOST_SOURCES, rows_by_source
from unshortcut.discovery.summary import pattern_of
from unshortcut.edits.spans import Remove
from unshortcut.evaluation import metrics
from unshortcut.evaluation.intervals import difference, sign
from unshortcut.evaluation.predictions import EvalSet, Predictor
from unshortcut.records import Trial
from unshortcut.tasks import Predictions

_MOST_ROWS = 6000
_FEWEST_ROWS = 10  # of the traffic, with a cue and without it
_CLEARLY = 2.5  # standard errors


class Fold(NamedTuple):
    """Positions of the rows to learn from, and of the rows from elsewhere that measure."""

    trained: Indices
    measured: Indices


class StandIn:
    """A linear model of the words, the style and the length, with labelled evidence to measure it on."""

    def __init__(self, rows: Examples, folds: Sequence[Fold], evidence: str) -> None:
        self._rows, self._folds, self._evidence = rows, folds, evidence
        cues = [*Words.audited(rows), *Overlap.audited(rows), Style(), Length()]
        views = [cue.view(rows) for cue in cues]
        self._matrix = sparse.hstack([*(view.matrix for view in views), np.ones((len(rows), 1))], format="csr")
        self._features = [(cue, feature) for cue, view in zip(cues, views, strict=True) for feature in view.features]
        self._as_it_is = self._predictions([])

    @classmethod
    def across_sources(cls, examples: Examples, column: str) -> Self:
        rows = examples.take(splits.sample(examples.labels, _MOST_ROWS, 0))
        folds = []
        for held in list(rows_by_source(rows, column).values())[:MOST_SOURCES]:
            folds.append(Fold(np.flatnonzero(~copied_in(rows, [rows.take(held)])), held))
        return cls(rows, folds, "a source that it has not seen")

    @classmethod
    def with_answers(cls, examples: Examples, answers: Examples) -> Self:
        trained = examples.take(splits.sample(examples.labels, _MOST_ROWS, 0))
        rows = replace(trained, extra={}).concat(replace(answers, extra={}))
        unanswered = np.flatnonzero(~copied_in(trained, [answers]))
        return cls(rows, [Fold(unanswered, len(trained) + np.arange(len(answers)))], "the answers")

    def trial(self, cues: Sequence[Cue]) -> Trial:
        """The change of AUROC from avoiding these cues together."""
        gain = difference([self._predictions(cues)], [self._as_it_is], self._auroc)
        trial = Trial(cues=[cue.spec for cue in cues], evidence=self._evidence, helps=False)
        if np.isnan(gain["mean"]):  # the evidence has one class
            return trial
        return trial | {"helps": sign(gain) > 0 and gain["mean"] >= thresholds.WORTH_ADVISING, "gain": gain}

    def _predictions(self, avoided: Sequence[Cue]) -> Predictions:
        """As `auto` treats them: a shuffled word is never learned, and an offset is learned and then left out."""
        spans = (str(cue.finder(texts)) for cue in avoided if cue.is_span for texts in self._rows.sides)
        terms = {word for span in spans for word in words(span) if word.isalnum()}
        terms |= {word for cue in avoided for term in cue.terms for word in words(term)}
        is_shuffled = [isinstance(cue, Words) and not terms.isdisjoint(found.words) for cue, found in self._features]
        is_offset = [cue in avoided for cue, _ in self._features]
        learned = self._matrix[:, np.flatnonzero(~np.r_[is_shuffled, False])]
        used = learned @ sparse.diags_array(1.0 * ~np.r_[is_offset, False][~np.r_[is_shuffled, False]])
        classes, labels = self._rows.classes, self._rows.labels
        logs = [
            linear.fit_predict(learned[trained], labels[trained], len(classes), used[measured], balanced=True)
            for trained, measured in self._folds
        ]
        measured = np.concatenate([fold.measured for fold in self._folds])
        class_map = [[label] for label in range(len(classes))]
        return Predictions(np.exp(np.concatenate(logs)), labels[measured], classes, class_map, np.arange(len(measured)))

    def _auroc(self, predictions: Predictions, weights: Floats) -> Floats:
        """Within each fold, since their models differ."""
        ends = np.cumsum([len(fold.measured) for fold in self._folds])
        parts = np.split(np.arange(ends[-1]), ends[:-1])
        scored = [rows for rows in parts if len(np.unique(predictions.labels[rows])) > 1] or parts
        return np.asarray(np.mean([metrics.auroc(predictions.take(rows), weights[:, rows]) for rows in scored], axis=0))


def trials_on_traffic(examples: Examples, traffic: Examples, suspects: Sequence[Shortcut]) -> list[Trial]:
    """With no labels: a cue that is the meaning goes with what the rest of a text says, there as in the table.

    Only words can be hidden from the stand-in, so a style or a length is not tried.
    """
    phrases = [shortcut for shortcut in suspects if shortcut.is_phrase]
    hidden = {word for shortcut in phrases for word in words(str(pattern_of(shortcut, examples)))}
    in_table, in_traffic = [], []
    for text_column in Words.audited(examples):
        view = text_column.view(examples)
        visible = [column for column, feature in enumerate(view.features) if hidden.isdisjoint(feature.words)]
        in_table.append(view.matrix[:, visible])
        in_traffic.append(view.transform(traffic)[:, visible])
    matrix, classes = sparse.hstack(in_table, format="csr"), len(examples.classes)
    table_logs = linear.out_of_fold(matrix, examples, splits.folds(examples, linear.FOLDS))
    traffic_logs = linear.fit_predict(matrix, examples.labels, classes, sparse.hstack(in_traffic, format="csr"))
    trials = []
    for shortcut in phrases:
        cue = shortcut.narrowest_cue
        there = cue.rows(traffic)
        if min(len(there), len(traffic) - len(there)) < _FEWEST_ROWS:
            continue
        before = _correlation(shortcut.rows, table_logs[:, shortcut.label])
        after = _correlation(there, traffic_logs[:, shortcut.label])
        has_faded = after < min(before / 2, before - _CLEARLY * np.sqrt(1 / len(examples) + 1 / len(traffic)))
        trials.append(
            Trial(cues=[cue.spec], evidence="the traffic", helps=bool(has_faded), correlations=[before, after])
        )
    return trials


def _correlation(rows_with_cue: Indices, log_probabilities: Floats) -> float:
    has_cue = np.isin(np.arange(len(log_probabilities)), rows_with_cue)
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(np.corrcoef(has_cue, np.exp(log_probabilities))[0, 1]))


def trial_on_model(model: Predictor, cue: Cue, answers: EvalSet) -> Trial | None:
    """The change of a model's own score when the cue is taken out of the answers. None if no answer has it."""
    bare = answers.examples
    for edit in Remove.against([cue] if Remove.fits(cue, bare) else [], bare):
        bare = edit(bare)
    if bare.rows() == answers.examples.rows():
        return None
    as_it_is = answers.predict(model)
    without = replace(replace(answers, examples=bare).predict(model), groups=as_it_is.groups)
    gain = difference([without], [as_it_is], metrics.auroc if model.has_scores else metrics.balanced_accuracy)
    if np.isnan(gain["mean"]):
        return None
    return Trial(cues=[cue.spec], evidence="the answers", helps=sign(gain) > 0, gain=gain)
