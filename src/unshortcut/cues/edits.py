"""`Edit`: a seeded change of texts that knows what it does to the labels."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unshortcut.cues.matcher import Matcher, words
from unshortcut.data import Examples, Indices

_GAP = re.compile(r"(?<=\S)\s")


@dataclass(frozen=True)
class Edit(ABC):
    side: int  # the text that it changes: 0, or 1 for the second of a pair

    def __call__(self, examples: Examples, seed: int = 0) -> Examples:
        """The edited examples. Each keeps its `origin`."""
        edited = examples.with_texts(self.side, self.texts(examples, seed))
        return replace(edited, labels=self.labels(examples))

    @abstractmethod
    def texts(self, examples: Examples, seed: int) -> list[str]:
        """Each example's new text."""

    def labels(self, examples: Examples) -> Indices:
        """Each example's label after the edit. Only an edit that changes the meaning overrides this."""
        return examples.labels


@dataclass(frozen=True)
class Remove(Edit):
    """Delete phrases, and leave the rest of each text as it was."""

    phrases: Sequence[str]

    def texts(self, examples: Examples, seed: int) -> list[str]:
        matcher, edited = Matcher(self.phrases), []
        for text in examples.sides[self.side]:
            while spans := matcher.spans(text):  # a deletion can bring the words of a phrase together
                bounds = [0, *(bound for span in spans for bound in span), len(text)]
                text = _join([text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True)])
            edited.append(text)
        return edited


def _join(pieces: list[str]) -> str:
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

    phrases: Sequence[str]

    def texts(self, examples: Examples, seed: int) -> list[str]:
        matcher = Matcher(self.phrases)
        bare, taken = zip(*(_take_out(matcher, text) for text in examples.sides[self.side]), strict=True)
        donors = np.random.default_rng(seed).permutation(len(examples)).tolist()
        return [_put_in(text, taken[donor]) for text, donor in zip(bare, donors, strict=True)]


def _take_out(matcher: Matcher, text: str) -> tuple[str, list[tuple[float, str]]]:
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


def _put_in(text: str, taken: list[tuple[float, str]]) -> str:
    gaps, size = [*(gap.start() for gap in _GAP.finditer(text)), len(text)], len(text)
    for position, piece in reversed(taken):
        place = min(gaps, key=lambda gap: abs(gap - position * size)) if position else 0
        text = text[:place] + piece + text[place:]
    return text
