"""The vectorised views and the quick solver, against plain loops and scikit-learn."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import examples_of, matching_pairs, pairs, reviews
from unshortcut.cues import linear
from unshortcut.cues.kinds import Length, Words
from unshortcut.cues.kinds.measures import _overlaps
from unshortcut.cues.matcher import words
from unshortcut.cues.word_ids import WordIds
from unshortcut.data import splits

TEXT = st.lists(st.sampled_from(["a", "B", "b", "isn't", ".", "日本", "7"]), max_size=6).map(" ".join)
LIKE = examples_of(pairs(10))


@given(st.lists(TEXT, min_size=1, max_size=8))
def test_the_words_view_has_the_phrases_of_two_or_more_rows(texts):
    examples = LIKE.with_rows([(text, "") for text in texts])
    view = Words(examples.columns.texts[0]).view(examples)
    own = [dict.fromkeys([*parts, *map(" ".join, pairwise(parts))]) for parts in map(words, texts)]
    common = [phrase for phrase, rows in Counter(each for row in own for each in row).most_common() if rows > 1]
    assert [feature.key for feature in view.features] == common
    assert view.matrix.toarray().tolist() == [[phrase in row for phrase in common] for row in own]
    assert view.matrix.indices.tolist() == view.transform(examples).indices.tolist()  # sums round by this order


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=8))
def test_overlap_is_that_of_each_pair_alone(rows):
    found = _overlaps(*map(WordIds, zip(*rows, strict=True)))
    for row, share, reverse, is_span in zip(rows, *found, strict=True):
        first, second = ([word for word in words(text) if word != "."] for text in row)
        assert math.isclose(share, sum(word in first for word in second) / max(len(second), 1))
        assert math.isclose(reverse, sum(word in second for word in first) / max(len(first), 1))
        assert is_span == (bool(second) and f" {' '.join(second)} " in f" {' '.join(first)} ")


@pytest.mark.parametrize("rows", [reviews(600), matching_pairs(600)], ids=["two classes", "three"])
def test_the_quick_solver_finds_the_models_of_scikit_learn(monkeypatch, rows):
    monkeypatch.setattr(linear, "_LARGE", 0)
    monkeypatch.setattr(linear, "_TOLERANCE", 1e-9)
    examples = examples_of(rows)
    folds = splits.folds(examples, 3)
    for view in (Words(examples.columns.texts[-1]).view(examples), Length().view(examples)):
        ours, theirs = (solve(view.matrix, examples, folds) for solve in (linear.quick_out_of_fold, linear.out_of_fold))
        assert 0 < np.abs(np.exp(ours) - np.exp(theirs)).mean() < 0.01
