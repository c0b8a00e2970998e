"""Each loss on one row, against values worked by hand. The label is 0, p = (3/4, 1/4) and b = (4/5, 1/5)."""

from math import log, sqrt
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import tensor

from unshortcut.bias.experts import OneAgainstRest
from unshortcut.bias.source import Bias, Features
from unshortcut.objectives.add import Add
from unshortcut.objectives.conf_reg import ConfidenceRegularisation
from unshortcut.objectives.interpoll import InterpoLL
from unshortcut.objectives.learned_mixin import LearnedMixin
from unshortcut.objectives.ltgr import Ltgr
from unshortcut.objectives.poe import ProductAndPlain, ProductAndSomePlain, ProductOfExperts, ProductOfFeatures
from unshortcut.objectives.reweight import Reweight
from unshortcut.settings import Training
from unshortcut.training.objective import Objective, Step

BIAS = Bias(tensor([[0.8, 0.2]]).log())
SOFT = 0.9**0.2 / (0.9**0.2 + 0.1**0.2)  # a teacher's (0.9, 0.1) to the power 1 - b_y
DISTILLED = -SOFT * log(3 / 4) - (1 - SOFT) * log(1 / 4)


def job(**settings):
    teacher = {"load": lambda: None, "train": lambda *_: None, "logits": lambda *_: tensor([[0.9, 0.1]]).log()}
    return SimpleNamespace(settings=Training(**settings), width=2, tokens=[0], labels=tensor([0]), **teacher)


def step(progress=0.0):
    head = torch.nn.Linear(2, 2)
    head.load_state_dict({"weight": torch.eye(2), "bias": torch.zeros(2)})
    return Step(tensor([[log(3), 0]], requires_grad=True), head, tensor([0]), tensor([0]), progress, None)


@pytest.mark.parametrize(
    ("objective", "loss"),
    [
        (ProductOfExperts, -log(12 / 13)),
        (Add, -log(12 / 13)),  # with no features, ADD is PoE
        (ProductOfFeatures, -log(12 / 13)),
        (ProductAndPlain, -log(12 / 13) - log(3 / 4)),
        (ProductAndSomePlain, -log(12 / 13) - 0.3 * log(3 / 4)),
        (Reweight, -log(3 / 4)),
        (ConfidenceRegularisation, DISTILLED),
        (Ltgr, 0.8 * DISTILLED - 0.2 * log(3 / 4)),
    ],
)
def test_losses(objective, loss):
    assert objective(job(), BIAS)(step()).item() == pytest.approx(loss, rel=1e-5)


def test_plain_and_the_weights():
    assert Objective()(step()).item() == pytest.approx(-log(3 / 4))
    assert Reweight(job(), BIAS).weights(tensor([0]), 1.0).item() == pytest.approx(0.2)
    certain = Bias(tensor([[1.0, 0.0]]).log())
    assert 0 < Reweight(job(), certain).weights(tensor([0]), 0.0).item() < 1e-5


def test_learned_mixin():
    objective = LearnedMixin(job(), BIAS)
    objective.gate.load_state_dict({"weight": torch.zeros(1, 2), "bias": tensor([0.5]).expm1().log()})  # trust 0.5
    entropy = -(2 / 3) * log(2 / 3) - (1 / 3) * log(1 / 3)
    assert sqrt(0.8) / sqrt(0.2) == 2
    assert objective(step()).item() == pytest.approx(-log(6 / 7) + 0.03 * entropy, rel=1e-5)


def test_annealing_lowers_the_power_of_b():
    odds = 3 * 4**0.8
    assert ProductOfExperts(job(anneal=True), BIAS)(step(1.0)).item() == pytest.approx(
        -log(odds / (odds + 1)), rel=1e-5
    )
    assert Reweight(job(anneal=True), BIAS).weights(tensor([0]), 0.5).item() == pytest.approx(0.2**0.9)


def test_the_experts_loss():
    experts = OneAgainstRest(ease=tensor([0.9]), prior=tensor([0.7, 0.3]))
    own, other = -0.3 * 0.9**0.2 * log(3 / 4), -0.3 * 0.1**0.2 * log(1 / 2)
    assert experts(step()).item() == pytest.approx(own + other, rel=1e-5)


def test_interpoll_pulls_majority_rows_up_to_half_way_to_a_minority_row_of_their_label():
    rows = SimpleNamespace(labels=np.array([0, 0, 1, 1]), classes="ab")
    bias = Bias(tensor([[0.8, 0.2], [0.2, 0.8], [0.2, 0.8], [0.8, 0.2]]).log())  # wrong on rows 1 and 3
    objective = InterpoLL(SimpleNamespace(settings=Training(), rows=rows), bias)
    h = tensor([[2.0, 0], [0, 0], [0, 0], [0, -4]])
    batch = tensor([0, 1, 2, 3]).repeat(500)
    torch.manual_seed(0)
    losses = objective(Step(h[batch], step().head, tensor(rows.labels)[batch], batch, 0.0, lambda at: h[at]))
    margins = -losses.detach().expm1().log().view(-1, 4)
    assert margins.min(0).values.tolist() == pytest.approx([1, 0, -2, -4], abs=0.03)
    assert margins.max(0).values.tolist() == pytest.approx([2, 0, 0, -4], abs=0.03)
    assert margins.mean(0).tolist() == pytest.approx([1.5, 0, -1, -4], abs=0.07)


def with_features():
    features = Features(tensor([[log(2), 0]]), 2 * torch.eye(2), tensor([0, log(1.5)]))
    return Bias(features.g @ features.weight.T + features.intercept, features=features)


def test_add_and_its_gradients():
    objective, batch = Add(job(), with_features()), step()
    loss = objective(batch)  # the odds are 3 x 2 / 1.5, so the sum gives the label 4/5
    loss.backward()
    assert loss.item() == pytest.approx(-log(0.8))
    torch.testing.assert_close(batch.h.grad, tensor([[-0.2, 0.2]]))
    torch.testing.assert_close(batch.head.weight.grad, tensor([[-0.2 * log(6), 0], [0.2 * log(6), 0]]))
    torch.testing.assert_close(batch.head.bias.grad, tensor([-0.2, 0.2]))
    assert not objective.g.requires_grad and not list(objective.parameters())


def test_the_poe_ablation_reads_g_with_the_frozen_head():
    objective = ProductOfFeatures(job(), with_features())
    assert objective(step()).item() == pytest.approx(-log(8 / 9))  # 3 x 4 / 1.5
    objective.g += tensor([log(2), 0])
    assert objective(step()).item() == pytest.approx(-log(32 / 33), rel=1e-5)


def test_the_head_starts_from_the_bias_models_with_no_intercept():
    head = torch.nn.Linear(2, 2)
    Add(job(), with_features()).before_epoch(0, SimpleNamespace(head=head))
    assert head.weight.equal(2 * torch.eye(2)) and not head.bias.any()
