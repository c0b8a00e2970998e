"""CI-sNLU's objective: the ADD regulariser, with retrospection between epochs.

From "Stable Natural Language Understanding via Invariant Causal Constraint".
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unshortcut import console
from unshortcut.bias.source import Bias
from unshortcut.encoder.classifier import Classifier
from unshortcut.objectives.debiased import Debiased
from unshortcut.retrospect.retrospection import retrospect
from unshortcut.scoring.dependence import cka_within_classes
from unshortcut.settings import Training
from unshortcut.training.estimate import PASS_COST
from unshortcut.training.job import Job
from unshortcut.training.objective import Step

_CKA_ROWS = 2000


class Add(Debiased):
    """Cross-entropy of W(h + g) + c + offset. g and the offset are buffers, so no gradient reaches them."""

    g: Tensor  # [rows, width]
    offset: Tensor  # [rows, classes]
    bias_weight: Tensor | None  # [classes, width]: the bias model's head

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        self.tokens, self.labels = job.tokens, job.labels
        # Without features that the main head could read, the whole bias is an offset and g starts at zero.
        features = bias.features if bias.features and bias.features.g.shape[1] == job.width else None
        self.register_buffer("g", features.g if features else self.log_b.new_zeros(len(job.tokens), job.width))
        self.register_buffer("offset", features.intercept.expand_as(self.log_b).clone() if features else self.log_b)
        self.register_buffer("bias_weight", features.weight if features else None)

    def forward(self, step: Step) -> Tensor:
        logits = step.logits + self.strength(step.progress) * self.bias_logits(step)
        return functional.cross_entropy(logits, step.labels, reduction="none")

    def bias_logits(self, step: Step) -> Tensor:
        return self.g[step.rows] @ step.head.weight.T + self.offset[step.rows]

    @torch.no_grad()
    def before_epoch(self, epoch: int, classifier: Classifier) -> dict[str, Any]:
        if epoch == 0:
            # With a random W, g explains nothing at first, and the encoder learns the shortcut meanwhile.
            if self.bias_weight is not None:
                classifier.head.weight.copy_(self.bias_weight)
                if classifier.head.bias is not None:
                    classifier.head.bias.zero_()
            return {}
        if not self.settings.retrospection:
            return {}
        h = classifier.features(self.tokens, "Retrospection: reading the rows")
        logits = classifier.head(h)
        counts, pairs = retrospect(self.g, h, logits, self.labels, self.settings, classifier.hardware)
        self.found["pairs"] = pairs or self.found.get("pairs", [])
        return {"retrospection": counts}

    def after_training(self, classifier: Classifier) -> dict[str, Any]:
        size = len(self.tokens)
        rows = np.random.default_rng(self.settings.seed).permutation(size)[:_CKA_ROWS]
        tokens = replace(self.tokens, starts=self.tokens.starts[rows], lengths=self.tokens.lengths[rows])
        h = classifier.features(tokens, "Comparing h with g")
        cka = cka_within_classes(*(values.cpu().numpy() for values in (h, self.g[rows], self.labels[rows])))
        if cka is not None:
            console.notice(f"Dependence of h and g within classes (linear CKA, 0 to 1): {cka:.2f}.")
        return {"cka": cka}

    @classmethod
    def cost(cls, settings: Training) -> float:
        return (settings.epochs - 1) * PASS_COST if settings.retrospection else 0.0
