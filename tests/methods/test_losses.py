"""Each loss on one row, against values worked by hand. The label is 0, p = (3/4, 1/4) and b = (4/5, 1/5)."""

from math import log, sqrt
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import tensor

from tests.helpers import examples_of
from unshortcut.methods.baselines.losses import ConfidenceRegularisation, LearnedMixin, ProductOfExperts, Reweight
from unshortcut.methods.baselines.ltgr import Ltgr
from unshortcut.methods.baselines.weak_learner import InterpoLL, OneAgainstRest, ProductAndPlain, ProductAndSomePlain
from unshortcut.methods.bias import Bias, Features
from unshortcut.methods.ci_snlu.add import Add, ProductOfFeatures
from unshortcut.methods.settings import RunSettings
from unshortcut.training import Loss, Step

ROWS = examples_of([{"text": "row", "label": label} for label in "aabb"])
BIAS = Bias(tensor([[0.8, 0.2]]).log())
SOFT = 0.9**0.2 / (0.9**0.2 + 0.1**0.2)  # a teacher's (0.9, 0.1) to the power 1 - b_y
DISTILLED = -SOFT * log(3 / 4) - (1 - SOFT) * log(1 / 4)


def build(kind, bias=BIAS, **options):
    """The loss, for a model of width 2 and a teacher that says (0.9, 0.1)."""
    rows = ROWS.take(np.arange(len(bias.logits)))
    teacher = {"load": lambda: None, "train": lambda *_: None, "logits": lambda *_: tensor([[0.9, 0.1]]).log()}
    about = {"rows": rows, "labels": tensor(rows.labels), "tokens": None, "width": 2}
    return kind(SimpleNamespace(settings=RunSettings(**options), **about, **teacher), bias)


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
    assert build(objective)(step()).item() == pytest.approx(loss, rel=1e-5)


def test_plain_and_the_weights():
    assert Loss()(step()).item() == pytest.approx(-log(3 / 4))
    assert build(Reweight).weights(tensor([0]), 1.0).item() == pytest.approx(0.2)
    certain = Bias(tensor([[1.0, 0.0]]).log())
    assert 0 < build(Reweight, certain).weights(tensor([0]), 0.0).item() < 1e-5


def test_learned_mixin():
    objective = build(LearnedMixin)
    objective.gate.load_state_dict({"weight": torch.zeros(1, 2), "bias": tensor([0.5]).expm1().log()})  # trust 0.5
    entropy = -(2 / 3) * log(2 / 3) - (1 / 3) * log(1 / 3)
    assert sqrt(0.8) / sqrt(0.2) == 2
    assert objective(step()).item() == pytest.approx(-log(6 / 7) + 0.03 * entropy, rel=1e-5)


def test_each_of_several_labels_is_a_question_with_its_own_b():
    """The row has the first label and not the second. p = (3/4, 1/2), b = (4/5, 2/5), and the teacher says 0.9."""
    rows = examples_of([{"text": "row", "label": own} for own in (["a"], ["a", "b"])]).take(np.array([0]))
    teacher = {"load": lambda: None, "train": lambda *_: None, "logits": lambda *_: tensor([[0.9, 0.9]]).logit()}
    job = SimpleNamespace(settings=RunSettings(), rows=rows, labels=tensor([0]), tokens=None, width=2, **teacher)
    reweight, distilled, mixin = (
        kind(job, Bias(tensor([[0.8, 0.4]]).logit())) for kind in (Reweight, ConfidenceRegularisation, LearnedMixin)
    )
    assert reweight.weights(tensor([0]), 0.0).item() == pytest.approx(0.3)
    assert reweight(step()).item() == pytest.approx(-(0.2 * log(3 / 4) + 0.4 * log(1 / 2)) / 0.6, rel=1e-5)
    assert distilled(step()).item() == pytest.approx((DISTILLED + log(2)) / 2, rel=1e-5)
    mixin.gate.load_state_dict({"weight": torch.zeros(1, 2), "bias": tensor([1.0]).expm1().log()})  # trust 1
    entropies = -sum(share * log(share) for share in (0.8, 0.2, 0.4, 0.6))
    assert mixin(step()).item() == pytest.approx((-log(12 / 13) - log(0.6) + 0.03 * entropies) / 2, rel=1e-5)


def test_annealing_lowers_the_power_of_b():
    odds = 3 * 4**0.8
    assert build(ProductOfExperts, anneal=True)(step(1.0)).item() == pytest.approx(-log(odds / (odds + 1)), rel=1e-5)
    assert build(Reweight, anneal=True).weights(tensor([0]), 0.5).item() == pytest.approx(0.2**0.9)


def test_the_experts_loss():
    experts = OneAgainstRest(ease=tensor([0.9]), prior=tensor([0.7, 0.3]))
    own, other = -0.3 * 0.9**0.2 * log(3 / 4), -0.3 * 0.1**0.2 * log(1 / 2)
    assert experts(step()).item() == pytest.approx(own + other, rel=1e-5)


def test_interpoll_pulls_majority_rows_up_to_half_way_to_a_minority_row_of_their_label():
    bias = Bias(tensor([[0.8, 0.2], [0.2, 0.8], [0.2, 0.8], [0.8, 0.2]]).log())  # wrong on rows 1 and 3
    objective = build(InterpoLL, bias)
    h = tensor([[2.0, 0], [0, 0], [0, 0], [0, -4]])
    batch = tensor([0, 1, 2, 3]).repeat(500)
    torch.manual_seed(0)
    losses = objective(Step(h[batch], step().head, tensor(ROWS.labels)[batch], batch, 0.0, lambda at: h[at]))
    margins = -losses.detach().expm1().log().view(-1, 4)
    assert margins.min(0).values.tolist() == pytest.approx([1, 0, -2, -4], abs=0.03)
    assert margins.max(0).values.tolist() == pytest.approx([2, 0, 0, -4], abs=0.03)
    assert margins.mean(0).tolist() == pytest.approx([1.5, 0, -1, -4], abs=0.07)


def with_features():
    features = Features(tensor([[log(2), 0]]), 2 * torch.eye(2), tensor([0, log(1.5)]))
    return Bias(features.g @ features.weight.T + features.intercept, features=features)


def test_add_and_its_gradients():
    objective, batch = build(Add, with_features()), step()
    loss = objective(batch)  # the odds are 3 x 2 / 1.5, so the sum gives the label 4/5
    loss.backward()
    assert loss.item() == pytest.approx(-log(0.8))
    torch.testing.assert_close(batch.h.grad, tensor([[-0.2, 0.2]]))
    torch.testing.assert_close(batch.head.weight.grad, tensor([[-0.2 * log(6), 0], [0.2 * log(6), 0]]))
    torch.testing.assert_close(batch.head.bias.grad, tensor([-0.2, 0.2]))
    assert not objective.g.requires_grad and not list(objective.parameters())


def test_the_poe_ablation_reads_g_with_the_frozen_head():
    objective = build(ProductOfFeatures, with_features())
    assert objective(step()).item() == pytest.approx(-log(8 / 9))  # 3 x 4 / 1.5
    objective.g += tensor([log(2), 0])
    assert objective(step()).item() == pytest.approx(-log(32 / 33), rel=1e-5)


def test_the_head_starts_from_the_bias_models_with_no_intercept():
    head = torch.nn.Linear(2, 2)
    build(Add, with_features()).before_epoch(0, SimpleNamespace(head=head))
    assert head.weight.equal(2 * torch.eye(2)) and not head.bias.any()
