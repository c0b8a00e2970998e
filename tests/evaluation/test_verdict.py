"""Models are made from a real signal and a cue that is right on 90% of dev and none of the challenge set."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from tests.helpers import predictions_of
from unshortcut.evaluation.verdict import Both, Comparison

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
    sets = {name: Both(*(own[name] for own in answers)) for name in answers[0]}
    name, dev = "test" if challenge else "dev", sets["dev"] if has_dev else None
    return Comparison(name, sets[name], "plain", dev, hard=None if challenge else hard, **options).verdict()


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
        assert found["outcome"] == "no clear difference" and "near chance" in found["sentence"]


def test_a_handful_of_rows_earns_none_and_says_what_it_could_have_shown():
    found = judge(lambda signal, cue, noise: -cue, lambda signal, cue, noise: cue, rows=12, has_dev=False)
    assert (found["score"], found["baseline_score"], found["outcome"]) == (1, 0, "no clear difference")
    assert found["detectable"] == 6 / 12 and "under 50.0 points" in found["sentence"]


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1", "auroc", "worst_group"])
def test_each_metric_can_decide(metric):
    found = judge(debiased, plain, metric=metric)
    assert (found["outcome"], found["metric"]) == ("better", metric)
    assert found["score"] - found["baseline_score"] == pytest.approx(found["gain"]["mean"])


def test_a_gain_from_the_threshold_alone_is_named():
    found = judge(lambda signal, cue, noise: signal, lambda signal, cue, noise: signal + 1.5)
    assert found["gain"]["low"] > 0 and found["only_shift"] and found["outcome"] == "no clear difference"
    assert "shift of threshold" in found["sentence"]
    assert found["threshold_alone"] == pytest.approx(norm.cdf(1), abs=0.02)  # the best for two unit normals at -1 and 1


def test_guessing_is_worse_although_it_scores_higher_on_the_challenge_set():
    found = judge(NULLS["random"], plain)
    assert found["gain"]["low"] > 0 and found["outcome"] == "worse"
