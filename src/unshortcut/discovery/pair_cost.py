"""What counter pairs would cost on real rows: where word order does not matter, they contradict real matches."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from unshortcut.arrays import Indices
from unshortcut.cues import linear
from unshortcut.cues.matcher import words
from unshortcut.data import Examples, splits
from unshortcut.edits.base import Edit, Row
from unshortcut.edits.pairs.edits import PairEdit
from unshortcut.edits.pairs.make import make_counter_pairs

_ROWS = 3000
_WORDS = 60  # of each text
_OVERLAPS = (0.3, 0.45, 0.6, 0.75, 0.9)
_CROSSINGS = (1, 3, 10, 30)


def cost_of_counter_pairs(examples: Examples, planned: Sequence[Edit]) -> float:
    """The accuracy on held-out real rows that a model of word overlap and word order loses by also learning from them.

    That model is a table of the more common answer, match or not, for each level of the two.
    """
    sample = examples.take(splits.sample(examples.labels, _ROWS, 0))
    edits = [edit for own in planned if isinstance(own, PairEdit) for edit in type(own).against([own.cue], sample)]
    if not (made := make_counter_pairs(edits, seed=0)):
        return 0.0
    match = next(edit.table.match for edit in edits if isinstance(edit, PairEdit))
    folds = splits.folds(sample, linear.FOLDS)
    fold_of = dict(zip(sample.origin.tolist(), folds.tolist(), strict=True))
    made_folds = np.array([fold_of[origin] for origin in made[0].origin.tolist()])
    (levels, signs), (made_levels, made_signs) = (
        (np.array(list(map(_level, own.rows()))), np.where(own.labels == match, 1, -1)) for own in (sample, made[0])
    )
    lost = 0
    for fold in np.unique(folds):
        held, is_seen = folds == fold, made_folds != fold
        real = _votes(levels[~held], signs[~held])
        both = real + _votes(made_levels[is_seen], made_signs[is_seen])
        before, after = (((votes[levels[held]] > 0) == (signs[held] > 0)).sum() for votes in (real, both))
        lost += before - after
    return lost / len(sample)


def _votes(levels: Indices, signs: Indices) -> np.ndarray:
    return np.bincount(levels, signs, (len(_OVERLAPS) + 1) * (len(_CROSSINGS) + 1))


def _level(pair: Row) -> int:
    """Of the share of words in common, and of how many pairs of those stand in another order."""
    first, second = (Counter([word for word in words(text) if word.isalnum()][:_WORDS]) for text in pair)
    overlap = len(first.keys() & second) / max(len(first.keys() | second), 1)
    place = {word: at for at, word in enumerate(second)}
    places = [place[word] for word in first if first[word] == second[word] == 1]
    crossings = sum(earlier > later for earlier, later in combinations(places, 2))
    return int(np.digitize(overlap, _OVERLAPS) * (len(_CROSSINGS) + 1) + np.digitize(crossings, _CROSSINGS))
