"""Methods whose bias model is an encoder too small for the task, trained on all rows."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unshortcut.config import TINY_MODEL, TrainConfig
from unshortcut.data import Examples
from unshortcut.methods.baselines.losses import ProductOfExperts
from unshortcut.methods.bias import Bias, BiasLoss, BiasSource, rows_to_fit
from unshortcut.methods.debiasing import Debiasing
from unshortcut.methods.options import MethodOptions
from unshortcut.models import Classifier, Tokens
from unshortcut.records import Notes
from unshortcut.training import PASS_COST, Engine, Loss, Stage, Step, Treatment

_AUXILIARY_EPOCHS, _EXPERT_EPOCHS = 5, 3
_AMPLIFICATION = 0.2
_TEMPERATURE = 1.45


class Weak(BiasSource):
    """The weak learner (Sanh et al. 2021)."""

    needs = "BERT-tiny, or `bias_model`"
    uses = ("bias_model",)

    def fit(self, train: Examples, engine: Engine, options: MethodOptions) -> Bias:
        model, rows = engine.load(train.classes, options.bias_model or TINY_MODEL), rows_to_fit(train, engine, options)
        engine.fit_cached(model, Stage(Treatment(train), name="weak", rows=rows))
        return Bias(train, engine.logits("weak", model, model.tokenize(train)), rows)

    def cost(self, rows: int, config: TrainConfig, options: MethodOptions) -> float:
        relative_size = 1 if (options.bias_model or TINY_MODEL) == config.model else 0.03
        return self.passes(config) * relative_size

    def passes(self, config: TrainConfig) -> float:
        return config.epochs + PASS_COST


class ProductAndPlain(ProductOfExperts):
    plain_weight = 1.0


class InterpoLL(BiasLoss):
    """Move each majority row's h up to half way to that of a minority row with its label (InterpoLL, ACL 2025).

    The minority is the rows that the bias model gets wrong. Built from secondary sources, not the authors' code.
    """

    uses = ()

    def prepare(self, model: Classifier, engine: Engine) -> None:
        labels = self.examples.labels
        self.is_minority = self.log_b.argmax(1).cpu().numpy() != labels
        minority = np.flatnonzero(self.is_minority)
        self.pool = minority[np.argsort(labels[minority], kind="stable")]  # grouped by label
        self.sizes = np.bincount(labels[minority], minlength=len(self.examples.classes))
        self.starts = self.sizes.cumsum() - self.sizes

    def forward(self, step: Step) -> Tensor:
        rows = step.rows.cpu().numpy()
        moved = np.flatnonzero(~self.is_minority[rows] & (self.sizes[self.examples.labels[rows]] > 0))
        if not len(moved):
            return Loss.forward(self, step)
        labels, (draws, distances) = self.examples.labels[rows[moved]], torch.rand(2, len(moved))
        partners = self.pool[self.starts[labels] + (draws.double().numpy() * self.sizes[labels]).astype(np.int64)]
        at = torch.from_numpy(moved).to(step.h.device)
        mixed = step.h[at].lerp(step.encode(partners), 0.5 * distances.to(step.h)[:, None])
        return Loss.forward(self, replace(step, h=step.h.index_copy(0, at, mixed)))

    @classmethod
    def cost(cls, config: TrainConfig, options: MethodOptions) -> float:
        return 0.7 * config.epochs


WEAK_LEARNER = Debiasing(Weak(), ProductAndPlain, about="weak PoE plus cross-entropy")
INTERPOLL = Debiasing(Weak(), InterpoLL, about="h mixed with a minority row's")


class Experts(Weak):
    """Bias Experts (Jeon et al. 2023): a yes/no head for each class, trained on what a first weak model finds easy.

    The heads share the encoder's pooler, so that any encoder serves. The authors give each a tanh layer of its own.
    """

    def fit(self, train: Examples, engine: Engine, options: MethodOptions) -> Bias:
        auxiliary, experts = (engine.load(train.classes, options.bias_model or TINY_MODEL) for _ in range(2))
        tokens, rows = auxiliary.tokenize(train), rows_to_fit(train, engine, options)
        labels = engine.hardware.to_device(train.labels)
        tracker = ConfidenceTracker(tokens, labels)
        stage = Stage(Treatment(train), tracker, name="auxiliary", rows=rows, epochs=_AUXILIARY_EPOCHS)
        engine.fit_cached(auxiliary, stage)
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
        own, other = (1 - self.prior) * ease**_AMPLIFICATION, self.prior * (1 - ease) ** _AMPLIFICATION
        weights = torch.where(is_own, own, other)
        losses = functional.binary_cross_entropy_with_logits(step.logits, is_own.float(), weights, reduction="none")
        return losses.sum(1)


class ProductAndSomePlain(ProductOfExperts):
    plain_weight = 0.3


BIAS_EXPERTS = Debiasing(Experts(), ProductAndSomePlain, about="PoE with a weak expert per class")
