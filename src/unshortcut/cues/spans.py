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
        found, steps = self._matcher.spans(text), (self.before, self.after)
        if not any(steps):
            return found
        most = max(sum(_LONGEST_SLOT if step in (*_SLOTS, _ANYTHING) else 1 for step in own) for own in steps) + 1
        grown = []
        for start, end in found:
            before, after = surroundings(text, (start, end), most)
            left, right = _reach(self.before, before), _reach(self.after, after)
            grown.append((before[left - 1].start if left else start, after[right - 1].end if right else end))
        return joined(grown)


class Surroundings(NamedTuple):
    before: list[Word]  # outwards
    after: list[Word]


def grow(phrase: str, texts: Sequence[str]) -> Pattern:
    """The pattern around a phrase in these texts. Its first or its last use in each counts, whichever shows more."""
    matcher = Matcher([phrase := " ".join(words(phrase))])
    uses = [(text, found) for text in texts if (found := matcher.spans(text))]
    if len(uses) < _FEWEST:
        return Pattern(phrase)
    patterns = []
    for end in (0, -1) if any(found[1:] for _, found in uses) else (0,):
        chosen = [surroundings(text, found[end], _LONGEST_PATTERN) for text, found in uses]
        before, after = _steps([place.before for place in chosen]), _steps([place.after for place in chosen])
        while before and before[-1] in _SENTENCE_ENDS:  # that mark closes the text's own last sentence
            before.pop()
        if len(before) + len(after) >= 2:  # a fixed phrase near an end takes the few words between
            for steps, sides in (
                (before, [place.before for place in chosen]),
                (after, [place.after for place in chosen]),
            ):
                gaps = [len(side) - _reach(steps, side) for side in sides]
                is_short = mean(0 < gap <= _LONGEST_SLOT / 2 for gap in gaps) >= _USUAL
                if is_short and mean(len(place.before) + len(place.after) for place in chosen) > 3 * _LONGEST_SLOT:
                    steps.append(_ANYTHING)
        patterns.append(Pattern(phrase, tuple(before), tuple(after)))
    return max(patterns, key=lambda pattern: len(pattern.before) + len(pattern.after))


def surroundings(text: str, span: Span, most: int) -> Surroundings:
    """Up to so many words on each side. Only those are split, since the text may be long."""
    start, end = span
    left, right = text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT]
    first = start - len(left) + sum(map(len, left.rsplit(None, most)[:-most]))
    last = end + len(right) - sum(map(len, right.split(None, most)[most:]))
    return Surroundings(located_words(text, first, start)[::-1][:most], located_words(text, end, last)[:most])


def _steps(sides: list[list[Word]]) -> list[str]:
    """Take fixed words and slots, outwards, for as long as most occurrences have them."""
    steps: list[str] = []
    least = _USUAL * len(sides)
    while True:
        word, count = Counter(side[0].key for side in sides if side).most_common(1)[0] if any(sides) else ("", 0)
        slots = {slot: sum(_size(slot, side) for side in sides) for slot in _SLOTS if _is_slot(slot, sides, least)}
        step = word if count >= least else max(slots, key=slots.__getitem__, default=None)  # the narrowest of equals
        if step is None or (steps and steps[-1] in _SLOTS and step in _SLOTS):
            return steps
        steps.append(step)
        sides = [side[size:] for side in sides if (size := _size(step, side))]


def _is_slot(slot: str, sides: list[list[Word]], least: float) -> bool:
    """Any sentence may start with a name, so a name is a slot only if the text or a fixed word ends it."""
    following = Counter(side[size].key if size < len(side) else "" for side in sides if (size := _size(slot, side)))
    return (max(following.values(), default=0) if slot == "<NAME>" else following.total()) >= least


def _reach(steps: Sequence[str], side: list[Word]) -> int:
    """How many words of one side the steps match."""
    reach = 0
    for step in steps:
        if not (size := _size(step, side[reach:])):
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
    for at, word in enumerate(side[:_LONGEST_SLOT]):
        if _shape(word.text) in _SLOTS[step]:
            size = at + 1
        elif word.text not in ",./:-'" or at != size or not at:
            break
    return size


def _shape(word: str) -> str:
    if any(map(str.isdigit, word)):
        return "number"
    return "capitals" if word.isupper() and len(word) > 1 else "name" if word[0].isupper() else "other"
