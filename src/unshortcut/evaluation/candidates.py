"""What `probe` tries: the words that go with a model's answers, the artefacts that the texts have, and named cues."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from unshortcut.cues.add_ons import AddOn, find_add_ons
from unshortcut.cues.artefacts import why_artefact
from unshortcut.cues.cue import Cue
from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.spans import Finder, grow
from unshortcut.cues.views import View, words_view
from unshortcut.data import Examples
from unshortcut.evaluation.predictions import Floats

_FEWEST_ROWS = 3
_MOST_BY_ANSWERS = 24
_MOST_AT_EDGES = 3
_EDGE = 8  # words


class Candidate(NamedTuple):
    cue: Cue
    finder: Finder
    span: str
    side: int
    artefact: str | None


def named(cue: Cue, examples: Examples) -> Iterator[Candidate]:
    """A phrase or an expression, in each text that has it; or else in the last."""
    finders = [cue.finder(texts) for texts in examples.sides]
    sides = [side for side, texts in enumerate(examples.sides) if any(map(finders[side].spans, texts))]
    for side in sides or [len(finders) - 1]:
        yield Candidate(cue, finders[side], str(finders[side]), side, "named")


def found(examples: Examples, probabilities: Floats, known: Sequence[Candidate]) -> list[Candidate]:
    """`examples` are labelled with the model's answers. Nothing that is part of a `known` span is given again."""
    views = [words_view(examples, column) for column in examples.columns.texts]
    chosen = list(known)

    def new(phrases: Iterator[tuple[int, str]]) -> Iterator[Candidate]:
        for side, phrase in phrases:
            if not any(each.side == side and Matcher(words(phrase)).spans(each.span) for each in chosen):
                yield _grown(phrase, side, examples)

    for candidate in islice(new(_by_answers(views, probabilities)), _MOST_BY_ANSWERS):
        chosen.append(candidate)
    # A cue that every text has goes with no answer, and the model may still hang on it.
    for candidate in islice((each for each in new(_at_edges(examples)) if each.artefact), _MOST_AT_EDGES):
        chosen.append(candidate)
    return _with_add_ons(chosen[len(known) :], examples, views)


def _grown(phrase: str, side: int, examples: Examples) -> Candidate:
    texts = examples.sides[side]
    having = [texts[row] for row in Matcher([phrase]).rows(texts)[0][:60]]
    pattern = grow(phrase, having)
    return Candidate(Cue("terms", terms=(phrase,)), pattern, str(pattern), side, why_artefact(pattern, having))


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


def _with_add_ons(candidates: list[Candidate], examples: Examples, views: Sequence[View]) -> list[Candidate]:
    """A word that is independent of the words around it is no part of what the text says."""
    open_ones = [each for each in candidates if not each.artefact]
    if np.bincount(examples.labels, minlength=len(examples.classes)).min() == 0:
        return candidates
    tried = [
        AddOn(each.side, each.cue.terms[0], np.array(Matcher(each.cue.terms).rows(examples.sides[each.side])[0]))
        for each in open_ones
    ]
    add_ons = {(each.side, each.phrase) for each in find_add_ons(examples, views, tried)}
    return [
        each._replace(artefact="independent of the text")
        if each in open_ones and (each.side, each.span) in add_ons
        else each
        for each in candidates
    ]
