"""Perturbations of matching pairs, which show whether a model compares two texts or only counts what they share."""

import random
from collections.abc import Iterator

from unshortcut.cues.cue import Cue
from unshortcut.cues.pairs import edits
from unshortcut.cues.pairs.lexicon import Lexicon
from unshortcut.cues.pairs.make import Maker, Recipe
from unshortcut.cues.perturbations import Case, Perturbation, Row

_OVERLAP = Cue("overlap")
_WRONG_LABELS = 0.15  # up to this share of the edits that should break a match do not


def of_pairs(maker: Maker) -> Iterator[Perturbation]:
    """An edit of one text breaks the match. The control makes it in both, or makes a harmless one, and keeps it."""

    def breaking(name: str, recipe: Recipe, harmless: edits.PairEdit | None = None) -> Perturbation:
        def make(row: Row, draw: random.Random) -> Case | None:
            pair = maker.start_of(recipe, (row[0], row[1]), draw) if recipe.self_paired else (row[0], row[1])
            if not (edited := maker.edit(recipe.edit, pair, draw)):
                return None
            if harmless:
                return (control := maker.edit(harmless, pair, draw)) and Case(pair, edited, control)
            return Case(pair, (pair[0], edited[1]) if maker.premise == 0 else (edited[0], pair[1]), edited)

        return Perturbation(
            name, _OVERLAP, "word overlap", "word overlap", make, should_change=True, tolerated=_WRONG_LABELS
        )

    def negate_both(row: Row, draw: random.Random) -> Case | None:
        negated, control = (maker.edit(edit, (row[0], row[1]), draw) for edit in (edits.negate, _say_also))
        return negated and control and Case(row, negated, control)

    recipes = maker.recipes
    for name, edit in (
        ("order", "reorder one text"),
        ("self-pair", "reorder a copy of the text"),
        ("negation", "negate one text"),
    ):
        if name in recipes:
            yield breaking(edit, recipes[name])
    if "embedding" in recipes:
        yield breaking("embed the text in a condition or claim", recipes["embedding"], edits.embed_harmlessly)
    if "negation" in recipes:
        yield Perturbation("negate both texts", Cue("terms", terms=("not",)), "not", "negation", negate_both)


def _say_also(pair: edits.Pair, lexicon: Lexicon, draw: random.Random) -> edits.Pair | None:
    return edits.negate(pair, lexicon, draw, "also")
