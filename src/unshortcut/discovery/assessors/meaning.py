"""The meaning predicts the label everywhere, so words of like meaning point one way. A shortcut stands alone."""

from functools import cached_property

import numpy as np
from scipy.special import expit

from unshortcut.arrays import Floats
from unshortcut.cues import linear
from unshortcut.cues.kinds import Phrase
from unshortcut.cues.matcher import words
from unshortcut.discovery.assessors.base import Assessor, Evidence, Suspect

_UNSUPPORTED, _SUPPORTED = "words of like meaning do not point this way", "words of like meaning agree"
_MOST_SUSPICION = 0.6  # a word may mean something in this field that the encoder does not know
_SUPPORT = 1.0  # standard deviations
_COMMON_WORDS, _RARE_WORDS, _FEWEST_WORDS, _FEWEST_ROWS = 3000, 1000, 200, 5
_NEIGHBOURS = 10
_LEAST_CORRELATION = 0.15  # with less, the encoder knows nothing of this task or language


class Meaning(Assessor):
    def assess(self, suspect: Suspect) -> Evidence | None:
        support = self._support_for(suspect)
        if support is None:
            return None
        suspicion = _MOST_SUSPICION * float(expit(2 * (_SUPPORT - support)))
        return Evidence(_UNSUPPORTED if support < _SUPPORT else _SUPPORTED, suspicion, is_artefact=False)

    def lacks_support(self, suspect: Suspect) -> bool:
        support = self._support_for(suspect)
        return support is not None and support < _SUPPORT

    def _support_for(self, suspect: Suspect) -> float | None:
        if not isinstance(suspect.cue, Phrase) or suspect.rows is None or not self.support:
            return None
        label = self.label_of(suspect.rows)
        known = [self.support[word][label] for word in words(suspect.cue.text) if word in self.support]
        if not known or np.isnan(max(known)):
            return None
        return float(max(known))

    @cached_property
    def support(self) -> dict[str, Floats]:
        """For each word and class, how far the other words predict that it points there. NaN if they can't."""
        if self.survey.embed is None or self.examples.pairs is not None:
            return {}
        view = self.survey.text_views[0]
        counts = view.matrix.sum(0)
        chosen = [at for at, one in enumerate(view.features) if one.key.isalpha() and counts[at] >= _FEWEST_ROWS]
        if len(chosen) < _FEWEST_WORDS:
            return {}
        hits = linear.label_hits(view.matrix[:, chosen], self.examples).toarray()
        sizes = np.array(list(self.examples.class_counts().values()))
        shares, having = (sizes + 0.5) / (len(self.examples) + 1), counts[chosen, None]
        ratios = np.log((hits + 2 * shares) / shares) - np.log((having - hits + 2 * (1 - shares)) / (1 - shares))
        # A suspect may be rare, so the rarer words that point most clearly to a class are judged too.
        rare = _COMMON_WORDS + np.argsort(-ratios[_COMMON_WORDS:].max(1), kind="stable")[:_RARE_WORDS]
        judged = np.r_[np.arange(min(len(chosen), _COMMON_WORDS)), rare]
        names, ratios = [view.features[chosen[at]].key for at in judged], ratios[judged] - ratios[judged].mean(0)
        if (vectors := self.survey.embed(names)) is None:
            return {}
        predicted = _standardised(
            _standardised(_by_direction(vectors, ratios)) + _standardised(_by_neighbours(vectors, ratios))
        )
        predicted[:, (predicted * _standardised(ratios)).mean(0) < _LEAST_CORRELATION] = np.nan
        return dict(zip(names, predicted, strict=True))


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
