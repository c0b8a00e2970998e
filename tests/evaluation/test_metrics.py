from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from tests.helpers import examples_of, predictions_of
from unshortcut import InputError
from unshortcut.evaluation import metrics as measures
from unshortcut.evaluation.intervals import difference
from unshortcut.evaluation.metrics import renumbering_warnings, score
from unshortcut.evaluation.slices import find_slices, score_groups
from unshortcut.methods.ci_snlu.add import cka_within_classes
from unshortcut.report.study import format_interval


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(2, 4))
def test_weighted_measures_equal_scikit_learn(seed, classes):
    random = np.random.default_rng(seed)
    labels, weights = np.arange(30) % classes, random.integers(1, 4, 30).astype(float)
    p = random.dirichlet(np.ones(classes), 6)[random.integers(6, size=30)]  # with ties
    said, options = p.argmax(1), {"sample_weight": weights}
    expected = {
        measures.accuracy: metrics.accuracy_score(labels, said, **options),
        measures.balanced_accuracy: metrics.balanced_accuracy_score(labels, said, **options),
        measures.macro_f1: metrics.f1_score(labels, said, average="macro", zero_division=0, **options),
        measures.f1_of("b"): metrics.f1_score(labels == 1, said == 1, zero_division=0, **options),
        measures.auroc: metrics.roc_auc_score(labels, p[:, 1] if classes == 2 else p, multi_class="ovr", **options),
    }
    for measure, value in expected.items():
        assert measure(predictions_of(p, labels), weights[None])[0] == pytest.approx(value)


P = [[0.3, 0.4, 0.3], [0.1, 0.8, 0.1], [0.2, 0.1, 0.7], [0.6, 0.3, 0.1]]


def test_coarser_labels_are_scored_both_ways():
    scores = score(predictions_of(P, [0, 0, 1, 1], ("entailment", "non-entailment"), [[1], [0, 2]]))
    assert (scores["accuracy"], scores["accuracy_summed"], scores["auroc"]) == (1, 0.75, 1)


def test_a_class_that_the_table_lacks_is_a_wrong_answer():
    scores = score(predictions_of(P, [1, 1, 0, 0], ("REFUTES", "SUPPORTS"), [[0], [1]]))
    assert scores["accuracy"] == 0.75
    assert scores["classes"]["REFUTES"] == {"precision": 1, "recall": 0.5, "f1": pytest.approx(2 / 3), "rows": 2}


def test_one_class_has_no_auroc():
    assert score(predictions_of(P, [1] * 4))["auroc"] is None


def test_swapped_numbers_are_noticed():
    labels = np.arange(60) % 3
    assert not list(renumbering_warnings("t", predictions_of(np.eye(3)[labels], labels, ("0", "1", "2"))))
    assert "would be 100%" in next(
        renumbering_warnings("t", predictions_of(np.eye(3)[2 - labels], labels, ("0", "1", "2")))
    )


def model(accuracy, random, size=2000):
    return predictions_of(np.eye(2)[(random.random(size) > accuracy).astype(int)], np.zeros(size, int))


def test_one_seeds_interval_is_the_paired_one():
    random = np.random.default_rng(0)
    ours, theirs = model(0.8, random), model(0.7, random)
    found = difference([ours], [theirs], measures.accuracy)
    expected = stats.ttest_rel(ours.correct * 1.0, theirs.correct * 1.0).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected), abs=0.003)


def test_several_seeds_interval_covers_their_spread():
    random = np.random.default_rng(0)
    ours, theirs = (
        [model(accuracy, random) for accuracy in (0.62, 0.78, 0.88)],
        [model(0.7, random) for _ in range(3)],
    )
    found = difference(ours, theirs, measures.accuracy)
    assert found["mean"] == pytest.approx(0.06, abs=0.02) and found["low"] < -0.15


def test_an_interval_stays_within_what_two_shares_can_differ_by():
    random = np.random.default_rng(0)
    ours, theirs = ([model(accuracy, random) for accuracy in side] for side in ((0.99, 0.99), (0.05, 0.4)))
    assert difference(ours, theirs, measures.accuracy)["high"] == 1
    assert difference(theirs, ours, measures.accuracy)["low"] == -1


def test_copies_of_a_row_are_not_more_evidence():
    random = np.random.default_rng(0)
    ours, theirs = model(0.8, random, 200), model(0.7, random, 200)
    copies = np.arange(200).repeat(9)
    once = difference([ours], [theirs], measures.accuracy)
    ours, theirs = (
        replace(own, probabilities=own.probabilities[copies], labels=own.labels[copies], groups=copies)
        for own in (ours, theirs)
    )
    assert difference([ours], [theirs], measures.accuracy)["low"] == pytest.approx(once["low"])


def test_slices_by_column_and_terms(tmp_path):
    texts = ["She left", "he left", "the shed", "HE and she"]
    rows = examples_of(
        [
            {"text": text, "site": site, "label": "ab"[at % 2]}
            for at, (text, site) in enumerate(zip(texts, "xxxy", strict=True))
        ],
        ["site"],
    )
    (terms := tmp_path / "terms.txt").write_text("she\nhe\nthey\n")
    predictions, slices = (
        predictions_of(np.eye(2)[[0, 1, 0, 0]], rows.labels),
        find_slices({"t": rows}, ["site", f"@{terms}"]),
    )
    found = {name: score_groups(predictions, groups) for name, groups in slices["t"].items()}
    assert found["site"]["worst"] == "y" and found["site"]["groups"]["y"]["classes"] == {
        "b": {"rows": 1, "accuracy": 0, "error_rate": 1}
    }
    assert {name: (own["rows"], own["error_rate"]) for name, own in found[f"@{terms}"]["groups"].items()} == {
        "she": (2, 0.5),
        "he": (2, 0.5),
        "(none of them)": (1, 0),
    }
    with pytest.raises(InputError, match="Did you mean 'site'"):
        find_slices({"t": rows}, ["sight"])


def test_cka_ignores_rotation_and_the_class():
    random = np.random.default_rng(0)
    x, other, labels = random.normal(size=(3000, 4)), random.normal(size=(3000, 4)), np.arange(3000) % 2
    assert cka_within_classes(x, 3 * x @ stats.ortho_group.rvs(4, random_state=0), labels) == pytest.approx(1)
    assert cka_within_classes(x + 9 * labels[:, None], other + 9 * labels[:, None], labels) < 0.01


def test_a_change_that_rounds_to_nothing_has_no_sign():
    assert format_interval({"mean": -0.0004, "low": -0.0121, "high": 0.0004}) == "0.0 [-1.2, 0.0]"
    assert format_interval({"mean": 0.0006, "low": -0.0, "high": 0.25}) == "+0.1 [0.0, +25.0]"
