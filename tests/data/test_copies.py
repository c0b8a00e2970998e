"""One notion of the same text, and the column that names a row's split."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unshortcut
from tests.helpers import examples_of, reviews, write_csv
from unshortcut import InputError, log
from unshortcut.data import copies, splits
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.inputs import read_inputs

WORDINGS = [row["text"] for row in reviews(60)]


def varied(text, draw):
    """The same text as it might be posted again."""
    decorations = [f"order {draw.randrange(10**6)}", f"order 1,{draw.randrange(999)}.50", "order"]
    text = f"@user{draw.randrange(99)} {text} {draw.choice(decorations)} https://t.co/{draw.random()}"
    return draw.choice([text, text.upper(), text.replace(" ", "  "), text.replace(".", " .", 1)])


def reposted(times, wordings=WORDINGS):
    draw = random.Random(0)
    rows = [{"wording": text, "label": draw.choice("ab")} for text in wordings]
    return [row | {"text": varied(row["wording"], draw)} for row in rows for _ in range(times)]


@given(st.integers(0, 10**6))
def test_texts_are_the_same_exactly_if_their_wordings_are(seed):
    draw = random.Random(seed)
    wordings = draw.choices(WORDINGS[:4], k=8)
    hashes = copies.TextHashes.of([varied(text, draw) for text in wordings]).near
    assert np.array_equal(np.equal.outer(hashes, hashes), np.equal.outer(wordings, wordings))


def test_texts_that_are_only_a_number_or_a_link_stay_apart():
    assert len(set(copies.TextHashes.of(["12", "13", "http://a.b", "@c"]).near)) == 4


@pytest.mark.parametrize("seed", range(3))
def test_no_wording_is_on_both_sides_of_a_split_or_in_two_folds(seed):
    rows = examples_of(reposted(5), extra=["wording"], text="text")
    train, dev = splits.hold_out(rows, 0.2, seed)
    assert len(dev) == 60 and set(train.extra["wording"]).isdisjoint(dev.extra["wording"])
    assert len(set(zip(rows.extra["wording"], splits.folds(rows, 3), strict=True))) == len(WORDINGS)


def test_templated_texts_are_split_all_the_same_and_that_is_said():
    rows = [{"text": f"Your {word} is {number}", "label": word} for word in ("code", "bill") for number in range(100)]
    with log.reporting(quiet=True):
        inputs = read_inputs(rows, None, None, RunSettings())
        assert any("too few groups" in warning for warning in log.warnings_so_far())
    assert inputs.sets["dev"].examples.class_counts() == {"bill": 10, "code": 10}


def test_a_scored_set_loses_its_training_rows_and_their_near_copies_and_lists_them():
    train, new = reposted(1), [row | {"label": "a"} for row in reviews(70, seed=1)]
    inputs = read_inputs(train, [*reposted(2)[:10], *new], None, RunSettings(text="text"))
    assert len(inputs.train) == 60 and list(inputs.sets["dev"].examples.texts) == [row["text"] for row in new]
    assert [row.line for row in inputs.skipped["dev"]] == list(range(1, 11))


def test_a_set_that_was_carved_out_of_the_table_is_not_trained_on():
    rows = reviews(200)
    inputs = read_inputs(rows, rows[:40], None, RunSettings())
    assert list(inputs.train.texts) == [row["text"] for row in rows[40:]] and len(inputs.sets["dev"].examples) == 40
    with pytest.raises(InputError, match="every row is a training row"):
        read_inputs(rows, rows, None, RunSettings())


def test_coin_flips_that_are_repeated_across_sources_do_not_carry_over():
    rows = [
        row | {"site": "ab"[position % 2]}
        for position, row in enumerate(reposted(2, [r["text"] for r in reviews(300)]))
    ]
    found = unshortcut.audit(rows, text="text", source="site", ignore="wording", word_model="none")
    assert all(source["held_out"] < 0.6 for source in found["sources"]["sources"])


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("split", ("train", "dev", "test")),
        ("Subset", ("Training", "validation", "TEST")),
        ("training", (True, False, False)),
        ("is_test", (0, 1, 1)),
    ],
)
def test_a_split_column_keeps_each_use_to_its_own_rows(tmp_path, column, values):
    rows = [row | {column: values[max(position // 20 - 2, 0)]} for position, row in enumerate(reviews(100))]
    table, texts = write_csv(tmp_path / "all.csv", rows), [row["text"] for row in rows]
    inputs = read_inputs(table, table, table, RunSettings())
    has_dev = values[1] != values[2]
    assert list(inputs.train.texts) == texts[:60]
    assert list(inputs.sets["dev"].examples.texts) == (texts[60:80] if has_dev else texts[60:])
    assert list(inputs.sets["all"].examples.texts) == (texts[80:] if has_dev else texts[60:])

    def always_positive(asked):
        assert set(asked) <= set(texts[60:])
        return ["positive"] * len(asked)

    assert unshortcut.evaluate(always_positive, table)[0]["rows"] == (20 if has_dev else 40)
    assert unshortcut.inspect(table, split="all")["rows"] == unshortcut.inspect(table, ignore=column)["rows"] == 100


def test_the_flag_chooses_a_split_by_any_column():
    rows = [row | {"fold": "xy"[position < 30]} for position, row in enumerate(reviews(100))]
    assert unshortcut.inspect(rows, split="fold=y")["rows"] == 30
    with pytest.raises(InputError, match="no column of splits"):
        unshortcut.inspect(rows, split="y")
    with pytest.raises(InputError, match="no 'z' in 'fold', only"):
        unshortcut.inspect(rows, split="fold=z")


def test_one_of_several_yes_no_labels_is_no_split():
    rows = [
        {"text": row["text"], "training": at % 2, "pay": at % 3 == 0, "leave": at % 5 == 0}
        for at, row in enumerate(reviews(60))
    ]
    assert unshortcut.inspect(rows)["labels"] == {"leave": 12, "pay": 20, "training": 30}
