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
from unshortcut.edits.spans import Remove, without_cues
from unshortcut.evaluation import metrics
from unshortcut.evaluation.intervals import difference, sign
from unshortcut.evaluation.predictions import EvalSet, Predictor
from unshortcut.records import Trial
from unshortcut.tasks import Predictions

_MOST_ROWS = 6000
_FEWEST_ROWS = 10  # of the traffic, with a cue and without it


class Fold(NamedTuple):
    """Positions of the rows to learn from, and of the rows from elsewhere that measure."""

    trained: Indices
    measured: Indices


class StandIn:
    """A linear model of the words, the style and the length, with labelled evidence to measure it on."""

    def __init__(self, rows: Examples, folds: Sequence[Fold], evidence: str) -> None:
        self._rows = rows
        self._folds = folds
        self._evidence = evidence
        cues = [*Words.audited(rows), *Overlap.audited(rows), Style(), Length()]
        views = [cue.view(rows) for cue in cues]
        self._matrix = sparse.hstack([*(view.matrix for view in views), np.ones((len(rows), 1))], format="csr")
        self._features = [(cue, feature) for cue, view in zip(cues, views, strict=True) for feature in view.features]
        self._with_all_cues = self._predictions([])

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
        gain = difference([self._predictions(cues)], [self._with_all_cues], self._auroc)
        trial = Trial(cues=[cue.spec for cue in cues], evidence=self._evidence, helps=False)
        if np.isnan(gain["mean"]):  # the evidence has one class
            return trial
        return trial | {"helps": sign(gain) > 0 and gain["mean"] >= thresholds.WORTH_ADVISING, "gain": gain}

    def _predictions(self, avoided: Sequence[Cue]) -> Predictions:
        """As `auto` treats them: a shuffled word is never learned, and an offset is learned and then left out."""
        avoided_words = self._words_of(avoided)
        is_learned = []
        is_used = []
        for cue, feature in self._features:
            is_learned.append(not cue.has_phrase_features or avoided_words.isdisjoint(feature.words))
            is_used.append(cue not in avoided)
        learned_columns = np.flatnonzero([*is_learned, True])  # the last column is the intercept
        training_matrix = self._matrix[:, learned_columns]
        scoring_matrix = training_matrix @ sparse.diags_array(np.array([*is_used, True], float)[learned_columns])

        classes = self._rows.classes
        labels = self._rows.labels
        log_probabilities = [
            linear.fit_predict(
                training_matrix[trained], labels[trained], len(classes), scoring_matrix[measured], balanced=True
            )
            for trained, measured in self._folds
        ]
        measured = np.concatenate([fold.measured for fold in self._folds])
        class_map = [[label] for label in range(len(classes))]
        probabilities = np.exp(np.concatenate(log_probabilities))
        return Predictions(probabilities, labels[measured], classes, class_map, np.arange(len(measured)))

    def _words_of(self, cues: Sequence[Cue]) -> set[str]:
        """With those of the spans that they are part of."""
        found = set()
        for cue in cues:
            for term in cue.terms:
                found.update(words(term))
            if cue.is_span:
                for texts in self._rows.sides:
                    found.update(filter(str.isalnum, words(str(cue.finder(texts)))))
        return found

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
    hidden_words = {word for shortcut in phrases for word in words(str(pattern_of(shortcut, examples)))}
    table_scores, traffic_scores = _scores_without(hidden_words, examples, traffic)
    standard_error = np.sqrt(1 / len(examples) + 1 / len(traffic))
    trials = []
    for shortcut in phrases:
        cue = shortcut.narrowest_cue
        traffic_rows = cue.rows(traffic)
        if min(len(traffic_rows), len(traffic) - len(traffic_rows)) < _FEWEST_ROWS:
            continue
        in_table = _correlation(shortcut.rows, table_scores[:, shortcut.label])
        in_traffic = _correlation(traffic_rows, traffic_scores[:, shortcut.label])
        is_far_lower = in_traffic < thresholds.FADED_CORRELATION * in_table
        is_clearly_lower = in_traffic < in_table - thresholds.CLEARLY_FADED * standard_error
        helps = bool(is_far_lower and is_clearly_lower)
        trials.append(Trial(cues=[cue.spec], evidence="the traffic", helps=helps, correlations=[in_table, in_traffic]))
    return trials


def _scores_without(hidden_words: set[str], examples: Examples, traffic: Examples) -> tuple[Floats, Floats]:
    """The log-probabilities of a linear model of the other words: out of fold on the table, and on the traffic."""
    table_parts = []
    traffic_parts = []
    for text_column in Words.audited(examples):
        view = text_column.view(examples)
        visible = [column for column, feature in enumerate(view.features) if hidden_words.isdisjoint(feature.words)]
        table_parts.append(view.matrix[:, visible])
        traffic_parts.append(view.transform(traffic)[:, visible])
    table_matrix = sparse.hstack(table_parts, format="csr")
    traffic_matrix = sparse.hstack(traffic_parts, format="csr")
    table_scores = linear.out_of_fold(table_matrix, examples, splits.folds(examples, linear.FOLDS))
    return table_scores, linear.fit_predict(table_matrix, examples.labels, len(examples.classes), traffic_matrix)


def _correlation(rows_with_cue: Indices, log_probabilities: Floats) -> float:
    has_cue = np.isin(np.arange(len(log_probabilities)), rows_with_cue)
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(np.corrcoef(has_cue, np.exp(log_probabilities))[0, 1]))


def trial_on_model(model: Predictor, cue: Cue, answers: EvalSet) -> Trial | None:
    """The change of a model's own score when the cue is taken out of the answers. None if no answer has it."""
    if not Remove.fits(cue, answers.examples):
        return None
    edited = without_cues(answers.examples, [cue])
    if edited.rows() == answers.examples.rows():
        return None
    with_cue = answers.predict(model)
    without_cue = replace(answers, examples=edited).predict(model)
    without_cue = replace(without_cue, groups=with_cue.groups)
    gain = difference([without_cue], [with_cue], metrics.auroc if model.has_scores else metrics.balanced_accuracy)
    if np.isnan(gain["mean"]):
        return None
    return Trial(cues=[cue.spec], evidence="the answers", helps=sign(gain) > 0, gain=gain)
