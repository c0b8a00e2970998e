"""Bias Experts (Jeon et al. 2023): a yes/no head for each class, trained on what a first weak model finds easy.

The heads share the encoder's pooler, so that any encoder serves; the authors give each a tanh layer of its own.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from unshortcut.bias.calibration import rows_to_fit
from unshortcut.bias.source import Bias, Source
from unshortcut.encoder.classifier import Classifier
from unshortcut.encoder.tokens import Tokens
from unshortcut.settings import TINY_MODEL, Training
from unshortcut.training.estimate import PASS_COST
from unshortcut.training.job import Job
from unshortcut.training.objective import Objective, Step

_FIRST_EPOCHS, _EXPERT_EPOCHS = 5, 3
_AMPLIFICATION = 0.2
_TEMPERATURE = 1.45


class Experts(Source):
    needs = "BERT-tiny, or --bias-model"

    def __call__(self, job: Job) -> Bias:
        first, experts = (job.load(job.settings.bias_model or TINY_MODEL) for _ in range(2))
        tokens, rows = first.tokens_of(job.rows), rows_to_fit(job)
        watching = Watching(tokens, job.labels)
        job.train("auxiliary", first, tokens, watching, rows=rows, epochs=_FIRST_EPOCHS)
        last = job.logits("auxiliary", first, tokens)
        ease = (watching.total + watching.gold_probability(last)) / _FIRST_EPOCHS
        prior = job.labels.bincount() / len(job.labels)
        job.train("experts", experts, tokens, OneAgainstRest(ease, prior), rows=rows, epochs=_EXPERT_EPOCHS)
        return Bias(job.logits("experts", experts, tokens) / _TEMPERATURE, rows)

    def cost(self, rows: int, settings: Training) -> float:
        as_large = (settings.bias_model or TINY_MODEL) == settings.model
        return (_FIRST_EPOCHS * (1 + PASS_COST) + _EXPERT_EPOCHS + PASS_COST) * (1 if as_large else 0.03)


class Watching(Objective):
    """Plain training that adds up each row's gold-label probability after every epoch but the last."""

    total: Tensor

    def __init__(self, tokens: Tokens, labels: Tensor) -> None:
        super().__init__()
        self.tokens, self.labels = tokens, labels
        self.register_buffer("total", torch.zeros(len(labels), device=labels.device))

    def before_epoch(self, epoch: int, classifier: Classifier) -> dict[str, Any]:
        if epoch:
            precision = classifier.hardware.precision
            self.total += self.gold_probability(classifier.logits(self.tokens, "Reading the rows", precision))
        return {}

    def gold_probability(self, logits: Tensor) -> Tensor:
        return logits.softmax(1).gather(1, self.labels[:, None])[:, 0]


class OneAgainstRest(Objective):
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
