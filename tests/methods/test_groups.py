import math

import numpy as np
import pytest
import torch

import unshortcut
from tests.helpers import matching_pairs
from unshortcut import InputError
from unshortcut.methods.baselines.groups import RobustLoss, _balanced_head
from unshortcut.methods.settings import RunSettings
from unshortcut.models.hardware import Hardware
from unshortcut.training import Step


def test_group_dro_raises_a_groups_weight_by_its_loss():
    loss, logits = RobustLoss(np.array([30, 10])), torch.tensor([[0.5, 0.5]] * 3 + [[0.1, 0.9]]).log()
    step = Step(
        logits, torch.nn.Identity(), torch.zeros(4).long(), torch.arange(4), 0, None, groups=torch.tensor([0, 0, 0, 1])
    )
    assert loss(step).tolist() == pytest.approx([math.log(2)] * 3 + [math.log(10)])
    loss.after_step(Hardware.choose(RunSettings(device="cpu")))
    assert (loss.q[1] / loss.q[0]).item() == pytest.approx(math.exp(0.01 * (math.log(10) - math.log(2))))
    assert loss(step)[3].item() == pytest.approx(2 * loss.q[1].item() * math.log(10))


def test_dfr_drops_the_feature_that_only_the_large_groups_agree_with():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=3000)
    cue = np.where(random.random(3000) < 0.9, labels, 1 - labels)
    x = np.c_[labels + random.normal(0, 0.5, 3000), cue] + 5
    head = _balanced_head(x, labels, 2 * labels + cue, 1.0, 0)
    right = (x @ head[:, :-1].T + head[:, -1]).argmax(1) == labels
    assert abs(head[1, 1]) < 0.15 * head[1, 0] and right[cue != labels].mean() > 0.78


def test_the_epoch_with_the_best_worst_group_is_kept(tmp_path, quick):
    rows, dev = matching_pairs(200), matching_pairs(120, seed=1)
    run = unshortcut.train(
        rows, dev=dev, out=tmp_path, method="group-weights", avoid="column:source", **quick | {"epochs": 4}
    )
    worst = [epoch["worst_group"] for epoch in run.record["epochs"]]
    chosen = run.record["epochs"][worst.index(max(worst))]
    assert run.record["chosen_epoch"] == chosen["epoch"] < 4
    right = [each["prediction"] == row["label"] for each, row in zip(unshortcut.predict(run, dev), dev, strict=True)]
    assert np.mean(right) == pytest.approx(chosen["dev"]["accuracy"])


@pytest.mark.parametrize("avoid", [[], ["overlap"]])
def test_a_cue_that_makes_no_groups_is_refused(tmp_path, avoid):
    with pytest.raises(InputError, match="name a column or some terms"):
        unshortcut.train(matching_pairs(60), out=tmp_path / "run", method="jtt", avoid=avoid, model="no model")
