"""False alarms and misses, against counts made by hand."""

import json

import numpy as np
import pytest
from scipy.special import expit

import unshortcut
from tests.helpers import reviews, write_csv
from unshortcut import GateFailed, InputError

RANDOM = np.random.default_rng(0)
IS_ABUSE = np.arange(1500) < 150
NOISE, HAS_TERM = RANDOM.normal(size=2000), (RANDOM.random(2000) < 0.15) | (np.arange(2000) >= 1500)
EVIDENCE = np.r_[4 * IS_ABUSE - 2.5, np.full(500, -2.5)] + NOISE
SCORES = {
    "old": expit(EVIDENCE + 2.5 * HAS_TERM),
    "new": expit(EVIDENCE),
    "shifted": expit(EVIDENCE + 2.5 * HAS_TERM - 2),
}
DEV = [{"text": f"row {at}", "label": "abusive" if own else "fine"} for at, own in enumerate(IS_ABUSE)]
HARMLESS = [{"text": f"row {at}", "label": "fine"} for at in range(1500, 2000)]


def model(name, other="fine"):
    def scores(texts):
        shares = SCORES[name][[int(text.split()[1]) for text in texts]]
        return [{"abusive": p, other: 1 - p if other == "fine" else 0.9} for p in shares]

    return scores


def test_counts_are_those_of_the_models_own_decisions():
    (found,) = unshortcut.evaluate(model("new"), DEV, baseline=model("old"), positive="abusive")
    for name, detection in (("new", found["detection"]), ("old", found["baseline"]["detection"])):
        flagged = SCORES[name][:1500] > 0.5
        assert (detection["false_alarms"], detection["misses"]) == (flagged[150:].sum(), 150 - flagged[:150].sum())
        assert detection["false_alarm_interval"][0] < flagged[150:].mean() < detection["false_alarm_interval"][1]


def test_the_threshold_gives_the_recall_with_the_fewest_false_alarms():
    detection = unshortcut.evaluate(model("new"), DEV, positive="abusive", at_recall=0.9)[0]["detection"]
    least = np.sort(SCORES["new"][:150])[14]  # a new positive row falls below the 15th of 150 with a chance of 15/151
    assert detection["false_alarms"] == (SCORES["new"][150:1500] >= least).sum()
    positives, folds = SCORES["new"][:150], np.arange(150) % 10
    missed = [positives[folds == fold] < np.sort(positives[folds != fold])[12] for fold in range(10)]  # 13/136
    assert detection["misses"] == np.sum(missed)
    again = unshortcut.evaluate(model("new"), DEV, positive="abusive", threshold=detection["threshold"])[0]["detection"]
    assert (again["misses"], again["false_alarms"]) == (14, detection["false_alarms"])


def test_harmless_rows_are_judged_with_devs_positives_so_that_a_shift_gains_nothing():
    def verdict(name):
        tables, options = {"dev": DEV, "harmless": HARMLESS}, {"metric": "false_alarm_rate", "at_recall": 0.9}
        return unshortcut.evaluate(model(name), tables, baseline=model("old"), positive="abusive", **options)[1][
            "verdict"
        ]

    assert verdict("new")["outcome"] == "better" and "only harmless rows" in verdict("new")["sentence"]
    assert verdict("shifted")["outcome"] != "better" and verdict("shifted")["gain"]["mean"] == 0
    with pytest.raises(GateFailed, match="cannot tell") as failure:
        unshortcut.evaluate(model("shifted"), HARMLESS, baseline=model("old"), fail_on="worse")
    assert "AUROC" not in failure.value.result[0]["verdict"]["sentence"]


def test_every_set_has_the_same_positive_class():
    mostly_abuse = [row | {"site": "a"} for row in DEV[:200]]
    found = unshortcut.evaluate(model("old"), [[row | {"site": "a"} for row in DEV], mostly_abuse], slice="site")
    assert [own["slices"]["site"]["positive"] for own in found] == ["abusive", "abusive"]


@pytest.mark.parametrize("as_lists", [False, True])
def test_one_label_of_a_multi_label_model_is_a_detector(as_lists):
    tables = [DEV, HARMLESS]
    if as_lists:
        tables = [[row | {"label": ["abusive"] * (row["label"] == "abusive")} for row in rows] for rows in tables]
    options = {} if as_lists else {"label_map": {"fine": "not abusive"}}
    dev, harmless = unshortcut.evaluate(model("old", "rude"), tables, positive="abusive", **options)
    assert dev["detection"]["misses"] == (SCORES["old"][:150] < 0.5).sum()
    assert harmless["detection"]["false_alarms"] == (SCORES["old"][1500:] >= 0.5).sum()


def test_predict_applies_the_threshold(leaning):
    rows = reviews(200, 0.7, 5)
    detection = unshortcut.evaluate(leaning, rows, positive="negative", at_recall=0.95)[0]["detection"]
    said = unshortcut.predict(leaning, rows, positive="negative", threshold=detection["threshold"])
    flagged = [row["label"] for row, own in zip(rows, said, strict=True) if own["prediction"] == "negative"]
    assert (flagged.count("positive"), flagged.count("negative")) == (
        detection["false_alarms"],
        detection["positives"] - detection["misses"],
    )


def test_an_unknown_positive_class_is_refused():
    with pytest.raises(InputError, match="no class 'abusiv'"):
        unshortcut.evaluate(model("new"), DEV, positive="abusiv")


def test_the_report_has_the_counts_and_curves_and_keeps_rows_folded(tmp_path):
    rows = [row | {"text": f"{row['text']} <script>x</script>"} for row in DEV]
    (found,) = unshortcut.evaluate(
        model("new"),
        write_csv(tmp_path / "dev.csv", rows),
        baseline=model("old"),
        positive="abusive",
        out=tmp_path / "out",
    )
    page = (tmp_path / "out" / "report.html").read_text()
    first_screen, _, rest = page.partition("<details")
    assert found["verdict"]["outcome"].capitalize() in first_screen and "<svg" in first_screen
    assert f">{found['baseline']['detection']['false_alarms']}<" in first_screen and "row 1" not in first_screen
    assert "&lt;script&gt;x" in rest and "<script>x" not in page and "<details open" not in page
    assert json.loads((tmp_path / "out" / "evaluate.json").read_text())["format"] == 1
