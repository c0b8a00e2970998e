"""Bias Experts (Jeon et al. 2023): a yes/no head for each class, trained on what a first weak model finds easy.

The heads share the encoder's pooler, so that any encoder serves. The authors give each a tanh layer of its own.
"""

import torch
from torch import Tensor
from torch.nn import functional

from unshortcut.config import TINY_MODEL, TrainConfig
from unshortcut.cues.treatment import Treatment
from unshortcut.data import Examples
from unshortcut.methods.baselines.losses import ProductOfExperts
from unshortcut.methods.baselines.weak_learner import Weak
from unshortcut.methods.bias import Bias, rows_to_fit
from unshortcut.methods.debiasing import Debiasing
from unshortcut.methods.options import MethodOptions
from unshortcut.models import Classifier, Tokens
from unshortcut.records import Notes
from unshortcut.training import PASS_COST, Engine, Loss, Stage, Step

_AUXILIARY_EPOCHS, _EXPERT_EPOCHS = 5, 3
_AMPLIFICATION = 0.2
_TEMPERATURE = 1.45


class Experts(Weak):
    def fit(self, train: Examples, engine: Engine, options: MethodOptions) -> Bias:
        auxiliary, experts = (engine.load(train.classes, options.bias_model or TINY_MODEL) for _ in range(2))
        tokens, rows = auxiliary.tokenize(train), rows_to_fit(train, engine, options)
        labels = engine.hardware.to_device(train.labels)
        tracker = ConfidenceTracker(tokens, labels)
        engine.fit_cached(
            auxiliary, Stage(Treatment(train), tracker, name="auxiliary", rows=rows, epochs=_AUXILIARY_EPOCHS)
        )
        last = tracker.gold_probability(engine.logits("auxiliary", auxiliary, tokens))
        loss = OneAgainstRest(ease=(tracker.total + last) / _AUXILIARY_EPOCHS, prior=labels.bincount() / len(labels))
        engine.fit_cached(experts, Stage(Treatment(train), loss, name="experts", rows=rows, epochs=_EXPERT_EPOCHS))
        return Bias(train, engine.logits("experts", experts, tokens) / _TEMPERATURE, rows)

    def passes(self, config: TrainConfig) -> float:
        return _AUXILIARY_EPOCHS * (1 + PASS_COST) + _EXPERT_EPOCHS + PASS_COST


class ConfidenceTracker(Loss):
    """Plain training that adds up each row's gold-label probability after every epoch but the last."""

    total: Tensor

    def __init__(self, tokens: Tokens, labels: Tensor) -> None:
        super().__init__()
        self.tokens, self.labels = tokens, labels
        self.register_buffer("total", torch.zeros(len(labels), device=labels.device))

    def before_epoch(self, epoch: int, model: Classifier) -> Notes:
        if epoch:
            precision = model.hardware.precision
            self.total += self.gold_probability(model.logits(self.tokens, "Reading the rows", precision))
        return {}

    def gold_probability(self, logits: Tensor) -> Tensor:
        return logits.softmax(1).gather(1, self.labels[:, None])[:, 0]


class OneAgainstRest(Loss):
    """For each head, a row of its class weighs more if it is easy, and any other row if it is hard."""

    ease: Tensor  # [rows]
    prior: Tensor  # [classes]

    def __init__(self, ease: Tensor, prior: Tensor) -> None:
        super().__init__()
        self.register_buffer("ease", ease.clamp(0, 1))
        self.register_buffer("prior", prior)

    def forward(self, step: Step) -> Tensor:
        is_own = step.labels[:, None] == torch.arange(len(self.prior), device=self.prior.device)
        ease = self.ease[step.rows, None]
        weights = torch.where(
            is_own, (1 - self.prior) * ease**_AMPLIFICATION, self.prior * (1 - ease) ** _AMPLIFICATION
        )
        losses = functional.binary_cross_entropy_with_logits(step.logits, is_own.float(), weights, reduction="none")
        return losses.sum(1)


class ProductAndSomePlain(ProductOfExperts):
    plain_weight = 0.3


BIAS_EXPERTS = Debiasing(Experts(), ProductAndSomePlain, about="PoE with a weak expert per class")
