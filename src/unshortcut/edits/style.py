"""Edits of how a text is written. No edit elsewhere has their size, so their control says one word twice."""

import random
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Self

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Length, Misspellings, Style
from unshortcut.cues.matcher import Word, located_words
from unshortcut.cues.spelling import Spelling, can_be_misspelt, slip
from unshortcut.data import Examples
from unshortcut.edits.base import Edit, Row, Use, with_text
from unshortcut.edits.text import REACH, replaced

_INVISIBLE = str.maketrans("", "", "\u200b\u2060\ufeff\u00ad")
_TO_KEYBOARD = str.maketrans(dict(zip("\u2018\u2019\u201c\u201d\u2013\u2014\u2026", [*"''\"\"--", "..."], strict=True)))
_TO_TYPOGRAPHIC = str.maketrans("'\"", "\u2019\u201d")


class Restyle(Edit):
    side: int
    uses: ClassVar[tuple[Use, ...]] = ("probe", "repair")
    target: ClassVar[Cue] = Style()

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return cue == cls.target

    @classmethod
    def against(cls, cues: Sequence[Cue], examples: Examples) -> list[Self]:
        return [cls(cls.target, examples, side) for side in range(len(examples.sides))]

    def change(self, row: Row, draw: random.Random) -> Row | None:
        text = self.restyle(row[self.side], draw)
        if text.strip() and row[self.side].strip():
            return with_text(row, self.side, text)
        return None

    @abstractmethod
    def restyle(self, text: str, draw: random.Random) -> str: ...


class ChangeCase(Restyle):
    name = "change the case"

    def restyle(self, text: str, draw: random.Random) -> str:
        return text.capitalize() if text.islower() else text.lower()


class UpperCase(Restyle):
    name = "upper case"

    def restyle(self, text: str, draw: random.Random) -> str:
        return text.upper()


class ChangeLastMark(Restyle):
    name = "change the last mark"

    def restyle(self, text: str, draw: random.Random) -> str:
        return f"{text.rstrip()}." if text.rstrip()[-1:].isalnum() else text.rstrip(".!? \n")


class DoubleSpaces(Restyle):
    name = "double the spaces"

    def restyle(self, text: str, draw: random.Random) -> str:
        return text.replace(" ", "  ")


class TidySpaces(Restyle):
    """Line breaks, tabs, runs of spaces and invisible characters tell where a text came from."""

    name = "tidy the white space"

    def restyle(self, text: str, draw: random.Random) -> str:
        return " ".join(text.translate(_INVISIBLE).split())


class BreakLine(Restyle):
    name = "break a line"

    def restyle(self, text: str, draw: random.Random) -> str:
        if "\n" in text:
            return text
        first, end, rest = text.partition(". ")
        return f"{first}.\n{rest}" if end else f"{text}\n"


class ChangeQuotes(Restyle):
    """Typographic marks become those of a keyboard or, in a text that has none, the other way."""

    name = "change the quotes"

    def restyle(self, text: str, draw: random.Random) -> str:
        plain = text.translate(_TO_KEYBOARD)
        return plain if plain != text else text.translate(_TO_TYPOGRAPHIC)


class Repeat(Restyle):
    """It grows no longer than the table's longest text, which is known to fit the model."""

    name = "repeat the text"
    target = Length()

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self.examples.sides[self.side]))

    def restyle(self, text: str, draw: random.Random) -> str:
        longer = f"{text} {text} "[: self._longest + 1].rpartition(" ")[0]
        return longer if len(longer) > 1.2 * len(text) else text

    def another_way(self, row: Row) -> Row:
        """To repeat a text also adds to its evidence. A word that says nothing does not."""
        added = self.restyle(row[self.side], random.Random())[len(row[self.side]) :]
        return with_text(row, self.side, row[self.side] + " thing" * max(len(added.split()), len(added) // 6))


class Misspell(Restyle):
    name = "misspell a word"
    uses = Edit.uses
    target = Misspellings()
    has_many_controls = False

    def restyle(self, text: str, draw: random.Random) -> str:
        found = _long_words(text[:REACH])
        return _with_slips(text, [draw.choice(found)], draw) if found else text

    def control(self, row: Row, draw: random.Random) -> Row | None:
        """The same word is deleted. A model that only fails to read it loses no more by a slip."""
        word = draw.choice(_long_words(row[self.side][:REACH]) or [Word("", "", 0, 0)])
        return with_text(row, self.side, replaced(row[self.side], [(word.start, word.end)], [""]))

    def batch(self, examples: Examples, seed: int, *, misleading: bool) -> list[Row]:
        """Each text with no misspelling gets as large a share of them as a random text that has some."""
        spelling = Spelling(examples)
        draw = random.Random(seed)
        rows = examples.rows()
        by_row = list(map(_long_words, examples.sides[self.side]))
        shares = [sum(spelling.is_misspelt(word.key) for word in found) / max(len(found), 1) for found in by_row]
        donors = [share for share in shares if share]
        for row_index, found in enumerate(by_row):
            if found and donors and not shares[row_index]:
                chosen = draw.sample(found, max(1, round(draw.choice(donors) * len(found))))
                rows[row_index] = with_text(
                    rows[row_index], self.side, _with_slips(rows[row_index][self.side], chosen, draw)
                )
        return rows


def _long_words(text: str) -> list[Word]:
    return [word for word in located_words(text) if can_be_misspelt(word.text)]


def _with_slips(text: str, chosen: Sequence[Word], draw: random.Random) -> str:
    for word in sorted(chosen, key=lambda word: -word.start):
        text = text[: word.start] + slip(word.text, draw) + text[word.end :]
    return text
