"""Add-ons: words that go with the label and with nothing else in the row, as a sign-off or a tag does.

A word that means something, such as "not", keeps company with other words even among rows of one label.
An add-on does not, so it can move to another row without making either row's label wrong.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import regex
from scipy import sparse, stats

from unshortcut.data.rows import Indices, Rows
from unshortcut.data.words import pattern, words
from unshortcut.shortcuts.views import Matrix, View

_FEWEST_ROWS = 40  # with fewer, the test could not show that a word keeps company
_LEVEL = 0.01  # the chance that an add-on fails a test (binomial, with a Bonferroni correction)
# An add-on may have ordinary uses too. So much company is put down to those:
_STRAY = 0.05  # of any one word
_ECHOED = 0.25  # of itself, in the other text of a pair
_ALWAYS = 0.98  # a neighbour that is there this often is part of the phrase
_UNMARKED = 0.05  # with fewer rows left over than this, nearly every row trades an add-on for another
_GAP = regex.compile(r"(?<=\S)\s")


class AddOn(NamedTuple):
    side: int
    phrase: str
    rows: Indices


def find_add_ons(rows: Rows, texts: Sequence[View], candidates: Iterable[tuple[int, str, Indices]]) -> list[AddOn]:
    """`texts` has the text view of each side. A candidate is a side, a phrase and the rows that have it there."""
    words_of = cache(lambda side, row: words(rows.sides[side][row]))
    names = [(side, name) for side, view in enumerate(texts) for _, name in view.features]
    single = [at for at, (_, name) in enumerate(names) if " " not in name]
    company = sparse.hstack([view.matrix for view in texts], format="csr")[:, single]
    place = {names[at]: number for number, at in enumerate(single)}
    rates = np.stack([company[rows.labels == label].mean(0) for label in range(len(rows.classes))])
    found: list[AddOn] = []
    for side, phrase, having in candidates:
        if len(having) < _FEWEST_ROWS:
            continue
        parts = [words_of(side, row) for row in having.tolist()]
        whole = _grown(words(phrase), parts)
        if any(own.side == side and _places(own.phrase.split(" "), [whole]) for own in found):
            continue
        allowed = np.full(len(single), _STRAY)
        for other, word in product(range(len(texts)), whole):
            if (other, word) in place:
                allowed[place[other, word]] = 1 if other == side else _ECHOED
        expected = rates[rows.labels[having]].mean(0)
        if not _stands_out(company[having].sum(0), len(having), expected, allowed) and _fits_anywhere(whole, parts):
            found.append(AddOn(side, " ".join(whole), having))
    trimmed = []
    for side in range(len(texts)):
        own = [add_on for add_on in found if add_on.side == side]
        marked = {row for add_on in own for row in add_on.rows.tolist()}
        trimmed += _trimmed(own, [words_of(side, row) for row in range(len(rows)) if own and row not in marked])
    return trimmed


def presence(add_ons: Sequence[AddOn], size: int) -> Matrix:
    """[rows, add-ons]."""
    having = np.concatenate([add_on.rows for add_on in add_ons]).astype(np.int32)
    starts = np.cumsum([0, *(len(add_on.rows) for add_on in add_ons)], dtype=np.int32)
    return sparse.csc_array((np.ones(len(having), np.float32), having, starts), (size, len(add_ons))).tocsr()


def shuffle(rows: Rows, add_ons: Sequence[AddOn], seed: int) -> Rows:
    """Give each row the add-ons of a random row in place of its own, so that they tell nothing of the label."""
    donors = np.random.default_rng(seed).permutation(len(rows)).tolist()
    sides = list(rows.sides)
    for side, texts in enumerate(sides):
        phrases = sorted((add_on.phrase for add_on in add_ons if add_on.side == side), key=len, reverse=True)
        if phrases:
            finder = pattern(*phrases)
            bare, taken = zip(*(_take_out(finder, text) for text in texts), strict=True)
            sides[side] = [_put_in(text, taken[donor]) for text, donor in zip(bare, donors, strict=True)]
    return replace(rows, texts=list(sides[0]), pairs=list(sides[1]) if rows.pairs else None)


def _places(phrase: list[str], texts: list[list[str]]) -> list[tuple[list[str], int]]:
    return [(text, at) for text in texts for at in range(len(text)) if text[at : at + len(phrase)] == phrase]


def _grown(phrase: list[str], texts: list[list[str]]) -> list[str]:
    """From "my phone" to "sent from my phone .", if it never comes without the rest."""
    places = _places(phrase, texts)
    for offset, step in ((-1, -1), (len(phrase), 1)):
        while near := Counter(text[at + offset] for text, at in places if 0 <= at + offset < len(text)):
            word, count = near.most_common(1)[0]
            if count < _ALWAYS * len(places):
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
        phrase = whole[own[0] : own[-1] + 1] if own else whole[:1] * (len(whole) == 1)
        if phrase == whole or (phrase and len(_places(phrase, unmarked)) < _ECHOED * len(add_on.rows)):
            kept.append(add_on._replace(phrase=" ".join(phrase)))
    return kept


def _fits_anywhere(phrase: list[str], texts: list[list[str]]) -> bool:
    """Inside a text, its neighbours are like any other words of that text: no grammar holds it in place."""
    places, size = _places(phrase, texts), len(phrase)
    inner = [(text, at) for text, at in places if all(map(_has_word, (text[:at], text[at + size :])))]
    usual: dict[str, float] = defaultdict(float)
    for text, at in inner:
        for word in text[:at] + text[at + size :]:
            usual[word] += 1 / (len(text) - size) / len(places)
    for offset in (-1, size):
        near = Counter(text[at + offset] for text, at in inner)
        if _stands_out(np.array(list(near.values())), len(places), np.array([usual[word] for word in near]), _STRAY):
            return False
    return True


def _has_word(parts: list[str]) -> bool:
    return any(part[-1].isalnum() for part in parts)


def _stands_out(seen: np.ndarray, size: int, expected: np.ndarray, allowed: np.ndarray | float) -> bool:
    """Whether any count of `size` is above its expected share by more than is allowed, and more than by chance."""
    above = seen > (expected + allowed) * size
    p_values = stats.binom.sf(seen[above] - 1, size, expected[above])
    return bool(p_values.min(initial=1) * max((seen > 0).sum(), 1) < _LEVEL)


def _take_out(finder: Any, text: str) -> tuple[str, list[tuple[float, str]]]:
    """The text without its add-ons; and each one, with how far into that text it stood, from 0 to 1."""
    spans: list[list[int]] = []
    for found in finder.finditer(text, overlapped=True):
        start = len(text[: found.start()].rstrip())  # the space before it goes along
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], found.end())
        else:
            spans.append([start, found.end()])
    bare, taken, end = "", [], 0
    for start, stop in spans:
        bare += text[end:start]
        end = stop if start else len(text) - len(text[stop:].lstrip())  # at the start, the space after it does
        taken.append((len(bare), text[start:end]))
    bare += text[end:]
    return bare, [(place / max(len(bare), 1), piece) for place, piece in taken]


def _put_in(text: str, taken: list[tuple[float, str]]) -> str:
    gaps = [*(gap.start() for gap in _GAP.finditer(text)), len(text)]
    size = len(text)
    for share, piece in reversed(taken):
        place = min(gaps, key=lambda gap: abs(gap - share * size)) if share else 0
        text = text[:place] + piece + text[place:]
    return text
