"""Spans: the dateline, signature or template that a word is part of, and regular expressions."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mean
from typing import NamedTuple, Protocol

import regex

from unshortcut import log
from unshortcut.cues.matcher import Matcher, Span, Word, joined, located_words, words
from unshortcut.errors import InputError

_FEWEST = 10  # occurrences from which to learn a pattern
_USUAL = 0.8  # a neighbour that is there this often is part of the pattern
_LONGEST_PATTERN = 60  # words on each side
_CONTEXT = 2000  # characters, which hold those
_LONGEST_SLOT = 8  # words
_SLOTS = {"<NUMBER>": {"number"}, "<CAPITALS>": {"capitals"}, "<NAME>": {"capitals", "name", "number"}}
_ANYTHING = "<WORDS>"
_SENTENCE_ENDS = set(".!?。؟")


class Finder(Protocol):
    def spans(self, text: str) -> list[Span]:
        """The start and end of each match, in order."""


class Union:
    """Finds whatever any of its parts does. Phrases with no pattern around them are found in one pass."""

    def __init__(self, parts: Iterable[Finder]) -> None:
        parts = list(parts)
        bare = [part for part in parts if isinstance(part, Pattern) and not part.before + part.after]
        self._finders = [Matcher(part.phrase for part in bare), *(part for part in parts if part not in bare)]

    def spans(self, text: str) -> list[Span]:
        return joined(span for finder in self._finders for span in finder.spans(text))


class Regex:
    """A user's expression. Some take exponential time, so each text gets a second, and the average one far less."""

    def __init__(self, pattern: str) -> None:
        try:
            self._compiled = regex.compile(pattern)
        except (regex.error, RecursionError, OverflowError) as error:
            raise InputError(f"regex:{pattern} is not a regular expression ({error}). Correct it.") from None
        self._seconds_left = 5.0

    def __str__(self) -> str:
        return f"regex:{self._compiled.pattern}"

    def spans(self, text: str) -> list[Span]:
        started = time.process_time()
        try:
            found = [match.span() for match in self._compiled.finditer(text, timeout=1) if match[0]]
            self._seconds_left += 0.002 - (time.process_time() - started)
        except TimeoutError:
            self._seconds_left = 0
        if self._seconds_left <= 0:
            fix = "Simplify it: nested repeats such as (a+)+ are the usual cause."
            raise InputError(f"regex:{self._compiled.pattern} takes too long, as on {log.excerpt(text)}. {fix}")
        return found


@dataclass(frozen=True)
class Pattern:
    """A phrase, and what usually surrounds it: fixed words, and slots such as <NUMBER>. Each side reads outwards.

    It matches the phrase, with as much of the surroundings as is there.
    """

    phrase: str
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = " ".join([*reversed(self.before), self.phrase, *self.after])
        return str(regex.sub(r"(?<=[\p{Han}\p{Hiragana}\p{Katakana}ー]) (?=\P{Latin})", "", text))

    @property
    def has_slot(self) -> bool:
        return any(step in (*_SLOTS, _ANYTHING) for step in (*self.before, *self.after))

    @property
    def fixed_words(self) -> list[str]:
        steps = [*reversed(self.before), self.phrase, *self.after]
        return [step for step in steps if step not in (*_SLOTS, _ANYTHING)]

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher([self.phrase])

    def spans(self, text: str) -> list[Span]:
        phrase_spans = self._matcher.spans(text)
        if not self.before and not self.after:
            return phrase_spans
        words_to_read = max(_most_words(self.before), _most_words(self.after)) + 1
        grown = []
        for start, end in phrase_spans:
            before, after = surroundings(text, (start, end), words_to_read)
            words_before = _reach(self.before, before)
            words_after = _reach(self.after, after)
            if words_before:
                start = before[words_before - 1].start
            if words_after:
                end = after[words_after - 1].end
            grown.append((start, end))
        return joined(grown)


class Surroundings(NamedTuple):
    before: list[Word]  # outwards
    after: list[Word]


def grow(phrase: str, texts: Sequence[str]) -> Pattern:
    """The pattern around a phrase in these texts. Its first or its last use in each counts, whichever shows more."""
    phrase = " ".join(words(phrase))
    matcher = Matcher([phrase])
    uses = [(text, spans) for text, spans in zip(texts, map(matcher.spans, texts), strict=True) if spans]
    if len(uses) < _FEWEST:
        return Pattern(phrase)
    by_first = _pattern_around(phrase, [surroundings(text, spans[0], _LONGEST_PATTERN) for text, spans in uses])
    if all(len(spans) == 1 for _, spans in uses):
        return by_first
    by_last = _pattern_around(phrase, [surroundings(text, spans[-1], _LONGEST_PATTERN) for text, spans in uses])
    return max(by_first, by_last, key=lambda pattern: len(pattern.before) + len(pattern.after))


def _pattern_around(phrase: str, uses: Sequence[Surroundings]) -> Pattern:
    sides_before = [use.before for use in uses]
    sides_after = [use.after for use in uses]
    before = _steps(sides_before)
    after = _steps(sides_after)
    while before and before[-1] in _SENTENCE_ENDS:  # that mark closes the text's own last sentence
        before.pop()
    are_long = mean(len(use.before) + len(use.after) for use in uses) > 3 * _LONGEST_SLOT
    if len(before) + len(after) >= 2 and are_long:  # a fixed phrase near an end takes the few words between
        for steps, sides in ((before, sides_before), (after, sides_after)):
            gaps = [len(side) - _reach(steps, side) for side in sides]
            if mean(0 < gap <= _LONGEST_SLOT / 2 for gap in gaps) >= _USUAL:
                steps.append(_ANYTHING)
    return Pattern(phrase, tuple(before), tuple(after))


def surroundings(text: str, span: Span, most: int) -> Surroundings:
    """Up to so many words on each side. Only those are split, since the text may be long."""
    start, end = span
    left = text[max(start - _CONTEXT, 0) : start]
    right = text[end : end + _CONTEXT]
    first = start - len(left) + sum(map(len, left.rsplit(None, most)[:-most]))
    last = end + len(right) - sum(map(len, right.split(None, most)[most:]))
    return Surroundings(located_words(text, first, start)[::-1][:most], located_words(text, end, last)[:most])


def _steps(sides: list[list[Word]]) -> list[str]:
    """Take fixed words and slots, outwards, for as long as most occurrences have them."""
    steps: list[str] = []
    least = _USUAL * len(sides)
    while True:
        if any(sides):
            word, count = Counter(side[0].key for side in sides if side).most_common(1)[0]
        else:
            word = ""
            count = 0
        slots = {slot: sum(_size(slot, side) for side in sides) for slot in _SLOTS if _is_slot(slot, sides, least)}
        step = word if count >= least else max(slots, key=slots.__getitem__, default=None)  # the narrowest of equals
        if step is None or (steps and steps[-1] in _SLOTS and step in _SLOTS):
            return steps
        steps.append(step)
        sides = [side[size:] for side in sides if (size := _size(step, side))]


def _is_slot(slot: str, sides: list[list[Word]], least: float) -> bool:
    """Any sentence may start with a name, so a name is a slot only if the text or a fixed word ends it."""
    following_words: Counter[str] = Counter()
    for side in sides:
        size = _size(slot, side)
        if size:
            following_words[side[size].key if size < len(side) else ""] += 1
    if slot == "<NAME>":
        return max(following_words.values(), default=0) >= least
    return following_words.total() >= least


def _most_words(steps: Sequence[str]) -> int:
    """That these fixed words and slots can cover."""
    return sum(_LONGEST_SLOT if step in (*_SLOTS, _ANYTHING) else 1 for step in steps)


def _reach(steps: Sequence[str], side: list[Word]) -> int:
    """How many words of one side the steps match."""
    reach = 0
    for step in steps:
        size = _size(step, side[reach:])
        if not size:
            break
        reach += size
    return reach


def _size(step: str, side: list[Word]) -> int:
    """How many words one step matches. A slot takes the marks between its words too."""
    if step == _ANYTHING:
        return len(side) if len(side) <= _LONGEST_SLOT else 0
    if step not in _SLOTS:
        return int(bool(side) and side[0].key == step)
    size = 0
    for distance, word in enumerate(side[:_LONGEST_SLOT]):
        if _shape(word.text) in _SLOTS[step]:
            size = distance + 1
        elif word.text not in ",./:-'" or distance != size or not distance:
            break
    return size


def _shape(word: str) -> str:
    if any(map(str.isdigit, word)):
        return "number"
    if word.isupper() and len(word) > 1:
        return "capitals"
    return "name" if word[0].isupper() else "other"
