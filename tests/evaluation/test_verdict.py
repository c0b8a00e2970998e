"""Models are made from a real signal and a cue that is right on 90% of dev and none of the challenge set."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from tests.helpers import predictions_of
from unshortcut.evaluation.verdict import Both, Comparison
from unshortcut.report.verdicts import verdict_of

ROWS = 2000


def judge(ours, theirs, *, challenge=True, agreement=0.0, seed=0, rows=ROWS, has_dev=True, **options):
    random, answers, hard = np.random.default_rng(seed), [{}, {}], None
    for name, share in {"dev": 0.9, "test": agreement}.items():
        labels = np.arange(rows) % 2
        sign, agrees = 2 * labels - 1, random.random(rows) < share
        signal, cue = sign + random.normal(size=rows), sign * (2 * agrees - 1)
        hard = np.flatnonzero(~agrees) if name == "dev" else hard
        for own, model in zip(answers, (ours, theirs), strict=True):
            p = expit(model(signal, cue, random.normal(size=rows)))
            if challenge or name == "dev":
                own[name] = predictions_of(np.stack([1 - p, p], 1), labels)
    sets = {name: Both(*([own[name]] for own in answers)) for name in answers[0]}
    name, dev = "test" if challenge else "dev", sets["dev"] if has_dev else None
    return verdict_of(Comparison(sets[name], dev, hard=None if challenge else hard, **options), name, "plain")


def plain(signal, cue, noise):
    return signal + 2 * cue + 0.3 * noise


def debiased(signal, cue, noise):
    return signal + 0.3 * noise


NULLS = {
    "constant": lambda signal, cue, noise: 0 * signal + 1,
    "random": lambda signal, cue, noise: noise,
    "shifted threshold": lambda signal, cue, noise: plain(signal, cue, noise) + 2.5,
    "plain again": plain,
    "plain with coin flips": lambda signal, cue, noise: np.where(
        np.arange(ROWS) % 5 < 2, 3 * noise, plain(signal, cue, noise)
    ),
    "inverted cue": lambda signal, cue, noise: -cue + 0.1 * noise,
}


@pytest.mark.parametrize("name", NULLS)
@pytest.mark.parametrize("challenge", [True, False])
def test_no_null_model_is_called_better(name, challenge):
    assert judge(NULLS[name], plain, challenge=challenge)["outcome"] != "better"


@pytest.mark.parametrize("challenge", [True, False])
def test_a_real_gain_and_a_real_loss(challenge):
    better = judge(debiased, plain, challenge=challenge)
    assert better["outcome"] == "better" and better["dev_change"]["high"] < 0 < better["gain"]["low"]
    assert better["sentence"].startswith("Better than plain") and "dev accuracy changes by -" in better["sentence"]
    assert judge(plain, debiased, challenge=challenge)["outcome"] == "worse"


@pytest.mark.parametrize("name", ["constant", "random", "plain again"])
def test_without_dev_no_null_model_is_called_better_either(name):
    assert judge(NULLS[name], plain, has_dev=False)["outcome"] != "better"
    assert judge(debiased, plain, has_dev=False)["outcome"] == "better"


@pytest.mark.parametrize("has_dev", [True, False])
def test_two_models_near_chance_earn_no_verdict_however_many_rows(has_dev):
    def faint(strength):
        return lambda signal, cue, noise: strength * signal + np.random.default_rng(9).normal(size=len(signal))

    for ours, theirs in ((0.03, 0.0), (0.0, 0.03)):
        found = judge(faint(ours), faint(theirs), rows=20_000, has_dev=has_dev)
        assert not found["gain"]["low"] <= 0 <= found["gain"]["high"]
        assert found["outcome"] == "cannot tell" and "chance" in found["sentence"]


def test_a_handful_of_rows_shows_a_total_loss_and_cannot_clear_an_equal_model():
    found = judge(lambda signal, cue, noise: cue, lambda signal, cue, noise: -cue, rows=12, has_dev=False)
    assert (found["score"], found["baseline_score"], found["outcome"]) == (0, 1, "worse")
    found = judge(debiased, debiased, rows=24, has_dev=False)
    assert found["outcome"] == "cannot tell" and "can't show a difference of under" in found["sentence"]


def test_a_loss_of_auroc_or_of_one_recall_is_worse_although_accuracy_holds():
    labels = (np.arange(2000) < 100).astype(int)
    good = np.where(labels, 0.9, 0.1) + np.random.default_rng(0).uniform(-0.09, 0.09, 2000)
    good[100:130] = 0.7  # 30 false alarms, which the other model trades for 30 misses
    bad = np.r_[np.zeros(30), good[30:100], np.zeros(30), good[130:]]
    both = Both(*([predictions_of(np.c_[1 - p, p], labels)] for p in (bad, good)))
    found = verdict_of(Comparison(both), "test", "plain")
    assert (found["gain"]["mean"], found["outcome"]) == (0, "worse")


def test_it_says_when_both_models_are_no_better_than_the_most_common_class():
    labels, p = (np.arange(500) < 40).astype(int), np.random.default_rng(0).random((2, 500))
    found = verdict_of(Comparison(Both(*([predictions_of(np.c_[1 - own, own], labels)] for own in p))), "test", "plain")
    assert found["outcome"] == "cannot tell" and "most common class, which scores 92.0%" in found["sentence"]


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1", "auroc", "worst_group"])
def test_each_metric_can_decide(metric):
    found = judge(debiased, plain, metric=metric)
    assert (found["outcome"], found["metric"]) == ("better", metric)
    assert found["score"] - found["baseline_score"] == pytest.approx(found["gain"]["mean"])


def test_a_gain_from_the_threshold_alone_is_named():
    found = judge(lambda signal, cue, noise: signal, lambda signal, cue, noise: signal + 1.5)
    assert found["gain"]["low"] > 0 and found["only_shift"] and found["outcome"] == "cannot tell"  # one recall fell
    assert "shift of threshold" in found["sentence"]
    assert found["threshold_alone"] == pytest.approx(norm.cdf(1), abs=0.02)  # the best for two unit normals at -1 and 1


def test_guessing_is_worse_although_it_scores_higher_on_the_challenge_set():
    found = judge(NULLS["random"], plain)
    assert found["gain"]["low"] > 0 and found["outcome"] == "worse"
