"""`Edit`: a seeded change of texts that knows what it does to the labels."""

import random
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from unshortcut.cues.matcher import Matcher, located_words, words
from unshortcut.cues.spans import Finder, Union
from unshortcut.cues.spelling import Spelling, can_be_misspelt, slip
from unshortcut.data import Examples, Indices

_GAP = re.compile(r"(?<=\S)\s")
_NOUN_FOLLOWS = re.compile(r"\s+(?!(to|the|a|an|and|in|as)\b)\w")
_REACH = 500  # characters within which a term is inserted, since a model may never read further


@dataclass(frozen=True)
class Edit(ABC):
    name: ClassVar = ""  # under which the rows that it changes are listed in a run
    side: int  # the text that it changes: 0, or 1 for the second of a pair

    def __call__(self, examples: Examples, seed: int = 0) -> Examples:
        """The edited examples. Each keeps its `origin`."""
        edited = examples.with_texts(self.side, self.texts(examples, seed))
        before, after = examples.sides[self.side], edited.sides[self.side]
        earlier = examples.edits or [""] * len(examples)
        names = [self.name if old != new else name for old, new, name in zip(before, after, earlier, strict=True)]
        return replace(edited, labels=self.labels(examples), edits=names if any(names) else None)

    @abstractmethod
    def texts(self, examples: Examples, seed: int) -> list[str]:
        """Each example's new text."""

    def labels(self, examples: Examples) -> Indices:
        """Each example's label after the edit. Only an edit that changes the meaning overrides this."""
        return examples.labels


@dataclass(frozen=True)
class Remove(Edit):
    """Delete phrases, and leave the rest of each text as it was."""

    name = "remove"
    phrases: Sequence[str | Finder]

    def texts(self, examples: Examples, seed: int) -> list[str]:
        matcher, edited = Union(self.phrases), []
        for text in examples.sides[self.side]:
            while spans := matcher.spans(text):  # a deletion can bring the words of a phrase together
                bounds = [0, *(bound for span in spans for bound in span), len(text)]
                text = join([text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)])
            edited.append(text)
        return edited


def join(pieces: list[str]) -> str:
    """Close the gaps between pieces of a text, with no doubled space and no two words run together."""
    text = pieces[0]
    for piece in pieces[1:]:
        if not piece or (text and piece[0].isspace()):
            text = text.rstrip() + piece
        elif not text:
            text = piece.lstrip()
        else:
            would_merge = words(text[-4:] + piece[:4]) != words(text[-4:]) + words(piece[:4])
            text += f" {piece}" if would_merge else piece
    return text


@dataclass(frozen=True)
class Shuffle(Edit):
    """Give each row the phrases of a random row in place of its own, so that they say nothing about the label."""

    name = "shuffle"
    phrases: Sequence[str | Finder]

    def texts(self, examples: Examples, seed: int) -> list[str]:
        matcher = Union(self.phrases)
        bare, taken = zip(*(take_out(matcher, text) for text in examples.sides[self.side]), strict=True)
        donors = np.random.default_rng(seed).permutation(len(examples)).tolist()
        return [put_in(text, taken[donor]) for text, donor in zip(bare, donors, strict=True)]


def take_out(matcher: Finder, text: str) -> tuple[str, list[tuple[float, str]]]:
    """The text without the phrases; and each phrase, with its relative position in that text from 0 to 1."""
    spans: list[tuple[int, int]] = []
    for start, stop in matcher.spans(text):
        start = len(text[:start].rstrip())  # the space before a phrase goes with it
        spans.append((spans.pop()[0] if spans and start <= spans[-1][1] else start, stop))
    bare, taken, end = "", [], 0
    for start, stop in spans:
        bare += text[end:start]
        end = stop if start else len(text) - len(text[stop:].lstrip())  # at the start, the space after it does
        taken.append((len(bare), text[start:end]))
    bare += text[end:]
    return bare, [(place / max(len(bare), 1), piece) for place, piece in taken]


def put_in(text: str, taken: list[tuple[float, str]]) -> str:
    gaps, size = [*(gap.start() for gap in _GAP.finditer(text)), len(text)], len(text)
    for position, piece in reversed(taken):
        place = min(gaps, key=lambda gap: abs(gap - position * size)) if position else 0
        text = text[:place] + piece + text[place:]
    return text


@dataclass(frozen=True)
class SwapAndInsert(Edit):
    """Each term becomes another or, one time in four, nothing. Half of the texts without one get one."""

    name = "swap or insert"
    terms: Sequence[str]

    def texts(self, examples: Examples, seed: int) -> list[str]:
        matcher, draw, edited = Matcher(self.terms), random.Random(seed), []
        for text in examples.sides[self.side]:
            spans = matcher.spans(text)
            for start, end in reversed(spans):
                if draw.random() < 0.25:
                    text = join([text[:start], text[end:]])
                else:
                    text = text[:start] + in_case_of(text[start:end], draw.choice(self.terms)) + text[end:]
            if not spans and draw.random() < 0.5:
                place = draw.choice([*(gap.start() for gap in _GAP.finditer(text, 0, _REACH)), len(text)])
                text = f"{text[:place]} {draw.choice(self.terms)}{text[place:]}"
            edited.append(text)
        return edited


@dataclass(frozen=True)
class SwapMates(Edit):
    """In half of the rows, each word becomes its mate: "she" and "he", "wife" and "husband"."""

    name = "swap"
    mates: Sequence[tuple[str, str]]

    def texts(self, examples: Examples, seed: int) -> list[str]:
        edited = list(examples.sides[self.side])
        # The same rows for a seed, so that both texts of a pair change together.
        rows = np.flatnonzero(np.random.default_rng(seed).random(len(edited)) < 0.5).tolist()
        for row, text in zip(rows, swap_mates(self.mates, [edited[row] for row in rows]), strict=True):
            edited[row] = text
        return edited


def swap_mates(mates: Sequence[tuple[str, str]], texts: Iterable[str]) -> Iterator[str]:
    mate_of = {word: mate for pair in reversed(mates) for word, mate in (pair, pair[::-1])}
    matcher = Matcher(mate_of)
    for text in texts:
        for start, end in reversed(matcher.spans(text)):
            mate = mate_of.get(" ".join(words(word := text[start:end])), word)
            if mate == "his" and word.lower() == "her" and not _NOUN_FOLLOWS.match(text, end):
                mate = "him"
            text = text[:start] + in_case_of(word, mate) + text[end:]
        yield text


@dataclass(frozen=True)
class Misspell(Edit):
    """Each text with no misspelling gets as large a share of them as a random text that has some."""

    name = "misspell"

    def texts(self, examples: Examples, seed: int) -> list[str]:
        spelling, draw = Spelling(examples), random.Random(seed)
        edited = list(examples.sides[self.side])
        found = [[word for word in located_words(text) if can_be_misspelt(word.text)] for text in edited]
        shares = [sum(spelling.is_misspelt(word.key) for word in own) / max(len(own), 1) for own in found]
        donors = [share for share in shares if share]
        for row, own in enumerate(found):
            if own and donors and not shares[row]:
                chosen = draw.sample(own, max(1, round(draw.choice(donors) * len(own))))
                for word in sorted(chosen, key=lambda word: -word.start):
                    edited[row] = edited[row][: word.start] + slip(word.text, draw) + edited[row][word.end :]
        return edited


def in_case_of(old: str, new: str) -> str:
    if old.isupper() and len(old) > 1:
        return new.upper()
    return new[0].upper() + new[1:] if old[0].isupper() else new
