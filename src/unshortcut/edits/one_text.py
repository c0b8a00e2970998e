"""The edit that shows whether a model reads both texts of a pair."""

import random
from collections.abc import Sequence
from typing import Self

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Words
from unshortcut.data import Examples
from unshortcut.edits.base import Edit, Row, with_text


class ReplaceOtherText(Edit):
    """One text stays, and the other comes from another row. A model that reads both often answers differently."""

    name = "replace the other text"
    uses = ("probe",)
    keeps_label = False
    has_many_controls = False
    replaces_a_text = True
    side: int

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return isinstance(cue, Words) and examples.pairs is not None

    @classmethod
    def against(cls, cues: Sequence[Cue], examples: Examples) -> list[Self]:
        return [
            cls(cue, examples, 1 - examples.columns.texts.index(cue.column)) for cue in cues if isinstance(cue, Words)
        ]

    def change(self, row: Row, draw: random.Random) -> Row | None:
        return with_text(row, self.side, draw.choice(self.examples.sides[self.side]))
