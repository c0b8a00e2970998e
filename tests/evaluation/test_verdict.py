"""Models are made from a real signal and a cue that is right on 90% of dev and none of the challenge set."""

import numpy as np
import pytest
from scipy.special import expit

from tests.helpers import predictions_of
from unshortcut.evaluation.verdict import verdict

ROWS = 2000


def judge(ours, theirs, *, challenge=True, agreement=0.0, seed=0):
    random, answers, hard = np.random.default_rng(seed), [{}, {}], None
    for name, share in {"dev": 0.9, "test": agreement}.items():
        labels = np.arange(ROWS) % 2
        sign, agrees = 2 * labels - 1, random.random(ROWS) < share
        signal, cue = sign + random.normal(size=ROWS), sign * (2 * agrees - 1)
        hard = np.flatnonzero(~agrees) if name == "dev" else hard
        for own, model in zip(answers, (ours, theirs), strict=True):
            p = expit(model(signal, cue, random.normal(size=ROWS)))
            if challenge or name == "dev":
                own[name] = predictions_of(np.stack([1 - p, p], 1), labels)
    return verdict(*answers, hard, "plain")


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


def test_a_gain_from_the_threshold_alone_is_named():
    found = judge(lambda signal, cue, noise: signal, lambda signal, cue, noise: signal + 1.5)
    assert found["gain"]["low"] > 0 and found["only_shift"] and found["outcome"] == "no clear difference"
    assert "shift of threshold" in found["sentence"]


def test_guessing_is_worse_although_it_scores_higher_on_the_challenge_set():
    found = judge(NULLS["random"], plain)
    assert found["gain"]["low"] > 0 and found["outcome"] == "worse"
