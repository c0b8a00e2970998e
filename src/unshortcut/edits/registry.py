"""Every edit. A new one is a file, and a line here."""

from collections.abc import Sequence

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Overlap, Phrase, Words
from unshortcut.data import Examples
from unshortcut.edits import one_text, spans, style, terms
from unshortcut.edits.base import Edit, Use
from unshortcut.edits.pairs import edits as pairs
from unshortcut.edits.pairs.make import describe_pairs, make_counter_pairs
from unshortcut.edits.treatment import Treatment

EDITS: list[type[Edit]] = [
    *(spans.Shuffle, spans.Remove, spans.Insert, spans.Replace, spans.Exchange),
    *(spans.InsertAtStart, spans.InsertInside, spans.InsertAtEnd),
    *(terms.SwapTerms, terms.InsertTerm, terms.SwapInFrames, terms.SwapUnlistedInFrames),
    *(style.ChangeCase, style.UpperCase, style.ChangeLastMark, style.DoubleSpaces, style.Repeat, style.Misspell),
    *(style.TidySpaces, style.BreakLine, style.ChangeQuotes, one_text.ReplaceOtherText),
    *(pairs.Reorder, pairs.ReorderCopy, pairs.MoveHarmlessly, pairs.Substitute),
    *(pairs.Negate, pairs.NegateOne, pairs.NegateBoth, pairs.EmbedPremise, pairs.EmbedHarmlessly, pairs.Omit),
]


def kinds_against(cue: Cue, examples: Examples, use: Use) -> list[type[Edit]]:
    return [kind for kind in EDITS if use in kind.uses and kind.fits(cue, examples)]


def edits_against(cues: Sequence[Cue], examples: Examples, use: Use) -> list[Edit]:
    edits: list[Edit] = []
    for kind in EDITS:
        if use in kind.uses and (fitting := [cue for cue in cues if kind.fits(cue, examples)]):
            edits += kind.against(fitting, examples)
    return edits


def with_counter_pairs(examples: Examples, seed: int, epochs: int) -> Treatment:
    """The rows, and counter pairs of every kind that suits them."""
    cues = [Overlap(), Words(examples.columns.text), Phrase("not")]
    edits = [edit for edit in edits_against(cues, examples, "training") if not edit.keeps_label]
    synthetic = make_counter_pairs(edits, seed, epochs)
    if not synthetic:
        return Treatment(examples)
    return Treatment(examples, findings=(describe_pairs(synthetic[0], edits),)).extended(synthetic)
