import pytest

from tests.helpers import examples_of, parse
from unshortcut import InputError
from unshortcut.data import checks
from unshortcut.data.labels import match

NLI = ["contradiction", "entailment", "neutral"]


def labelled(*labels, **reading):
    return examples_of([{"text": f"row {at}", "label": label} for at, label in enumerate(labels)], **reading)


@pytest.mark.parametrize(
    ("labels", "counts"),
    [
        ([1, 1.0, "1.0", "0", None, float("nan"), "", "NA"], {"0": 1, "1": 3}),
        (["None", "NA", "null", "spam"], {"NA": 1, "None": 1, "null": 1, "spam": 1}),
        (["Good", "good ", "good", " BAD"], {"BAD": 1, "good": 3}),
        (["good", "good", "Good.", "\uff47\uff4f\uff4f\uff44", ".", "..."], {".": 1, "...": 1, "good": 4}),
        ([True, "true", "TRUE", True, False], {"False": 1, "True": 4}),
        ([0, 1, 2, -1], {"0": 1, "1": 1, "2": 1}),
        ([1, -1], {"-1": 1, "1": 1}),
        ([0, 1, -1], {"-1": 1, "0": 1, "1": 1}),
        ([0, 1] * 15 + [-1], {"0": 15, "1": 15}),
        ([-2, -1, 0, 1, 2], {"-2": 1, "-1": 1, "0": 1, "1": 1, "2": 1}),
        ([-1, -1], {}),
        (["a", "b", "-"], {"a": 1, "b": 1}),
        (["+", "-"], {"+": 1, "-": 1}),
        (["007", "7", "10"], {"007": 1, "7": 1, "10": 1}),
    ],
)
def test_classes(labels, counts):
    assert list(labelled(*labels).class_counts().items()) == list(counts.items())


def test_minus_one_can_be_kept(capsys):
    assert [row.line for row in parse([{"text": "a", "label": label} for label in (0, 1, 2, -1)]).skipped] == [4]
    assert "`keep_minus_one=True`" in capsys.readouterr().err
    assert "-1" in labelled(0, 1, 2, -1, keep_minus_one=True).classes


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "a"], "single class"),
        (list(range(20)), "ids or free text"),
        ([0.25, 0.5, 0.5, 1], "fractions.*Bin them"),
        (["a", "b"] * 600 + ["a|b"], "several labels in a cell.*multi_label=True"),
        (["a", "b"] * 600 + [["a", "b"]], "row 1201.*several values.*multi_label=True"),
        ([-1, -1], "unlabelled"),
    ],
)
def test_targets_that_are_not_classes_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        checks.check_labelled(examples := labelled(*labels))
        checks.check_targets(examples)


@pytest.mark.parametrize(
    ("labels", "label_map", "meanings"),
    [
        (["Neutral", "ENTAILMENT"], None, [[1], [2]]),
        (["entailment", "non-entailment"], None, [[1], [0, 2]]),
        (["entailment", "not_entailment"], None, [[1], [0, 2]]),
        ([0, 1], {"0": ["entailment"], "1.0": ["neutral", "contradiction"]}, [[1], [0, 2]]),
    ],
)
def test_labels_match_by_name(labels, label_map, meanings):
    assert match(labelled(*labels), NLI, label_map) == meanings


@pytest.mark.parametrize(
    ("labels", "label_map", "message"),
    [
        ([0, 1, 2], None, "row 1: the model has no class '0'.*`label_map="),
        (["yes"], {"yes": ["entailmnt"]}, "Did you mean 'entailment'"),
        (["neutral", "non-entailment"], None, "overlap"),
    ],
)
def test_labels_are_never_matched_by_position(labels, label_map, message):
    with pytest.raises(InputError, match=message):
        match(labelled(*labels), NLI, label_map)


def test_fewer_numbers_than_the_model_has_are_questioned(capsys):
    match(labelled(0, 1), ["0", "1", "2"])
    assert "mean something else" in capsys.readouterr().err


def test_warnings_before_training():
    train = examples_of(
        [{"text": text, "label": label} for text, label in [("Same", "a"), ("other", "a"), ("same ", "b")]]
    )
    said = " ".join(checks.label_warnings(train))
    assert "fewer than 10 rows for 'a', 'b'" in said
    assert "another label (rows 1 and 3" in said
