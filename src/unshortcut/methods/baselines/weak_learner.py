"""Methods whose bias model is an encoder too small for the task, trained on all rows."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unshortcut.config import TINY_MODEL
from unshortcut.methods.base import Method
from unshortcut.methods.baselines.losses import ProductOfExperts
from unshortcut.methods.bias import Bias, Debiased, Source, rows_to_fit
from unshortcut.methods.job import Job
from unshortcut.methods.settings import RunSettings
from unshortcut.models.classifier import Classifier
from unshortcut.models.tokens import Tokens
from unshortcut.records import Notes
from unshortcut.training import PASS_COST, Loss, Step

_AUXILIARY_EPOCHS = 5
_EXPERT_EPOCHS = 3
_AMPLIFICATION = 0.2
_TEMPERATURE = 1.45


class Weak(Source):
    """The weak learner (Sanh et al. 2021)."""

    needs = "BERT-tiny, or `bias_model`"
    uses = ("bias_model",)
    needs_classes = False

    def __call__(self, job: Job) -> Bias:
        model = job.load(job.settings.bias_model or TINY_MODEL)
        rows = rows_to_fit(job)
        tokens = model.tokenize(job.rows)
        job.train("weak", model, tokens, rows=rows)
        return Bias(job.logits("weak", model, tokens), rows)

    def cost(self, rows: int, settings: RunSettings) -> float:
        relative_size = 1 if (settings.bias_model or TINY_MODEL) == settings.model else 0.03
        return self.passes(settings) * relative_size

    def passes(self, settings: RunSettings) -> float:
        return settings.epochs + PASS_COST


class ProductAndPlain(ProductOfExperts):
    plain_weight = 1.0


class InterpoLL(Debiased):
    """Move each majority row's h up to half way to that of a minority row with its label (InterpoLL, ACL 2025).

    The minority is the rows that the bias model gets wrong. Built from secondary sources, not the authors' code.
    """

    uses = ()

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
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
        labels = self.examples.labels[rows[moved]]
        (draws, distances) = torch.rand(2, len(moved))
        partners = self.pool[self.starts[labels] + (draws.double().numpy() * self.sizes[labels]).astype(np.int64)]
        moved_rows = torch.from_numpy(moved).to(step.h.device)
        mixed = step.h[moved_rows].lerp(step.encode(partners), 0.5 * distances.to(step.h)[:, None])
        return Loss.forward(self, replace(step, h=step.h.index_copy(0, moved_rows, mixed)))

    @classmethod
    def cost(cls, settings: RunSettings) -> float:
        return 0.7 * settings.epochs


WEAK_LEARNER = Method(Weak(), ProductAndPlain, about="weak PoE plus cross-entropy")
INTERPOLL = Method(Weak(), InterpoLL, about="h mixed with a minority row's")


class Experts(Weak):
    """Bias Experts (Jeon et al. 2023): a yes/no head for each class, trained on what a first weak model finds easy.

    The heads share the encoder's pooler, so that any encoder serves. The authors give each a tanh layer of its own.
    """

    needs_classes = True

    def __call__(self, job: Job) -> Bias:
        auxiliary, experts = (job.load(job.settings.bias_model or TINY_MODEL) for _ in range(2))
        tokens = auxiliary.tokenize(job.rows)
        rows = rows_to_fit(job)
        tracker = ConfidenceTracker(tokens, job.labels)
        job.train("auxiliary", auxiliary, tokens, tracker, rows=rows, epochs=_AUXILIARY_EPOCHS)
        last = tracker.gold_probability(job.logits("auxiliary", auxiliary, tokens))
        ease = (tracker.total + last) / _AUXILIARY_EPOCHS
        prior = job.labels.bincount() / len(job.labels)
        job.train("experts", experts, tokens, OneAgainstRest(ease, prior), rows=rows, epochs=_EXPERT_EPOCHS)
        return Bias(job.logits("experts", experts, tokens) / _TEMPERATURE, rows)

    def passes(self, settings: RunSettings) -> float:
        return _AUXILIARY_EPOCHS * (1 + PASS_COST) + _EXPERT_EPOCHS + PASS_COST


class ConfidenceTracker(Loss):
    """Plain training that adds up each row's gold-label probability after every epoch but the last."""

    total: Tensor

    def __init__(self, tokens: Tokens, labels: Tensor) -> None:
        super().__init__()
        self.tokens = tokens
        self.labels = labels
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
        positive_weight = (1 - self.prior) * ease**_AMPLIFICATION
        other = self.prior * (1 - ease) ** _AMPLIFICATION
        weights = torch.where(is_own, positive_weight, other)
        losses = functional.binary_cross_entropy_with_logits(step.logits, is_own.float(), weights, reduction="none")
        return losses.sum(1)


class ProductAndSomePlain(ProductOfExperts):
    plain_weight = 0.3


BIAS_EXPERTS = Method(Experts(), ProductAndSomePlain, about="PoE with a weak expert per class")
