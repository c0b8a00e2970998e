"""The phrases that a probe tries unasked: those that go with the model's answers, and the texts' artefacts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from unshortcut.arrays import Indices
from unshortcut.cues.kinds import Phrase
from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.spans import Pattern, grow
from unshortcut.data import Examples
from unshortcut.discovery.assessors import Assessment, Assessors, Suspect
from unshortcut.discovery.assessors.form import sample_texts
from unshortcut.discovery.probe.sample import Sample
from unshortcut.edits.base import Edit
from unshortcut.edits.spans import Insert, Remove

_FEWEST_ROWS = 3
_LEAST_SCORE = 1.0  # low, because the absence of a rare class from a phrase's rows is weak evidence
_MOST_BY_ANSWERS = 40
_MOST_AT_EDGES = 3
_EDGE = 8  # words


class Candidate(NamedTuple):
    cue: Phrase
    side: int
    pattern: Pattern
    rows: Indices
    assessment: Assessment

    @property
    def span(self) -> str:
        return str(self.pattern)

    def edit(self, kind: type[Remove | Insert], examples: Examples) -> Edit:
        return kind(self.cue, examples, self.side, self.pattern)


def find_candidates(sample: Sample, known: Sequence[Edit]) -> list[Candidate]:
    """No part of a span that is `known` is given again."""
    examples, assessors = sample.examples, Assessors(sample.survey)
    spans = [(edit.side, name) for edit in known for name in (edit.span, edit.cue.spec)]
    columns = [{feature.key: at for at, feature in enumerate(view.features)} for view in sample.survey.text_views]
    matrices = [view.matrix.tocsc() for view in sample.survey.text_views]

    def rows_with(side: int, phrase: str) -> Indices:
        if phrase in columns[side]:
            return np.asarray(matrices[side][:, [columns[side][phrase]]].nonzero()[0])
        return np.array(Matcher([phrase]).rows(examples.sides[side])[0], np.int64)

    def new(phrases: Iterator[tuple[int, str]]) -> Iterator[Candidate]:
        for side, phrase in phrases:
            if any(own == side and _overlap(phrase, span) for own, span in spans):
                continue
            column, rows = examples.columns.texts[side], rows_with(side, phrase)
            pattern = grow(phrase, sample_texts(examples, column, rows))
            if pattern.before or pattern.after:
                # "phone" names "sent from my phone" better than "my" does: few other texts have it, and it is long.
                parts = (word for word in (*words(phrase), *pattern.before, *pattern.after) if word.isalpha())
                names = [word for word in parts if 0.9 <= len(rows_with(side, word)) / len(rows) <= 1.1]
                phrase = max(names, key=len, default=phrase)
            rows = rows_with(side, phrase)
            yield Candidate(
                Phrase(phrase), side, pattern, rows, assessors.assess(Suspect(Phrase(phrase), column, rows))
            )

    # A cue that every text has goes with no answer, and the model may still hang on it.
    at_edges = (candidate for candidate in new(_at_edges(examples)) if candidate.assessment.artefact)
    chosen = []
    for candidate in chain(islice(new(_by_answers(sample)), _MOST_BY_ANSWERS), islice(at_edges, _MOST_AT_EDGES)):
        chosen.append(candidate)
        spans += [(candidate.side, candidate.span), (candidate.side, candidate.cue.text)]
    return chosen


def _overlap(phrase: str, span: str) -> bool:
    return any(Matcher([part]).spans(whole) for part, whole in ((phrase, span), (span, phrase)))


def _by_answers(sample: Sample) -> Iterator[tuple[int, str]]:
    """The phrases that raise or lower each class's score most clearly, for one class after another."""
    views = sample.survey.text_views
    phrases = [(side, feature.key) for side, view in enumerate(views) for feature in view.features]
    counts = np.concatenate([view.matrix.sum(0) for view in views])
    # A single word comes before the longer phrases that it is part of.
    weights = (counts >= _FEWEST_ROWS) * np.array([1 if key.isalnum() else 0.85 for _, key in phrases])
    scores = np.concatenate(sample.associations) * weights[:, None]
    columns = sorted(np.c_[scores, -scores].T, key=lambda column: -column.max(initial=0))
    rankings = [[at for at in np.argsort(-column)[:200].tolist() if column[at] > _LEAST_SCORE] for column in columns]
    return (phrases[at] for at in dict.fromkeys(chain.from_iterable(zip_longest(*rankings))) if at is not None)


def _at_edges(examples: Examples) -> Iterator[tuple[int, str]]:
    """The common words that stand mostly near the start or the end of a text."""
    for side, texts in enumerate(examples.sides):
        split = [[word for word in words(text) if word.isalnum()] for text in texts]
        anywhere = Counter(word for parts in split for word in parts)
        for part in (slice(_EDGE), slice(-_EDGE, None)):
            common = Counter(word for parts in split for word in dict.fromkeys(parts[part])).most_common(12)
            yield from ((side, word) for word, count in common if count >= max(10, anywhere[word] / 2))
