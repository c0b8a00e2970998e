"""`Edit`: a seeded change of a cue in rows, with its effect on the label and its control."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple, Self, get_args

from unshortcut.cues.cue import Cue
from unshortcut.data import Examples
from unshortcut.edits.text import with_word_repeated

Row = tuple[str, ...]  # a text, or a pair
Use = Literal["training", "probe", "stress", "repair"]


class Case(NamedTuple):
    before: Row
    after: Row
    control: Row


class Edit(ABC):
    """An edit is a subclass with `fits` and `change`, and a line in `registry.py`. The rest has defaults.

    Training and stress sets call it on a batch of rows, the probe takes a `case` of each row, and a repair `copies`.
    """

    name: ClassVar[str]
    uses: ClassVar[tuple[Use, ...]] = get_args(Use)
    keeps_label: ClassVar[bool] = True
    share: ClassVar[float] = 0.5  # of the rows that it changes in training
    uses_rows: ClassVar[bool] = True  # False where a case is not made from the row that is given
    replaces_a_text: ClassVar[bool] = False  # of a pair. An honest model's answer should then change
    has_many_controls: ClassVar[bool] = True  # False where a control belongs to one draw of the edit

    def __init__(self, cue: Cue, examples: Examples, side: int | None) -> None:
        """`side` is the text that it changes: 0, 1 for the second of a pair, or None for both."""
        self.cue = cue
        self.examples = examples
        self.side = side

    @classmethod
    @abstractmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        """Whether it edits this cue."""

    @classmethod
    def against(cls, cues: Sequence[Cue], examples: Examples) -> list[Self]:
        """The edits of this kind for cues that it fits."""
        return [cls(cue, examples, None) for cue in cues]

    @abstractmethod
    def change(self, row: Row, draw: random.Random) -> Row | None:
        """None where the row has no place for the edit."""

    def control(self, row: Row, draw: random.Random) -> Row | None:
        """An edit of like size that leaves the cue alone. `draw` starts as it did for `change`."""
        side = len(row) - 1 if self.side is None else self.side
        return with_text(row, side, with_word_repeated(row[side], draw))

    def another_way(self, row: Row) -> Row | None:
        """For an edit that changes more than its cue: a second one, which must move the model the same way."""
        return None

    @property
    def span(self) -> str:
        """The cue, for display."""
        return self.cue.spec

    @property
    def test_name(self) -> str:
        return self.name

    def case(self, row: Row, draw: random.Random) -> Case | None:
        seed = draw.random()
        after = self.change(row, random.Random(seed))
        control = after and self.control(row, random.Random(seed))
        return Case(row, after, control) if after and control else None

    def copies(self, row: Row, draw: random.Random) -> tuple[Row, Row]:
        """Two rows that differ only in the cue."""
        return row, self.change(row, draw) or row

    def __call__(self, examples: Examples, seed: int = 0, *, misleading: bool = False) -> Examples:
        """The rows with the cue made uninformative or, if `misleading`, changed wherever it can be."""
        before = examples.rows()
        after = self.batch(examples, seed, misleading=misleading)
        earlier = examples.edits or [""] * len(examples)
        names = [self.name if old != new else name for old, new, name in zip(before, after, earlier, strict=True)]
        return replace(examples.with_rows(after, range(len(examples))), edits=names if any(names) else None)

    def batch(self, examples: Examples, seed: int, *, misleading: bool) -> list[Row]:
        draw = random.Random(seed)
        rows = []
        for row in examples.rows():
            is_chosen = misleading or draw.random() < self.share
            changed = self.change(row, draw) if is_chosen else None
            rows.append(changed or row)
        return rows


def with_text(row: Row, side: int, text: str) -> Row:
    return (*row[:side], text, *row[side + 1 :])
