"""Edits of a span: a word, the dateline or signature that it is part of, or a regular expression."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import filterfalse, islice
from statistics import mean
from typing import ClassVar, Self

import numpy as np

from unshortcut.arrays import Indices
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Expression
from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.spans import Finder, Union
from unshortcut.data import Examples
from unshortcut.edits.base import Edit, Row, Use, with_text
from unshortcut.edits.text import REACH, Pieces, put_in, replaced, some_words, stretch_outside, take_out, words_in
from unshortcut.errors import InputError

_MOST_OF_TEXT = 0.5  # a span that takes more of its text, and differs from row to row, is the text
_CHECKED_ROWS = 200
_MOVED = 0.4  # of a repair's copies have the span in any place, or the model would ignore it only in the usual one
NUMBERS = Expression(r"(?<!\d)(?!10\b)\d{2,}")  # those up to ten are often ratings or counts, and so the meaning


class SpanEdit(Edit):
    """It edits each text that has the cue, or else the last."""

    side: int
    uses: ClassVar[tuple[Use, ...]] = ("probe",)
    most_donors: ClassVar[int | None] = 50

    def __init__(self, cue: Cue, examples: Examples, side: int, finder: Finder) -> None:
        super().__init__(cue, examples, side)
        self.finder = finder

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return cue.is_span

    @classmethod
    def against(cls, cues: Sequence[Cue], examples: Examples) -> list[Self]:
        return [cls(cue, examples, *place) for cue in cues for place in places_of(cue, examples)]

    @property
    def span(self) -> str:
        return str(self.finder) if self.cue.is_span else self.cue.spec

    @cached_property
    def donors(self) -> list[Pieces]:
        """The spans of rows that have some or, if none has, the cue itself at the end."""
        having = filter(None, (take_out(self.finder, text)[1] for text in self.examples.sides[self.side]))
        return list(islice(having, self.most_donors)) or [[(1.0, f" {term}")] for term in self.cue.terms]

    @cached_property
    def _others(self) -> list[str]:
        texts = self.examples.sides[self.side][:_CHECKED_ROWS]
        return list(filterfalse(self.finder.spans, texts)) or [take_out(self.finder, text)[0] for text in texts]

    def other_words(self, size: int, place: str | None, draw: random.Random) -> str:
        """So many words in a row from a text without the cue."""
        return some_words(draw.choice(self._others), size, place, draw)


def places_of(cue: Cue, examples: Examples) -> list[tuple[int, Finder]]:
    """Each side that has the cue, with what finds it there; or else the last side."""
    places = []
    for side, texts in enumerate(examples.sides):
        finder = cue.finder(texts) or Matcher(cue.terms)
        having = list(islice(filter(finder.spans, texts), 1 if cue.terms else _CHECKED_ROWS))
        if having:
            _check_is_part(cue, finder, having)
            places.append((side, finder))
    return places or [(side, finder)]


def _check_is_part(cue: Cue, finder: Finder, texts: Sequence[str]) -> None:
    if cue.terms:  # a phrase grows only by what most of its uses share
        return
    matches = [" ".join(text[start:end] for start, end in finder.spans(text)) for text in texts]
    share = mean(len(match) / len(text) for match, text in zip(matches, texts, strict=True))
    if share > _MOST_OF_TEXT and len({re.sub(r"\d", "", match) for match in matches}) > len(matches) / 10:
        raise InputError(
            f"{cue.spec} matches {share:.0%} of each text that has it, so to edit it would take the meaning away too. "
            "Match the cue alone: leave out any .* around it."
        )


class Shuffle(SpanEdit):
    """Each row gets the spans of a random row in place of its own, so that they say nothing about the label."""

    name = "shuffle"
    uses = ("training", "stress", "repair")
    most_donors = None

    @classmethod
    def against(cls, cues: Sequence[Cue], examples: Examples) -> list[Self]:
        """The spans of one text move together, since one may stand in another's place."""
        by_side: dict[int, list[tuple[Cue, Finder]]] = defaultdict(list)
        for cue in cues:
            for side, finder in places_of(cue, examples):
                by_side[side].append((cue, finder))
        return [
            cls(found[0][0], examples, side, Union(finder for _, finder in found)) for side, found in by_side.items()
        ]

    def batch(self, examples: Examples, seed: int, *, misleading: bool) -> list[Row]:
        bare, pieces = zip(*map(self._without_spans, examples.sides[self.side]), strict=True)
        donors = np.random.default_rng(seed).permutation(len(examples))
        if misleading:
            donors = _of_other_classes(examples.labels, seed)
        texts = (put_in(text, pieces[donor] if donor >= 0 else []) for text, donor in zip(bare, donors, strict=True))
        return [with_text(row, self.side, text) for row, text in zip(examples.rows(), texts, strict=True)]

    def change(self, row: Row, draw: random.Random) -> Row | None:
        return self._with_pieces(row, draw.choice(self.donors)) if self.donors else None

    def copies(self, row: Row, draw: random.Random) -> tuple[Row, Row]:
        """One copy has a random row's span. The other has another row's or, more often, none."""
        first, second = (self.change(row, draw) or row for _ in range(2))
        if self.donors and draw.random() < _MOVED:
            place = draw.choice([0.0, draw.random() * min(1, REACH / max(len(row[self.side]), 1)), 1.0])
            piece = max((piece for _, piece in draw.choice(self.donors)), key=len).strip()
            first = self._with_pieces(row, [(place, f" {piece}" if place else f"{piece} ")])
        return first, second if draw.random() < 0.3 and first != second else self._with_pieces(row, [])

    def _with_pieces(self, row: Row, pieces: Pieces) -> Row:
        return with_text(row, self.side, put_in(self._without_spans(row[self.side])[0], pieces))

    def _without_spans(self, text: str) -> tuple[str, Pieces]:
        """A text that is nothing but the span keeps it, since it would otherwise say nothing."""
        bare, pieces = take_out(self.finder, text)
        return (bare, pieces) if bare.strip() else (text, [])


def _of_other_classes(labels: Indices, seed: int) -> Indices:
    """For each row, a random row of another class, or -1 where there is none."""
    random = np.random.default_rng(seed)
    donors = np.full(len(labels), -1)
    for label in np.unique(labels):
        others = np.flatnonzero(labels != label)
        if others.size:
            donors[labels == label] = random.choice(others, (labels == label).sum())
    return donors


class Remove(SpanEdit):
    """Delete the spans. The control deletes as many other words."""

    name = "remove"
    share = 1.0

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return cue.is_span or (bool(cue.terms) and examples.pairs is None)

    def change(self, row: Row, draw: random.Random) -> Row | None:
        text = row[self.side]
        while spans := self.finder.spans(text):  # a deletion can bring the words of a phrase together
            text = replaced(text, spans, [""] * len(spans))
        return None if text == row[self.side] else with_text(row, self.side, text)

    def control(self, row: Row, draw: random.Random) -> Row | None:
        text = row[self.side]
        stretch = stretch_outside(text, self.finder.spans(text), draw)
        return stretch and with_text(row, self.side, replaced(text, [stretch], [""]))


class Insert(SpanEdit):
    """Give a text the span of another, in the same place. The control puts other words there."""

    name = "insert"

    def change(self, row: Row, draw: random.Random) -> Row | None:
        text = row[self.side]
        if not self.donors or not text.strip() or self.finder.spans(text):
            return None
        return with_text(row, self.side, put_in(text, [self._piece(text, draw)]))

    def control(self, row: Row, draw: random.Random) -> Row | None:
        place, piece = self._piece(row[self.side], draw)
        other = self.other_words(len(words(piece)), None, draw)
        return with_text(row, self.side, put_in(row[self.side], [(place, f" {other}" if place else f"{other} ")]))

    def _piece(self, text: str, draw: random.Random) -> tuple[float, str]:
        return max(draw.choice(self.donors), key=lambda piece: len(piece[1]))


class InsertAtStart(Insert):
    """A model may read a cue in one place only, or never reach the place where the texts have it."""

    name = "insert at the start"
    place: ClassVar[float] = 0.0

    @classmethod
    def against(cls, cues: Sequence[Cue], examples: Examples) -> list[Self]:
        return [edit for edit in super().against(cues, examples) if not edit._repeats_insert()]

    def _repeats_insert(self) -> bool:
        return not self._typed and all(place == self.place for pieces in self.donors for place, _ in pieces)

    @cached_property
    def _typed(self) -> list[str]:
        """The cue as it was named, where its capitals may matter and no text has them."""
        found = "".join(piece for pieces in self.donors for _, piece in pieces)
        return [term for term in self.cue.terms if term != term.lower() and term not in found]

    def _piece(self, text: str, draw: random.Random) -> tuple[float, str]:
        piece = draw.choice(self._typed) if self._typed else super()._piece(text, draw)[1].strip()
        place = self.place * min(1, REACH / len(text)) if self.place < 1 else 1
        return place, f" {piece}" if place else f"{piece} "


class InsertInside(InsertAtStart):
    name = "insert inside"
    place = 0.5


class InsertAtEnd(InsertAtStart):
    name = "insert at the end"
    place = 1.0


class Exchange(SpanEdit):
    """Where a span differs from text to text, as a number does, each gets another text's."""

    name = "exchange"

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return isinstance(cue, Expression)

    @property
    def span(self) -> str:
        return "numbers" if self.cue == NUMBERS else super().span

    @cached_property
    def _matches(self) -> list[str]:
        return [text[start:end] for text in self.examples.sides[self.side] for start, end in self.finder.spans(text)]

    @property
    def varies(self) -> bool:
        return len(set(self._matches)) > 1

    def change(self, row: Row, draw: random.Random) -> Row | None:
        """What both texts of a pair have changes in both."""
        found = [self.finder.spans(text) for text in row]
        new = {row[self.side][start:end]: draw.choice(self._matches) for start, end in found[self.side]}
        return tuple(
            replaced(text, spans, [new.get(text[start:end], text[start:end]) for start, end in spans])
            for text, spans in zip(row, found, strict=True)
        )


class Replace(SpanEdit):
    """Put what another text has in that place for each span. The control replaces as many other words."""

    name = "swap"
    has_many_controls = False  # the words that it puts in may have a meaning, so those of its control may too

    def change(self, row: Row, draw: random.Random) -> Row | None:
        text = row[self.side]
        new = []
        spans = self.finder.spans(text)
        for start, end in spans:
            place = None
            if not text[:start].strip():
                place = "start"
            elif not text[end:].strip():
                place = "end"
            new.append(self.other_words(words_in(text, [(start, end)]), place, draw))
        return with_text(row, self.side, replaced(text, spans, new)) if spans else None

    def control(self, row: Row, draw: random.Random) -> Row | None:
        text = row[self.side]
        stretch = stretch_outside(text, self.finder.spans(text), draw)
        if not stretch:
            return None
        other = self.other_words(words_in(text, [stretch]), None, draw)
        return with_text(row, self.side, replaced(text, [stretch], [other]))


def without_cues(examples: Examples, cues: Sequence[Cue]) -> Examples:
    """The rows with every span of these cues removed."""
    edited = examples
    for edit in Remove.against(cues, examples):
        edited = edit(edited)
    return edited
