"""A gate reads every set and every class, and judges a model as it decides."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy import stats
from scipy.special import expit

import unshortcut
from tests.helpers import examples_of, predictions_of, reviews, write_csv
from unshortcut import GateFailed, InputError
from unshortcut.evaluation.detection import detection
from unshortcut.evaluation.intervals import _interval, sign
from unshortcut.evaluation.verdict import Both, Comparison
from unshortcut.report.verdicts import verdict_of
from unshortcut.tasks import MultiLabel


def table_and_evidence(rows, seed=0):
    random = np.random.default_rng(seed)
    is_spam = np.arange(rows) % 2 == 0
    table = [{"text": f"row {seed} {at}", "label": "spam" if spam else "ham"} for at, spam in enumerate(is_spam)]
    return table, dict(zip((row["text"] for row in table), 4 * is_spam - 2 + random.normal(size=rows), strict=True))


def model(evidence, change=lambda text, logit: logit):
    return lambda texts: [{"ham": 1 - (p := expit(change(text, evidence[text]))), "spam": p} for text in texts]


def test_a_detector_that_ranks_better_and_flags_nothing_fails():
    table, evidence = table_and_evidence(800)
    noise = dict(zip(evidence, np.random.default_rng(1).normal(size=800), strict=True))
    silent, noisy = model(evidence, lambda _, logit: logit - 20), model(evidence, lambda text, x: x + 2 * noise[text])
    options = {"baseline": noisy, "positive": "spam", "at_recall": 0.9, "fail_on": "not-better"}
    with pytest.raises(GateFailed) as failure:
        unshortcut.evaluate(silent, table, **options)
    verdict = failure.value.result[0]["verdict"]
    assert verdict["outcome"] == "worse" and verdict["score"] < verdict["baseline_score"]
    assert unshortcut.evaluate(model(evidence), table, **options)[0]["verdict"]["outcome"] == "better"


def test_the_baseline_gets_the_same_threshold_unless_it_has_its_own():
    table, evidence = table_and_evidence(400)
    options = {"baseline": model(evidence), "positive": "spam", "threshold": 0.9}
    same = unshortcut.evaluate(model(evidence), table, **options)[0]
    assert same["baseline"]["detection"] == same["detection"] and same["verdict"]["outcome"] == "no clear difference"
    own = unshortcut.evaluate(model(evidence), table, baseline_threshold=0.5, **options)[0]
    assert own["baseline"]["detection"]["threshold"] == 0.5


@pytest.mark.parametrize(("positives", "recall"), [(20, 0.95), (50, 0.9), (200, 0.8)])
def test_a_fitted_threshold_gives_new_rows_the_recall_that_is_reported(positives, recall):
    random, reported, on_new_rows = np.random.default_rng(0), [], []
    for _ in range(300):
        scores = random.random(positives)  # so a threshold t catches 1 - t of new positive rows
        question = predictions_of(np.c_[1 - scores, scores], np.ones(positives, int))
        found = detection(question, recall, None)
        reported.append(found["recall"])
        on_new_rows.append(1 - found["threshold"])
    assert np.mean(on_new_rows) == pytest.approx(recall, abs=0.012)
    assert np.mean(reported) == pytest.approx(np.mean(on_new_rows), abs=0.015)


def test_thresholds_for_several_labels_are_scored_on_rows_that_did_not_give_them():
    random, names = np.random.default_rng(0), [f"label {at}" for at in range(40)]
    rows = [{"text": row["text"], "label": [name for name in names if random.random() < 0.2]} for row in reviews(80)]
    examples, task = examples_of(rows), MultiLabel.of(names)
    noise = task.predictions(random.random((80, 40)), examples, [[at] for at in range(40)], np.arange(80))
    tuned = task.tuned(lambda: noise)
    on_own_rows = tuned.predictions(noise.probabilities, examples, noise.class_map, noise.groups)

    def precision(predictions):
        return predictions.label_sets[predictions.given].mean()

    assert precision(on_own_rows) > 0.235 > precision(tuned.cross_fitted(on_own_rows))


def test_a_strict_check_is_wrong_as_seldom_as_it_says_with_three_seeds():
    gains = np.random.default_rng(0).normal(0, 0.02, size=(4000, 3))
    wrong = np.mean([sign(_interval(by_seed, 0.0, 10**6), 0.003) != 0 for by_seed in gains]) / 2
    assert wrong < stats.binom.ppf(0.999, 8000, 0.003) / 8000


def three_classes(recalls, rows=300):
    labels = np.arange(rows) % len(recalls)
    is_right = np.arange(rows) // len(recalls) < np.array(recalls)[labels] * rows / len(recalls)
    answers = np.where(is_right, labels, (labels + 1) % 3)
    return predictions_of(0.1 + 0.7 * np.eye(3)[answers], labels, tuple("abc"[: len(recalls)]))


def test_a_class_that_the_judged_rows_lack_is_judged_on_dev():
    judged = Both([three_classes([0.95, 0.95])], [three_classes([0.6, 0.6])])
    for recall, outcome in ((1.0, "better"), (0.6, "worse"), (0.03, "worse")):
        dev = Both([three_classes([1, 1, recall])], [three_classes([1, 1, 1])])
        assert Comparison(judged, dev).ruling().outcome == outcome


def test_a_lost_class_is_worse_whatever_the_others_gain():
    judged = Both([three_classes([1, 1, 0.05])], [three_classes([0.4, 0.4, 0.8])])
    assert Comparison(judged).ruling().outcome == "worse"


def test_too_few_rows_are_named_with_how_many_more():
    ours, theirs = three_classes([0.8, 0.9], 40), three_classes([0.9, 0.8], 40)
    sentence = verdict_of(Comparison(Both([ours], [theirs])), "answers", "the old model")["sentence"]
    assert "its 40 rows are too few" in sentence and "Label about" in sentence and " of them '" in sentence


def test_the_worst_set_leads_and_fails_the_gate(command, tmp_path, knowing):
    sets = {"against": reviews(300, 0.0, 5), "with": reviews(300, 1.0, 6)}
    paths = [write_csv(tmp_path / f"{name}.csv", rows) for name, rows in sets.items()]
    flags = ["--challenge", *paths, "--avoid=phone", "--precision=fp32", "--fail-on=worse"]
    table = write_csv(tmp_path / "texts.csv", reviews(600, 0.95, 7))
    status, printed, message = command("repair", knowing.path, table, *flags, "--out", tmp_path / "run")
    run = unshortcut.Run(tmp_path / "run")
    assert [(verdict["set"], verdict["outcome"]) for verdict in run.verdicts] == [
        ("with", "worse"),
        ("against", "better"),
    ]
    assert status == 3 and "'with'" in message and printed.index("Worse than") < printed.index("Better than")
    unshortcut.evaluate(run, paths, baseline=knowing, out=tmp_path / "proof")
    for page in (tmp_path / "run" / "report.html", tmp_path / "proof" / "report.html"):
        assert page.read_text().index("<strong>Worse") < page.read_text().index("<strong>Better")


def test_a_guess_does_not_prove_itself(tmp_path, knowing):
    rows, options = reviews(300, 0.95, 7), {"precision": "fp32", "fail_on": "not-better"}
    assert unshortcut.repair(knowing, rows, avoid="phone", out=tmp_path / "named", **options).record["verdict"]["made"]
    with pytest.raises(GateFailed) as failure:
        unshortcut.repair(knowing, rows, out=tmp_path / "guessed", **options)
    verdict = failure.value.result.record["verdict"]
    assert verdict["conditional"] and verdict["gain"]["low"] > 0 and "only if" in verdict["sentence"]


def test_evaluate_compares_on_rows_that_neither_run_was_trained_on(leaning):
    trained, new = reviews(1200, 0.95), reviews(100, 0.95, 9)
    (result,) = unshortcut.evaluate(leaning, [*trained[:30], *new])
    assert result["rows"] + result["trained_rows"] == 130 and result["trained_rows"] > 20
    assert unshortcut.evaluate(leaning, trained)[0]["rows"] == 1200
    assert unshortcut.evaluate(leaning, trained, baseline=leaning)[0]["rows"] == 120
    held_out = set(load_file(leaning / "predictions.safetensors")["dev/lines"].tolist())
    with pytest.raises(InputError, match="every row is a training row"):
        unshortcut.evaluate(
            leaning, [row for line, row in enumerate(trained, 1) if line not in held_out], baseline=leaning
        )
