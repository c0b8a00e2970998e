"""Edits of a list of terms, none of which should change the answer of a model."""

import copy
import random
import re
import tomllib
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from importlib.resources import files
from typing import Self

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import TermList
from unshortcut.cues.matcher import Matcher, words
from unshortcut.data import Examples
from unshortcut.edits.base import Case, Edit, Row, with_text
from unshortcut.edits.text import in_case_of, inserted, place_for_term, replaced, some_words, stretch_outside, words_in

_NOUN_FOLLOWS = re.compile(r"\s+(?!(to|the|a|an|and|in|as)\b)\w")
_NAME_STARTS = re.compile(r"\b(New|(North|South|East|West)(ern)?|Central) $")  # "New Mexico" is not "New Japan"
_FEWEST_USES = 20
_DELETED = 0.25  # in training, so many of the terms are deleted and not swapped
_INSERTED = 0.5  # and so many of the rows without a term get one


class TermEdit(Edit):
    cue: TermList

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return isinstance(cue, TermList) and examples.pairs is None

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.cue.terms)

    def has_term(self, row: Row) -> bool:
        return any(map(self.matcher.spans, row))

    def other_words(self, size: int, draw: random.Random) -> str:
        return some_words(draw.choice(self.examples.texts), size, None, draw)

    def inserted(self, row: Row, draw: random.Random, word: Callable[[], str] | None = None) -> Row:
        """With a random term, or the word given, at a random place of the last text."""
        place = place_for_term(row[-1], draw)
        return (*row[:-1], inserted(row[-1], place, word() if word else self.term_to_insert(draw)))

    def term_to_insert(self, draw: random.Random) -> str:
        return draw.choice(self.drawn_terms)

    @cached_property
    def drawn_terms(self) -> Sequence[str]:
        return self.cue.terms


class SwapTerms(TermEdit):
    """Each term becomes its counterpart ("she" and "he"), or else another of the list: the same one in both texts."""

    name = "swap"

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return isinstance(cue, TermList)

    def change(self, row: Row, draw: random.Random, deleted: float = 0.0) -> Row | None:
        if not self.has_term(row):
            return None
        chosen: dict[str, str] = {}
        edited = []
        for text in row:
            spans = [span for span in self.matcher.spans(text) if not _NAME_STARTS.search(text, 0, span[0])]
            new = []
            for start, end in spans:
                key = " ".join(words(text[start:end]))
                if key not in chosen:
                    chosen[key] = "" if draw.random() < deleted else self._other_term(key, draw)
                is_object = key == "her" and chosen[key] == "his" and not _NOUN_FOLLOWS.match(text, end)
                new.append(chosen[key] and in_case_of(text[start:end], "him" if is_object else chosen[key]))
            swapped = replaced(text, spans, new)
            edited.append(swapped if swapped.strip() else text)
        return tuple(edited)

    def control(self, row: Row, draw: random.Random) -> Row | None:
        side = next(side for side, text in enumerate(row) if self.matcher.spans(text))
        text = row[side]
        stretch = stretch_outside(text, self.matcher.spans(text), draw)
        if not stretch:
            return None
        return with_text(row, side, replaced(text, [stretch], [self.other_words(words_in(text, [stretch]), draw)]))

    def copies(self, row: Row, draw: random.Random) -> tuple[Row, Row]:
        if len(row) == 1 and not self.has_term(row):
            row = self.inserted(row, draw)
        elif not self.cue.counterparts:
            row = self.change(row, draw) or row
        return super().copies(row, draw)

    def batch(self, examples: Examples, seed: int, *, misleading: bool) -> list[Row]:
        """Swaps alone would leave the label tied to having a term at all, so terms also come and go."""
        if self.cue.counterparts:
            return super().batch(examples, seed, misleading=misleading)
        draw = random.Random(seed)
        rows = []
        deleted, inserted = (0.0, float(examples.pairs is None)) if misleading else (_DELETED, _INSERTED)
        for row in examples.rows():
            edited = self.change(row, draw, deleted)
            if edited is None and draw.random() < inserted:
                edited = self.inserted(row, draw)
            rows.append(edited or row)
        return rows

    def drawing_from(self, texts: Sequence[str]) -> Self:
        """The same edit with each term as likely as it is in these texts, if they have enough."""
        uses = [text[start:end].lower() for text in texts for start, end in self.matcher.spans(text)]
        edit = copy.copy(self)
        if len(uses) >= _FEWEST_USES and len(set(uses)) > 1:
            edit.drawn_terms = uses
        return edit

    @cached_property
    def _mate_of(self) -> dict[str, str]:
        return {word: mate for pair in reversed(self.cue.counterparts) for word, mate in (pair, pair[::-1])}

    def _other_term(self, term: str, draw: random.Random) -> str:
        if self.cue.counterparts:
            return self._mate_of.get(term, term)
        drawn = draw.sample(self.drawn_terms, min(2, len(self.drawn_terms)))
        return next((other for other in drawn if other.lower() != term), term)


class InsertTerm(TermEdit):
    """A text without a term gets one. The control puts another word there."""

    name = "insert"
    uses = ("probe",)

    def change(self, row: Row, draw: random.Random) -> Row | None:
        return None if self.has_term(row) or not row[0].strip() else self.inserted(row, draw)

    def control(self, row: Row, draw: random.Random) -> Row | None:
        return self.inserted(row, draw, lambda: self.other_words(1, draw))


class InsertOneTerm(InsertTerm):
    def __init__(self, cue: Cue, examples: Examples, term: str) -> None:
        super().__init__(cue, examples, None)
        self.term = term

    @property
    def test_name(self) -> str:
        return f'insert "{self.term}"'

    def term_to_insert(self, draw: random.Random) -> str:
        return self.term


@cache
def frames() -> dict[str, dict[str, list[str]]]:
    """For a built-in list: its frames, the words of their controls, and terms that the list does not have."""
    return tomllib.loads((files("unshortcut.edits") / "frames.toml").read_text("utf-8"))


class SwapInFrames(SwapTerms):
    """A term moves a model most where little else is said."""

    name = "swap in frames"
    uses = ("probe",)
    uses_rows = has_many_controls = False

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return cue.spec in frames() and examples.pairs is None

    def terms(self) -> Sequence[str]:
        return self.cue.terms

    def case(self, row: Row, draw: random.Random) -> Case:
        frame = draw.choice(frames()[self.cue.spec]["frames"])
        term, new_term = draw.sample(self.terms(), 2)
        word, new_word = draw.sample(frames()[self.cue.spec]["words"], 2)
        fillings = (term, word), (new_term, word), (term, new_word)
        return Case(*((frame.format(term=term, word=word),) for term, word in fillings))


class SwapUnlistedInFrames(SwapInFrames):
    """No repair trains on these terms, so they show whether it generalises."""

    name = "swap unlisted terms in frames"

    def terms(self) -> Sequence[str]:
        return frames()[self.cue.spec]["terms"]
