"""What `probe` tries: the words that go with a model's answers, the artefacts that the texts have, and named cues."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from unshortcut.arrays import Floats
from unshortcut.cues.kinds import Phrase
from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.spans import grow
from unshortcut.cues.views import View
from unshortcut.data import Examples
from unshortcut.discovery.assessors import Assessors, Suspect
from unshortcut.discovery.assessors.form import sample_texts
from unshortcut.discovery.survey import Survey
from unshortcut.edits.base import Edit

_FEWEST_ROWS = 3
_MOST_BY_ANSWERS = 24
_MOST_AT_EDGES = 3
_EDGE = 8  # words


class Candidate(NamedTuple):
    cue: Phrase
    side: int
    span: str
    artefact: str | None


def find_candidates(survey: Survey, probabilities: Floats, known: Sequence[Edit]) -> list[Candidate]:
    """The survey's rows are labelled with the model's answers. No part of a span that is `known` is given again."""
    examples, assessors = survey.examples, Assessors(survey)
    spans = [(edit.side, edit.span) for edit in known]

    def new(phrases: Iterator[tuple[int, str]]) -> Iterator[Candidate]:
        for side, phrase in phrases:
            if not any(own == side and Matcher(words(phrase)).spans(span) for own, span in spans):
                column, rows = examples.columns.texts[side], np.array(Matcher([phrase]).rows(examples.sides[side])[0])
                span = str(grow(phrase, sample_texts(examples, column, rows)))
                yield Candidate(
                    Phrase(phrase), side, span, assessors.assess(Suspect(Phrase(phrase), column, rows)).artefact
                )

    by_answers = islice(new(_by_answers(survey.text_views, probabilities)), _MOST_BY_ANSWERS)
    # A cue that every text has goes with no answer, and the model may still hang on it.
    at_edges = islice((candidate for candidate in new(_at_edges(examples)) if candidate.artefact), _MOST_AT_EDGES)
    chosen = []
    for candidate in chain(by_answers, at_edges):
        chosen.append(candidate)
        spans.append((candidate.side, candidate.span))
    return chosen


def _by_answers(views: Sequence[View], probabilities: Floats) -> Iterator[tuple[int, str]]:
    """Phrases, by how strongly they correlate with the probability of any class."""
    centred = (probabilities - probabilities.mean(0)) / (probabilities.std(0) + 1e-3)
    scored = []
    for side, view in enumerate(views):
        counts = view.matrix.sum(0)
        spread = np.sqrt(np.maximum(counts * (1 - counts / len(centred)), 1))
        for feature, count, score in zip(view.features, counts, (view.matrix.T @ centred).max(1) / spread, strict=True):
            if count >= _FEWEST_ROWS and score > 2:
                # Of the parts of one span, a single word is the best name for it.
                scored.append((score * (1.1 if feature.key.isalnum() else 1), side, feature.key))
    return ((side, phrase) for _, side, phrase in sorted(scored, reverse=True)[:500])


def _at_edges(examples: Examples) -> Iterator[tuple[int, str]]:
    """The common words that stand mostly near the start or the end of a text."""
    for side, texts in enumerate(examples.sides):
        split = [[word for word in words(text) if word.isalnum()] for text in texts]
        anywhere = Counter(word for parts in split for word in parts)
        for part in (slice(_EDGE), slice(-_EDGE, None)):
            common = Counter(word for parts in split for word in dict.fromkeys(parts[part])).most_common(12)
            yield from ((side, word) for word, count in common if count >= max(10, anywhere[word] / 2))
