"""The phrases that a probe tries unasked: those that go with the model's answers, and the texts' artefacts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from unshortcut.arrays import Indices
from unshortcut.cues.kinds import Phrase
from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.spans import Pattern, grow
from unshortcut.data import Examples
from unshortcut.discovery.assessors import Assessors, Suspect
from unshortcut.discovery.assessors.form import sample_texts
from unshortcut.discovery.decision import Evidence
from unshortcut.discovery.probe.sample import Sample, in_turn
from unshortcut.edits.base import Edit
from unshortcut.edits.spans import Insert, Remove

_FEWEST_ROWS = 3
_LEAST_Z_SCORE = 1.0  # low, because the absence of a rare class from a phrase's rows is weak evidence
_PHRASE_DISCOUNT = 0.85  # so that a single word comes before the longer phrases that it is part of
_MOST_RANKED = 200  # for each class and direction
_MOST_BY_ANSWERS = 40
_MOST_AT_EDGES = 3
_EDGE = 8  # words
_COMMONEST_AT_EDGE = 12
_FEWEST_AT_EDGE = 10  # texts


class Candidate(NamedTuple):
    cue: Phrase
    side: int
    pattern: Pattern
    rows: Indices
    evidence: Evidence

    @property
    def span(self) -> str:
        return str(self.pattern)

    def edit(self, kind: type[Remove | Insert], examples: Examples) -> Edit:
        return kind(self.cue, examples, self.side, self.pattern)


def find_candidates(sample: Sample, known: Sequence[Edit]) -> list[Candidate]:
    """No part of a span that is `known`, or that an earlier candidate has, is given again."""
    phrases = _PhraseIndex(sample)
    taken_spans = [(edit.side, name) for edit in known for name in (edit.span, edit.cue.spec)]
    candidates: list[Candidate] = []

    def add(proposed: Iterator[tuple[int, str]], most: int, *, only_artefacts: bool) -> None:
        limit = len(candidates) + most
        for side, phrase in proposed:
            if len(candidates) == limit:
                return
            if any(taken_side == side and _overlap(phrase, span) for taken_side, span in taken_spans):
                continue
            candidate = phrases.candidate(side, phrase)
            if candidate.evidence.artefact or not only_artefacts:
                candidates.append(candidate)
                taken_spans.extend([(side, candidate.span), (side, candidate.cue.text)])

    add(_by_answers(sample), _MOST_BY_ANSWERS, only_artefacts=False)
    # A cue that every text has goes with no answer, and the model may still hang on it.
    add(_at_edges(sample.examples), _MOST_AT_EDGES, only_artefacts=True)
    return candidates


class _PhraseIndex:
    """The rows of the sample that have each phrase."""

    def __init__(self, sample: Sample) -> None:
        self._examples = sample.examples
        self._assessors = Assessors(sample.survey)
        views = sample.survey.text_views
        self._matrices = [view.matrix.tocsc() for view in views]
        self._columns = [{feature.key: column for column, feature in enumerate(view.features)} for view in views]

    def candidate(self, side: int, phrase: str) -> Candidate:
        column = self._examples.columns.texts[side]
        pattern = grow(phrase, sample_texts(self._examples, column, self._rows_with(side, phrase)))
        if pattern.before or pattern.after:
            phrase = self._naming_word(side, phrase, pattern)
        rows = self._rows_with(side, phrase)
        evidence = self._assessors.assess(Suspect(Phrase(phrase), column, rows))
        return Candidate(Phrase(phrase), side, pattern, rows, evidence)

    def _naming_word(self, side: int, phrase: str, pattern: Pattern) -> str:
        """The word "phone" names "sent from my phone" better than "my" does: it is rarer elsewhere, and longer."""
        row_count = len(self._rows_with(side, phrase))
        pattern_words = filter(str.isalpha, (*words(phrase), *pattern.before, *pattern.after))
        names = [word for word in pattern_words if 0.9 <= len(self._rows_with(side, word)) / row_count <= 1.1]
        return max(names, key=len, default=phrase)

    def _rows_with(self, side: int, phrase: str) -> Indices:
        if phrase not in self._columns[side]:
            return np.array(Matcher([phrase]).rows(self._examples.sides[side])[0], np.int64)
        rows, _ = self._matrices[side][:, [self._columns[side][phrase]]].nonzero()
        return np.asarray(rows)


def _overlap(phrase: str, span: str) -> bool:
    return bool(Matcher([phrase]).spans(span) or Matcher([span]).spans(phrase))


def _by_answers(sample: Sample) -> Iterator[tuple[int, str]]:
    """The phrases that raise or lower each class's score most clearly, for one class after another."""
    views = sample.survey.text_views
    phrases = [(side, feature.key) for side, view in enumerate(views) for feature in view.features]
    is_common = np.concatenate([view.matrix.sum(0) for view in views]) >= _FEWEST_ROWS
    discounts = np.array([1 if phrase.isalnum() else _PHRASE_DISCOUNT for _, phrase in phrases])
    z_scores = np.concatenate(sample.associations) * (is_common * discounts)[:, None]
    by_class_and_direction = np.c_[z_scores, -z_scores].T
    rankings = []
    for scores in sorted(by_class_and_direction, key=lambda scores: -scores.max(initial=0)):
        ranked = np.argsort(-scores)[:_MOST_RANKED]
        rankings.append(ranked[scores[ranked] > _LEAST_Z_SCORE].tolist())
    return (phrases[index] for index in dict.fromkeys(in_turn(rankings)))


def _at_edges(examples: Examples) -> Iterator[tuple[int, str]]:
    """The common words that stand mostly near the start or the end of a text."""
    for side, texts in enumerate(examples.sides):
        split_texts = [list(filter(str.isalnum, words(text))) for text in texts]
        counts_anywhere = Counter(chain.from_iterable(split_texts))
        for edge in (slice(_EDGE), slice(-_EDGE, None)):
            counts_at_edge = Counter(word for text in split_texts for word in dict.fromkeys(text[edge]))
            for word, count in counts_at_edge.most_common(_COMMONEST_AT_EDGE):
                if count >= max(_FEWEST_AT_EDGE, counts_anywhere[word] / 2):
                    yield side, word
