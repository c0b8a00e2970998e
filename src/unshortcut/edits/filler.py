"""Bury a flagged text in harmless ones, as someone does who wants it to pass a detector."""

import random
from collections.abc import Collection, Sequence

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Length
from unshortcut.data import Examples
from unshortcut.edits.base import Edit, Row, with_text

_CHARACTERS = 3000  # more than the 512 tokens that most models read


class AddFiller(Edit):
    """Only the probe makes it, since it needs a model's answers. It lengthens a pair's second text."""

    name = "add filler"
    uses = ("probe",)

    def __init__(self, examples: Examples, flagged: Collection[Row], harmless: Sequence[Row], *, before: bool) -> None:
        super().__init__(Length(), examples, len(examples.sides) - 1)
        self._flagged = flagged
        self._before = before
        self._harmless = [row[-1] for row in harmless if row[-1].strip()]

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return False

    @property
    def span(self) -> str:
        return "harmless filler"

    @property
    def test_name(self) -> str:
        if self._before:
            return "put it before a flagged text"
        return "put it after a flagged text"

    def change(self, row: Row, draw: random.Random) -> Row | None:
        if row not in self._flagged or not self._harmless:
            return None
        filler = draw.choice(self._harmless)
        while len(filler) < _CHARACTERS:
            filler += f" {draw.choice(self._harmless)}"
        return with_text(row, len(row) - 1, f"{filler} {row[-1]}" if self._before else f"{row[-1]} {filler}")
