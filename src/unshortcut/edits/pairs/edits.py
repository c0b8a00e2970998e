"""The edits that make counter pairs, and that show whether a model compares two texts or counts what they share.

From a matching row (a, b) and a change of meaning, (a', b') still matches, and (a', b) and (a, b') do not.
Each text then appears with both labels, so only comparing the two tells the label.
"""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, Self

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Overlap, Phrase, Words
from unshortcut.data import Examples
from unshortcut.edits.base import Case, Edit, Row, Use, with_text
from unshortcut.edits.pairs import rewrites
from unshortcut.edits.pairs.lexicon import Lexicon
from unshortcut.edits.pairs.table import Pair, PairTable, pair_table

Rewrite = Callable[[Pair, Lexicon, random.Random], Pair | None]
_LONGEST = 2000  # characters


class PairEdit(Edit):
    """Its rows are added to a table, and do not replace the rows that they are made from."""

    keeps_label = has_many_controls = False
    rewrite: ClassVar[Rewrite]
    rows_per_example: ClassVar[float]  # at most
    changes_meaning: ClassVar[bool] = True
    self_paired: ClassVar[float] = 0.0  # how often it starts from any text paired with itself
    needs_english: ClassVar[bool] = False
    differs_by_a_word: ClassVar[bool] = False  # as true paraphrases do too
    probed_as: ClassVar[str] = ""

    def __init__(self, cue: Cue, examples: Examples, table: PairTable) -> None:
        super().__init__(cue, examples, None)
        self.table = table

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return cue == Overlap()

    @classmethod
    def suits(cls, table: PairTable) -> bool:
        return table.lexicon.has_spaces and (table.lexicon.is_english or not cls.needs_english)

    @classmethod
    def against(cls, cues: Sequence[Cue], examples: Examples) -> list[Self]:
        table = pair_table(examples)
        return [cls(cues[0], examples, table)] if table and cls.suits(table) else []

    @property
    def span(self) -> str:
        return self.cue.form or self.cue.spec

    @property
    def test_name(self) -> str:
        return self.probed_as or self.name

    def start(self, row: Row, draw: random.Random) -> Row:
        """The matching pair to edit, where a text is paired with itself."""
        return self.table.with_itself(row, draw)

    def change(self, row: Row, draw: random.Random, rewrite: Rewrite | None = None) -> Row | None:
        if max(map(len, row)) > _LONGEST:
            return None
        return (rewrite or type(self).rewrite)(row, self.table.lexicon, draw)

    def made_from(self, row: Row, edited: Row) -> list[tuple[Row, bool]]:
        """The new rows, each with whether it matches."""
        mismatches = [(edited[0], row[1]), (row[0], edited[1])] if self.changes_meaning else []
        return [(edited, True), *((pair, False) for pair in mismatches)]

    def case(self, row: Row, draw: random.Random) -> Case | None:
        """The change in one text breaks the match. The control makes it in both, and keeps the match."""
        row = self.start(row, draw) if self.self_paired else row
        edited = self.change(row, draw)
        if not edited:
            return None
        hypothesis = 1 - self.table.premise
        return Case(row, with_text(row, hypothesis, edited[hypothesis]), edited)


class Reorder(PairEdit):
    name = "order"
    probed_as = "reorder one text"
    rewrite = rewrites.reorder
    rows_per_example = 0.2


class ReorderCopy(Reorder):
    name = "self-pair"
    probed_as = "reorder a copy of the text"
    rows_per_example = 0.45
    self_paired = 1.0


class MoveHarmlessly(PairEdit):
    name = "harmless move"
    uses = ("training", "stress", "repair")
    rewrite = rewrites.move_harmlessly
    rows_per_example = 0.1
    changes_meaning = False
    self_paired = 0.7
    needs_english = True


class Substitute(PairEdit):
    name = "substitution"
    uses = ("training", "repair")
    rewrite = rewrites.substitute
    rows_per_example = 0.45
    differs_by_a_word = True

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return isinstance(cue, Words)


class Negate(PairEdit):
    """In pairs, "not" must keep its meaning, so it goes into both texts and not in and out of one."""

    name = "negation"
    uses: ClassVar[tuple[Use, ...]] = ("training", "repair")
    rewrite = rewrites.negate
    rows_per_example = 0.15
    needs_english = differs_by_a_word = True

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return cue == Phrase("not") and examples.pairs is not None


class NegateOne(Negate):
    name = "negate one text"
    uses = ("probe",)

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return cue == Overlap()


class NegateBoth(Negate):
    """The control says "also" for "not"."""

    name = "negate both texts"
    uses = ("probe",)
    keeps_label = True

    @classmethod
    def fits(cls, cue: Cue, examples: Examples) -> bool:
        return cue == Overlap() or super().fits(cue, examples)

    @classmethod
    def against(cls, cues: Sequence[Cue], examples: Examples) -> list[Self]:
        return super().against([Phrase("not", grows=False)], examples)

    def control(self, row: Row, draw: random.Random) -> Row | None:
        return self.change(row, draw, partial(rewrites.negate, word="also"))

    def case(self, row: Row, draw: random.Random) -> Case | None:
        return Edit.case(self, row, draw)


class EntailmentEdit(PairEdit):
    """It edits one text, and needs a premise that may say more than the hypothesis.

    A model that is trained from scratch on a small table does not learn these, so training does not use them.
    """

    uses: ClassVar[tuple[Use, ...]] = ("repair",)
    needs_english = True

    @classmethod
    def suits(cls, table: PairTable) -> bool:
        return table.is_entailment and super().suits(table)

    def start(self, row: Row, draw: random.Random) -> Row:
        return (draw.choice(row),) * 2

    def change(self, row: Row, draw: random.Random, rewrite: Rewrite | None = None) -> Row | None:
        order = slice(None, None, -1 if self.table.premise else 1)  # the rewrites take the premise first
        edited = super().change(row[order], draw, rewrite)
        return edited and edited[order]

    def made_from(self, row: Row, edited: Row) -> list[tuple[Row, bool]]:
        return [(edited, not self.changes_meaning)]


class EmbedPremise(EntailmentEdit):
    """The control embeds it harmlessly."""

    name = "embedding"
    probed_as = "embed the text in a condition or claim"
    uses = ("probe", "repair")
    rewrite = rewrites.embed
    rows_per_example = 0.2
    self_paired = 0.8

    def control(self, row: Row, draw: random.Random) -> Row | None:
        return self.change(row, draw, rewrites.embed_harmlessly)

    def case(self, row: Row, draw: random.Random) -> Case | None:
        return Edit.case(self, self.start(row, draw), draw)


class EmbedHarmlessly(EntailmentEdit):
    name = "harmless embedding"
    rewrite = rewrites.embed_harmlessly
    rows_per_example = 0.2
    changes_meaning = False
    self_paired = 0.8


class Omit(EntailmentEdit):
    name = "omission"
    rewrite = rewrites.omit
    rows_per_example = 0.1
    changes_meaning = False
    self_paired = 1.0
