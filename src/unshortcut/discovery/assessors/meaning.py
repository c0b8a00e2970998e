"""The meaning predicts the label everywhere, so words of like meaning point one way. A shortcut stands alone."""

from functools import cached_property

import numpy as np
from scipy.special import expit

from unshortcut.arrays import Floats
from unshortcut.cues import linear
from unshortcut.cues.matcher import words
from unshortcut.discovery import thresholds
from unshortcut.discovery.assessors.base import Assessor, Suspect
from unshortcut.discovery.decision import Sign, SignKind

_LEAST_SUPPORT = 1.0  # standard deviations
_COMMON_WORDS = 3000
_RARE_WORDS = 1000
_FEWEST_WORDS = 200
_FEWEST_ROWS = 5  # that have a word
_NEIGHBOURS = 10
_LEAST_CORRELATION = 0.15  # with less, the word model knows nothing of this task or language


class Meaning(Assessor):
    def assess(self, suspect: Suspect) -> Sign | None:
        if not suspect.cue.phrase or suspect.rows is None or not self._support:
            return None
        label = self.label_of(suspect.rows)
        supports = [self._support[word][label] for word in words(suspect.cue.phrase) if word in self._support]
        support = float(max(supports, default=np.nan))
        if np.isnan(support):
            return None
        suspicion = thresholds.UNSUPPORTED_MEANING * float(expit(2 * (_LEAST_SUPPORT - support)))
        if support < _LEAST_SUPPORT:
            description = "words of like meaning do not point this way"
            return Sign(SignKind.MEANING_DISAGREES, description, suspicion, is_artefact=False)
        return Sign(SignKind.MEANING_AGREES, "words of like meaning agree", suspicion, is_artefact=False)

    @cached_property
    def _support(self) -> dict[str, Floats]:
        """For each word and class, how far the other words predict that it points there. NaN if they can't."""
        if self.survey.embed is None or self.examples.pairs is not None:
            return {}
        vocabulary, log_ratios = self._judged_words()
        vectors = self.survey.embed(vocabulary) if vocabulary else None
        if vectors is None:
            return {}
        by_direction = _standardised(_by_direction(vectors, log_ratios))
        by_neighbours = _standardised(_by_neighbours(vectors, log_ratios))
        predicted = _standardised(by_direction + by_neighbours)
        correlations = (predicted * _standardised(log_ratios)).mean(0)
        predicted[:, correlations < _LEAST_CORRELATION] = np.nan
        return dict(zip(vocabulary, predicted, strict=True))

    def _judged_words(self) -> tuple[list[str], Floats]:
        """The words, and how strongly each goes with each class, as centred log-likelihood ratios."""
        view = self.survey.text_views[0]
        counts = view.matrix.sum(0)
        is_word = np.array([feature.key.isalpha() for feature in view.features], bool)
        columns = np.flatnonzero(is_word & (counts >= _FEWEST_ROWS))  # the most common first
        if len(columns) < _FEWEST_WORDS:
            return [], np.empty(0)
        class_sizes = np.array(list(self.examples.class_counts().values()))
        priors = (class_sizes + 0.5) / (len(self.examples) + 1)
        in_class = linear.label_hits(view.matrix[:, columns], self.examples).toarray()
        elsewhere = counts[columns, None] - in_class
        log_ratios = np.log((in_class + 2 * priors) / priors) - np.log((elsewhere + 2 * (1 - priors)) / (1 - priors))
        # A suspect may be rare, so the rarer words that point most clearly to a class are judged too.
        rare = _COMMON_WORDS + np.argsort(-log_ratios[_COMMON_WORDS:].max(1), kind="stable")[:_RARE_WORDS]
        judged = np.r_[np.arange(min(len(columns), _COMMON_WORDS)), rare]
        vocabulary = [view.features[column].key for column in columns[judged]]
        return vocabulary, log_ratios[judged] - log_ratios[judged].mean(0)


def _by_direction(vectors: Floats, ratios: Floats) -> Floats:
    """Ridge regression, with each word left out of its own prediction."""
    centred = vectors - vectors.mean(0)
    solved = np.linalg.solve(centred.T @ centred + np.eye(vectors.shape[1]), centred.T)
    leverage = (centred * solved.T).sum(1, keepdims=True)
    return np.asarray((centred @ (solved @ ratios) - leverage * ratios) / (1 - leverage))


def _by_neighbours(vectors: Floats, ratios: Floats) -> Floats:
    similarity = vectors @ vectors.T
    np.fill_diagonal(similarity, -np.inf)
    return np.asarray(ratios[np.argpartition(-similarity, _NEIGHBOURS)[:, :_NEIGHBOURS]].mean(1))


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean(0)) / (values.std(0) + 1e-9))
