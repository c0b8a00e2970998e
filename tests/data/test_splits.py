import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import examples_of
from unshortcut import InputError
from unshortcut.data import splits
from unshortcut.studies.planted import with_markers


def linked(seed):
    draw = random.Random(seed)
    records = [
        {
            "text": f"t{draw.randrange(1500)}",
            "pair": f"T{draw.randrange(1500)}",
            "who": draw.randrange(3000),
            "label": "aaab"[at % 4],
        }
        for at in range(400)
    ]
    return examples_of(records, group="who")


def keys(rows):
    return {text.lower() for text in rows.texts + rows.pairs} | set(rows.extra["who"])


@pytest.mark.parametrize("seed", range(4))
def test_the_split_is_stratified_and_leaks_no_text_or_group(seed):
    rows = linked(seed)
    train, dev = splits.hold_out(rows, 0.2, seed)
    assert sorted([*train.lines, *dev.lines]) == list(range(1, 401))
    assert not keys(train) & keys(dev)
    assert abs(dev.class_counts()["a"] - 60) <= 2 and abs(dev.class_counts()["b"] - 20) <= 2
    folds = splits.folds(rows, 3)
    assert not keys(rows.take(np.flatnonzero(folds == 0))) & keys(rows.take(np.flatnonzero(folds > 0)))


def test_a_template_column_does_not_stop_the_split(capsys):
    rows = examples_of([{"text": f"t{at // 2}", "pair": "Is it urgent?", "label": at % 2} for at in range(100)])
    train, dev = splits.hold_out(rows, 0.1, 0)
    assert len(dev) == 10 and not set(train.texts) & set(dev.texts)
    assert "share a 'pair'" in capsys.readouterr().err


def test_a_class_with_one_row_is_trained_on_and_one_group_is_refused():
    records = [{"text": f"t{at}", "who": "x", "label": "rare" if at == 0 else at % 2} for at in range(30)]
    assert all(splits.hold_out(examples_of(records), 0.5, seed)[0].class_counts()["rare"] == 1 for seed in range(10))
    with pytest.raises(InputError, match="`dev`"):
        splits.hold_out(examples_of(records, group="who"), 0.1, 0)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40), st.integers(0, 40), st.integers(0, 9))
def test_a_sample_has_every_class(labels, size, seed):
    chosen = splits.sample(np.array(labels), size, seed)
    assert len(set(chosen)) == min(max(size, len(set(labels))), len(labels))
    assert {labels[at] for at in chosen} == set(labels)


@pytest.mark.parametrize("agreement", [0, 0.95, 1])
def test_a_planted_cue_agrees_as_often_as_asked(agreement):
    rows = linked(0)
    marked = with_markers(rows, {"a": "indeed", "b": "anyway"}, agreement, 0)
    agrees = [
        pair.split()[0] == ("indeed", "anyway")[label] for pair, label in zip(marked.pairs, rows.labels, strict=True)
    ]
    assert np.mean(agrees) == pytest.approx(agreement, abs=0.03 if 0 < agreement < 1 else 0)
    assert marked.texts == rows.texts
