"""Split text into words, and find phrases in it. The audit and the edits share this, so they always agree."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, compress, count
from typing import NamedTuple

import numpy as np
import regex

from unshortcut.arrays import Indices

# Scripts written without spaces, with the Japanese length, repeat and voicing marks that belong to none of them.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc\uff70\u3006\u3031-\u3035"
_EMOJI = r"\p{Extended_Pictographic}\p{Regional_Indicator}"
_CLITICS = r"n't\b|'(?:s|re|ve|ll|d|m)\b"
_BEFORE_NT = r"(?!(?<=n)'t)"  # ends "don't" after "do"
_WORD = regex.compile(
    rf"{_CLITICS}|(?=[{_UNSPACED}{_EMOJI}])\X|\p{{Hangul}}+|[\w--[{_UNSPACED}\p{{Hangul}}]]+{_BEFORE_NT}|[^\s\x1c-\x1f]"
    .replace("'", "['\u2019\uff07]"),
    regex.V1 | regex.IGNORECASE,
)  # fmt: skip
_ASCII_WORD = re.compile(rf"{_CLITICS}|\w+{_BEFORE_NT}|\S")  # the same for ASCII, and much faster
# Marks that writers may leave out: Arabic vowels and tatweel, Hebrew points, emoji selectors, the dot of Turkish İ.
_OPTIONAL = regex.compile(r"[\u064b-\u065f\u0670\u0640[\p{Hebrew}&&\p{Mn}]\ufe0e\ufe0f]|(?<=i)\u0307", regex.V1)
_FEW_PHRASES = 50  # with fewer, a substring test that rules a text out is quicker than splitting it


Span = tuple[int, int]


class Word(NamedTuple):
    key: str  # normalised
    text: str
    start: int
    end: int


def words(text: str) -> list[str]:
    """The text's words and punctuation marks, normalised for case, letter width and optional marks.

    "n't", each emoji and each character of a script without spaces count as words.
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    found: list[str] = []
    for piece in text.split():  # one curly quote must not put a whole text on the slow path
        found += _ASCII_WORD.findall(piece.lower()) if piece.isascii() else map(_normalized, _WORD.findall(piece))
    return found


@lru_cache(maxsize=256)
def located_words(text: str, start: int = 0, end: int | None = None) -> list[Word]:
    """Of the text, or of a part of it. An edit and its controls ask for the same ones."""
    part = text[start:end]
    offsets = (_offsets(part) + start).tolist()
    return [Word(key, text[start:to], start, to) for key, (start, to) in zip(words(part), offsets, strict=True)]


@lru_cache(maxsize=2048)
def _recent_words(text: str) -> list[str]:
    """A probe looks for many phrases in the same texts."""
    return words(text)


@lru_cache(maxsize=2048)
def _offsets(text: str) -> Indices:
    """The start and end of each of `words(text)`: [words, 2]."""
    if text.isascii():
        ends = chain.from_iterable(map(re.Match.span, _ASCII_WORD.finditer(text.lower())))
        return np.fromiter(ends, np.int64).reshape(-1, 2)
    found: list[Span] = []
    for piece in re.finditer(r"\S+", text):
        if piece[0].isascii():
            matches = _ASCII_WORD.finditer(piece[0].lower())
        else:
            matches = _WORD.finditer(piece[0])
        found += [(piece.start() + word.start(), piece.start() + word.end()) for word in matches]
    return np.array(found, np.int64).reshape(-1, 2)


def joined(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with those that overlap or touch made one."""
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], end)
        else:
            found.append((start, end))
    return found


@lru_cache(maxsize=2**16)
def _normalized(word: str) -> str:
    folded = unicodedata.normalize("NFKC", word).casefold().replace("\u2019", "'").replace("\u0131", "i")
    bare = unicodedata.normalize("NFKC", _OPTIONAL.sub("", unicodedata.normalize("NFC", folded)))
    return bare if _WORD.findall(bare) == [bare] else word  # "…" must not become three words


class Matcher:
    """Finds phrases as sequences of whole `words`. Offsets refer to the text as it was given."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self.phrases = list(map(words, phrases))
        self._numbers: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._sizes: dict[str, set[int]] = defaultdict(set)  # of the phrases that start with each word
        for number, phrase in enumerate(self.phrases):
            if phrase:
                self._numbers[tuple(phrase)].append(number)
                self._sizes[phrase[0]].add(len(phrase))

    def rows(self, texts: Sequence[str]) -> list[list[int]]:
        """For each phrase, the positions of the texts that contain it."""
        found: list[list[int]] = [[] for _ in self.phrases]
        for row, text in enumerate(texts):
            for number in {number for number, _ in self._matches(text)}:
                found[number].append(row)
        return found

    def spans(self, text: str) -> list[Span]:
        """The start and end of each match, in order. Matches that overlap or touch are joined."""
        matches = self._matches(text)
        if not matches:
            return []
        offsets = _offsets(text)
        return joined(
            (offsets.item(start, 0), offsets.item(start + len(self.phrases[phrase]) - 1, 1))
            for phrase, start in matches
        )

    def _matches(self, text: str) -> list[tuple[int, int]]:
        """The number of each phrase that is found, with the position of its first word."""
        first_words = self._sizes
        if text.isascii() and len(first_words) <= _FEW_PHRASES and not any(map(text.lower().__contains__, first_words)):
            return []
        parts = _recent_words(text)
        places = compress(count(), map(first_words.__contains__, parts))
        starts = ((start, size) for start in places for size in first_words[parts[start]] if start + size <= len(parts))
        return [
            (phrase, start)
            for start, size in starts
            for phrase in self._numbers.get(tuple(parts[start : start + size]), ())
        ]
