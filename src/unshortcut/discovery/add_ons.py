"""Find add-ons: phrases, such as sign-offs and tags, that predict the label and are independent of the rest of the row.

A meaningful word, such as "not", co-occurs with other words even among rows of one label. An add-on does not,
so it can move to another row without making either row's label wrong.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise, product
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


class AddOnTest:
    """`texts` has the words view of each side."""

    def __init__(self, examples: Examples, texts: Sequence[View]) -> None:
        self.examples, self.words_of = examples, cache(lambda side, row: words(examples.sides[side][row]))
        features = [(side, feature) for side, view in enumerate(texts) for feature in view.features]
        single = [at for at, (_, feature) in enumerate(features) if len(feature.words) == 1]
        self._has_word = sparse.hstack([view.matrix for view in texts], format="csr")[:, single]
        self._place = {(features[at][0], features[at][1].key): number for number, at in enumerate(single)}
        sizes = np.bincount(examples.labels, minlength=len(examples.classes)).clip(1)
        self._rates = linear.hits(self._has_word, examples.labels, len(sizes)).toarray().T / sizes[:, None]

    def whole_phrase(self, candidate: AddOn) -> list[str] | None:
        """The candidate with the words that always come with it, if that is an add-on."""
        side, phrase, rows = candidate
        if len(rows) < _FEWEST_ROWS:
            return None
        texts = [self.words_of(side, row) for row in rows.tolist()]
        whole = _grown(words(phrase), texts)
        allowed = np.full(len(self._place), _TOLERATED)
        for other, word in product(range(len(self.examples.sides)), whole):
            if (other, word) in self._place:
                allowed[self._place[other, word]] = 1 if other == side else _TOLERATED_IN_PAIR
        expected = np.bincount(self.examples.labels[rows], minlength=len(self._rates)) @ self._rates / len(rows)
        keeps_company = _exceeds_chance(self._has_word[rows].sum(0), len(rows), expected, allowed)
        return whole if not keeps_company and _fits_anywhere(whole, texts) else None


def find_add_ons(examples: Examples, texts: Sequence[View], candidates: Iterable[AddOn]) -> list[AddOn]:
    """The candidates that are add-ons, each grown to its whole phrase."""
    test, found = AddOnTest(examples, texts), defaultdict[int, list[AddOn]](list)
    for candidate in candidates:
        known, whole = found[candidate.side], test.whole_phrase(candidate)
        if whole and not any(_occurrences(add_on.phrase.split(" "), [whole]) for add_on in known):
            known.append(candidate._replace(phrase=" ".join(whole)))
    trimmed = []
    for side, add_ons in sorted(found.items()):
        marked = {row for add_on in add_ons for row in add_on.rows.tolist()}
        unmarked = [test.words_of(side, row) for row in range(len(examples)) if add_ons and row not in marked]
        trimmed += _trimmed(add_ons, unmarked)
    return trimmed


def _occurrences(phrase: list[str], texts: list[list[str]]) -> list[tuple[list[str], int]]:
    starts = ((text, at) for text in texts for at, word in enumerate(text) if word == phrase[0])
    return [(text, at) for text, at in starts if text[at : at + len(phrase)] == phrase]


def _grown(phrase: list[str], texts: list[list[str]]) -> list[str]:
    """From "my phone" to "sent from my phone .", if it never comes without the rest."""
    occurrences = _occurrences(phrase, texts)
    for offset, step in ((-1, -1), (len(phrase), 1)):
        while near := Counter(text[at + offset] for text, at in occurrences if 0 <= at + offset < len(text)):
            word, count = near.most_common(1)[0]
            if count < _ALWAYS * len(occurrences):
                break
            phrase, offset = [word, *phrase] if step < 0 else [*phrase, word], offset + step
    return phrase


def _trimmed(found: list[AddOn], unmarked: list[list[str]]) -> list[AddOn]:
    """From "? thanks" to "thanks", if rows with no add-on have the "?" too: it is the text's own, and must stay."""
    if len(unmarked) < _UNMARKED * sum(len(add_on.rows) for add_on in found):
        return found
    counts = Counter(word for text in unmarked for word in set(text))
    kept = []
    for add_on in found:
        whole = add_on.phrase.split(" ")
        own = [at for at, word in enumerate(whole) if counts[word] < len(unmarked) / 2]
        if not own and len(whole) > 1:
            continue
        phrase = whole[own[0] : own[-1] + 1] if own else whole
        if phrase == whole or (len(_occurrences(phrase, unmarked)) < _TOLERATED_IN_PAIR * len(add_on.rows)):
            kept.append(add_on._replace(phrase=" ".join(phrase)))
    return kept


def _fits_anywhere(phrase: list[str], texts: list[list[str]]) -> bool:
    """Whether the phrase's neighbours are like any other words of its texts, so that no grammar holds it in place.

    Where it opens a sentence, the next word must be like those that open sentences.
    """
    occurrences, size = _occurrences(phrase, texts), len(phrase)
    inner = [(text, at) for text, at in occurrences if all(map(_has_word, (text[:at], text[at + size :])))]
    opening = [(text, at) for text, at in inner if text[at - 1] in _SENTENCE_ENDS]
    within = [(text, at) for text, at in inner if text[at - 1] not in _SENTENCE_ENDS]
    usual: dict[str, float] = defaultdict(float)
    for text, at in within:
        for word in text[:at] + text[at + size :]:
            usual[word] += 1 / (len(text) - size)
    openers = Counter(word for text in texts for last, word in pairwise([".", *text]) if last in _SENTENCE_ENDS)
    del openers[phrase[0]]
    before, after = Counter(text[at - 1] for text, at in within), Counter(text[at + size] for text, at in inner)
    for near, share in ((before, 0), (after, len(opening) / max(openers.total(), 1))):
        expected = np.array([usual[word] + share * openers[word] for word in near]) / len(occurrences)
        if _exceeds_chance(np.array(list(near.values())), len(occurrences), expected, _TOLERATED):
            return False
    return True


def _has_word(parts: list[str]) -> bool:
    return any(part[-1].isalnum() for part in parts)


def _exceeds_chance(seen: np.ndarray, size: int, expected: np.ndarray, allowed: np.ndarray | float) -> bool:
    """Whether any count of `size` is above its expected share by more than is allowed, and more than by chance."""
    above = seen > (expected + allowed) * size
    p_values = stats.binom.sf(seen[above] - 1, size, expected[above])
    return bool(p_values.min(initial=1) * max((seen > 0).sum(), 1) < _SIGNIFICANCE)
