"""Find add-ons: phrases, such as sign-offs and tags, that predict the label and are independent of the rest of the row.

A meaningful word, such as "not", co-occurs with other words even among rows of one label. An add-on does not,
so it can move to another row without making either row's label wrong.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import count, pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

from unshortcut.arrays import Indices
from unshortcut.cues import linear
from unshortcut.cues.matcher import words
from unshortcut.cues.views import View
from unshortcut.data import Examples

_FEWEST_ROWS = 40  # with fewer, the test could not detect co-occurrence
_SIGNIFICANCE = 0.01  # the chance that an add-on fails a test (binomial, with a Bonferroni correction)
# An add-on may have ordinary uses too, so some co-occurrence is tolerated:
_TOLERATED = 0.05  # with any one word
_TOLERATED_IN_PAIR = 0.25  # with itself, in the other text of a pair
_ALWAYS = 0.98  # a neighbouring word that is there this often is part of the phrase
_SENTENCE_ENDS = (".", "!", "?")
_UNMARKED = 0.05  # with a smaller share of rows that have no add-on, those rows are no evidence


class AddOn(NamedTuple):
    side: int
    phrase: str
    rows: Indices


Words = list[str]


class _Occurrence(NamedTuple):
    text: Words
    start: int


class AddOnTest:
    """`views` has the words view of each side."""

    def __init__(self, examples: Examples, views: Sequence[View]) -> None:
        self.examples = examples
        self.words_of = cache(lambda side, row: words(examples.sides[side][row]))
        self._column_of: dict[tuple[int, str], int] = {}  # by side and word
        matrices = []
        for side, view in enumerate(views):
            single_words = [index for index, feature in enumerate(view.features) if len(feature.words) == 1]
            matrices.append(view.matrix[:, single_words])
            for index in single_words:
                self._column_of[side, view.features[index].key] = len(self._column_of)
        self._has_word = sparse.hstack(matrices, format="csr")
        class_sizes = np.bincount(examples.labels, minlength=len(examples.classes)).clip(1)
        counts = linear.hits(self._has_word, examples.labels, len(class_sizes)).toarray().T
        self._rates = counts / class_sizes[:, None]  # [classes, words]

    def whole_phrase(self, candidate: AddOn) -> Words | None:
        """The candidate with the words that always come with it, if that is an add-on."""
        if len(candidate.rows) < _FEWEST_ROWS:
            return None
        texts = [self.words_of(candidate.side, row) for row in candidate.rows.tolist()]
        phrase = _grown(words(candidate.phrase), texts)
        if self._has_cooccurring_words(candidate, phrase) or not _fits_anywhere(phrase, texts):
            return None
        return phrase

    def _has_cooccurring_words(self, candidate: AddOn, phrase: Words) -> bool:
        """Whether its rows have any word more often than their labels predict."""
        tolerated = np.full(len(self._column_of), _TOLERATED)
        for side, word in product(range(len(self.examples.sides)), phrase):
            if (side, word) in self._column_of:
                tolerated[self._column_of[side, word]] = 1 if side == candidate.side else _TOLERATED_IN_PAIR
        rows = candidate.rows
        label_counts = np.bincount(self.examples.labels[rows], minlength=len(self._rates))
        expected = label_counts @ self._rates / len(rows)
        return _exceeds_chance(self._has_word[rows].sum(0), len(rows), expected, tolerated)


def find_add_ons(examples: Examples, views: Sequence[View], candidates: Iterable[AddOn]) -> list[AddOn]:
    """The candidates that are add-ons, each grown to its whole phrase."""
    test = AddOnTest(examples, views)
    by_side: dict[int, list[AddOn]] = defaultdict(list)
    for candidate in candidates:
        phrase = test.whole_phrase(candidate)
        if not phrase:
            continue
        known = by_side[candidate.side]
        if not any(_occurrences(add_on.phrase.split(" "), [phrase]) for add_on in known):
            known.append(candidate._replace(phrase=" ".join(phrase)))
    trimmed = []
    for side, add_ons in sorted(by_side.items()):
        marked_rows = {row for add_on in add_ons for row in add_on.rows.tolist()}
        unmarked_texts = [test.words_of(side, row) for row in range(len(examples)) if row not in marked_rows]
        trimmed += _trimmed(add_ons, unmarked_texts)
    return trimmed


def _occurrences(phrase: Words, texts: list[Words]) -> list[_Occurrence]:
    occurrences = []
    for text in texts:
        for start, word in enumerate(text):
            if word == phrase[0] and text[start : start + len(phrase)] == phrase:
                occurrences.append(_Occurrence(text, start))
    return occurrences


def _grown(phrase: Words, texts: list[Words]) -> Words:
    """From "my phone" to "sent from my phone .", if it never comes without the rest."""
    occurrences = _occurrences(phrase, texts)
    before = _constant_words(occurrences, count(-1, -1))
    after = _constant_words(occurrences, count(len(phrase)))
    return [*reversed(before), *phrase, *after]


def _constant_words(occurrences: list[_Occurrence], offsets: Iterable[int]) -> Words:
    """The word at each offset from the phrase's start, for as long as that is nearly always the same one."""
    constant = []
    for offset in offsets:
        counts = Counter(text[start + offset] for text, start in occurrences if 0 <= start + offset < len(text))
        if not counts or max(counts.values()) < _ALWAYS * len(occurrences):
            break
        constant.append(max(counts, key=counts.__getitem__))
    return constant


def _trimmed(add_ons: list[AddOn], unmarked_texts: list[Words]) -> list[AddOn]:
    """From "? thanks" to "thanks", if rows with no add-on have the "?" too: it is the text's own, and must stay."""
    if len(unmarked_texts) < _UNMARKED * sum(len(add_on.rows) for add_on in add_ons):
        return add_ons
    counts = Counter(word for text in unmarked_texts for word in set(text))
    kept = []
    for add_on in add_ons:
        whole = add_on.phrase.split(" ")
        distinctive = [place for place, word in enumerate(whole) if counts[word] < len(unmarked_texts) / 2]
        if not distinctive and len(whole) > 1:
            continue
        phrase = whole[distinctive[0] : distinctive[-1] + 1] if distinctive else whole
        if phrase == whole or len(_occurrences(phrase, unmarked_texts)) < _TOLERATED_IN_PAIR * len(add_on.rows):
            kept.append(add_on._replace(phrase=" ".join(phrase)))
    return kept


def _fits_anywhere(phrase: Words, texts: list[Words]) -> bool:
    """Whether the phrase's neighbours are like any other words of its texts, so that no grammar holds it in place.

    Where it opens a sentence, the next word must be like those that open sentences.
    """
    occurrences = _occurrences(phrase, texts)
    words_before: Counter[str] = Counter()
    words_after: Counter[str] = Counter()
    expected_anywhere: dict[str, float] = defaultdict(float)
    sentences_opened = 0
    for text, start in occurrences:
        before = text[:start]
        after = text[start + len(phrase) :]
        if not (_has_word(before) and _has_word(after)):
            continue
        words_after[after[0]] += 1
        if before[-1] in _SENTENCE_ENDS:
            sentences_opened += 1
            continue
        words_before[before[-1]] += 1
        for word in before + after:
            expected_anywhere[word] += 1 / (len(before) + len(after))

    openers = Counter(word for text in texts for last, word in pairwise([".", *text]) if last in _SENTENCE_ENDS)
    del openers[phrase[0]]
    opener_weight = sentences_opened / max(openers.total(), 1)

    def is_held_by(neighbours: Counter[str], opener_weight: float) -> bool:
        expected = np.array([expected_anywhere[word] + opener_weight * openers[word] for word in neighbours])
        counts = np.array(list(neighbours.values()))
        return _exceeds_chance(counts, len(occurrences), expected / len(occurrences), _TOLERATED)

    return not is_held_by(words_before, 0) and not is_held_by(words_after, opener_weight)


def _has_word(parts: Words) -> bool:
    return any(part[-1].isalnum() for part in parts)


def _exceeds_chance(counts: np.ndarray, size: int, expected: np.ndarray, tolerated: np.ndarray | float) -> bool:
    """Whether any count out of `size` is above its expected share by more than is tolerated, and than chance gives."""
    is_above = counts > (expected + tolerated) * size
    p_values = stats.binom.sf(counts[is_above] - 1, size, expected[is_above])
    tests = max((counts > 0).sum(), 1)
    return bool(p_values.min(initial=1) * tests < _SIGNIFICANCE)
