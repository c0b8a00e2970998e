"""What counter pairs would cost on real rows: where word order does not matter, they contradict real matches."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.cues import linear
from unshortcut.cues.matcher import words
from unshortcut.data import Examples, splits
from unshortcut.edits.base import Edit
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
    edits = [edit for planned_edit in planned for edit in type(planned_edit).against([planned_edit.cue], sample)]
    pairs_by_epoch = make_counter_pairs(edits, seed=0)
    if not pairs_by_epoch:
        return 0.0
    synthetic = pairs_by_epoch[0]
    match = next(edit.table.match for edit in edits if isinstance(edit, PairEdit))
    real_levels = _levels(sample)
    synthetic_levels = _levels(synthetic)
    is_real_match = sample.labels == match
    is_synthetic_match = synthetic.labels == match

    folds = splits.folds(sample, linear.FOLDS)
    fold_of_origin = dict(zip(sample.origin.tolist(), folds.tolist(), strict=True))
    synthetic_folds = np.array([fold_of_origin[origin] for origin in synthetic.origin.tolist()])
    rows_lost = 0
    for fold in np.unique(folds):
        is_held = folds == fold
        is_learned = synthetic_folds != fold
        real_votes = _votes(real_levels[~is_held], is_real_match[~is_held])
        all_votes = real_votes + _votes(synthetic_levels[is_learned], is_synthetic_match[is_learned])
        right_without = (real_votes[real_levels[is_held]] > 0) == is_real_match[is_held]
        right_with = (all_votes[real_levels[is_held]] > 0) == is_real_match[is_held]
        rows_lost += right_without.sum() - right_with.sum()
    return rows_lost / len(sample)


def _votes(levels: Indices, is_match: Flags) -> Floats:
    """For each level, its matches less its other rows."""
    level_count = (len(_OVERLAPS) + 1) * (len(_CROSSINGS) + 1)
    return np.bincount(levels, np.where(is_match, 1, -1), level_count).astype(np.float64)


def _levels(examples: Examples) -> Indices:
    return np.array([_level(*pair) for pair in examples.rows()])


def _level(first_text: str, second_text: str) -> int:
    """One number for the share of words in common, and for how many pairs of those stand in another order."""
    first = _word_counts(first_text)
    second = _word_counts(second_text)
    overlap = len(first.keys() & second) / max(len(first.keys() | second), 1)
    place_in_second = {word: place for place, word in enumerate(second)}
    places = [place_in_second[word] for word in first if first[word] == second[word] == 1]
    crossings = sum(earlier > later for earlier, later in combinations(places, 2))
    return int(np.digitize(overlap, _OVERLAPS) * (len(_CROSSINGS) + 1) + np.digitize(crossings, _CROSSINGS))


def _word_counts(text: str) -> Counter[str]:
    return Counter([word for word in words(text) if word.isalnum()][:_WORDS])
