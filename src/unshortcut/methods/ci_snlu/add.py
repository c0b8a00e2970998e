"""Step 2 of CI-sNLU: the ADD regulariser. The bias features g explain the shortcut, so h need not learn it."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from unshortcut import log
from unshortcut.methods.bias import Bias, Debiased, Objective
from unshortcut.methods.ci_snlu.counter_pairs import rank_pairs
from unshortcut.methods.ci_snlu.gradients import gradient_effect
from unshortcut.methods.ci_snlu.retrospection import retrospect
from unshortcut.methods.job import Job
from unshortcut.methods.settings import RunSettings
from unshortcut.models.classifier import Classifier
from unshortcut.records import Notes
from unshortcut.tasks import task_of
from unshortcut.training import PASS_COST, Step

_CKA_ROWS = 2000


class Add(Debiased):
    """Cross-entropy of W(h + g) + c + offset. g and the offset are buffers, so no gradient reaches them."""

    uses: ClassVar[tuple[str, ...]] = ("anneal", "keep_bias_model", "counter_pairs", "features")
    needs_classes = False
    revision = 2
    g: Tensor  # [rows, width]
    offset: Tensor  # [rows, classes]
    bias_weight: Tensor | None  # [classes, width]: the bias model's head

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        features = bias.features
        if features and features.g.shape[1] == job.width:
            g = features.g
            offset = features.intercept.expand_as(self.log_b).clone()
            weight = features.weight
        else:  # the head cannot read this bias model's features, so all of the bias is an offset
            g = self.log_b.new_zeros(len(self.log_b), job.width)
            offset = self.log_b
            weight = None
        for name, values in (("g", g), ("offset", offset), ("bias_weight", weight)):
            self.register_buffer(name, values)
        if self.settings.retrospection and job.settings.epochs == 1:
            log.warning("Retrospection runs between epochs, so with `epochs=1` it never does. Give 2 or more.")

    def forward(self, step: Step) -> Tensor:
        logits = step.logits + self.strength(step.progress) * self.bias_logits(step.rows, step.head.weight)
        return step.cross_entropy(logits)

    def bias_logits(self, rows: Tensor | slice, weight: Tensor) -> Tensor:
        return self.g[rows] @ weight.T + self.offset[rows]

    @torch.no_grad()
    def before_epoch(self, epoch: int, model: Classifier) -> Notes:
        task = task_of(self.examples)
        if epoch == 0 and self.bias_weight is not None and not model.head.weight.equal(self.bias_weight):
            # With a random W, g would explain nothing at first, and the encoder would learn the shortcut meanwhile.
            model.head.weight.copy_(self.bias_weight)
            if model.head.bias is not None:
                model.head.bias.copy_(torch.from_numpy(task.initial_bias(self.examples)))
        return self._retrospect(model) if epoch and self.settings.retrospection else {}

    def _retrospect(self, model: Classifier) -> Notes:
        task = task_of(self.examples)
        h = model.features(model.tokenize(self.examples), "Retrospection: reading the rows")
        labels = model.hardware.to_device(task.targets(self.examples))
        logits = model.head(h)
        before = logits + self.bias_logits(slice(None), model.head.weight)
        predicting = before if self.settings.confidence_from == "h+g" else logits
        if self.examples.excluded is not None:  # under a partial label, any class but the excluded one is right
            excluded = model.hardware.to_device(self.examples.excluded)
            predicted = predicting.argmax(1)
            labels = labels.where((excluded < 0) | (predicted == excluded), predicted)
        result = retrospect(self.g, h, predicting, labels, self.settings, model.hardware, task)
        after = logits + self.bias_logits(slice(None), model.head.weight)
        right, likeliest, _ = task.likeliest(predicting, labels)
        gradients = gradient_effect(lambda combined: task.loss(combined, labels), before, after, right == likeliest)
        log.info(
            "Retrospection: {confident:,} rows confident (above {tau_p:.3f}), {confident_wrong:,} of them wrong; "
            "{pairs:,} counter pairs; {rows_updated:,} rows updated.".format(**result.counts)
        )
        log.info(f"That changes the training gradients by {gradients['change']:.1%}.")
        if result.advice:
            log.warning(f"Retrospection found no counter pair and changed nothing: {result.advice}")
        self.found["pairs"] = result.candidates or self.found.get("pairs", [])
        return {"retrospection": result.counts, "gradients": gradients}

    def after_training(self, model: Classifier) -> Notes:
        """The paper argues that ADD makes h and g independent, but does not show it. So measure how far they are."""
        rows = np.random.default_rng(self.settings.seed).permutation(len(self.examples))[:_CKA_ROWS]
        h = model.features(model.tokenize(self.examples).take(rows), "Comparing h and g")
        cka = cka_within_classes(h.cpu().numpy(), self.g[rows].cpu().numpy(), self.examples.labels[rows])
        if cka is not None:
            log.info(f"Dependence of h and g within classes (linear CKA, 0 to 1): {cka:.2f}.")
        return {"cka": cka}

    def counter_pairs(self) -> Sequence[Notes]:
        return rank_pairs(self.examples, self.found.get("pairs", []))

    @classmethod
    def reads_first_token(cls, settings: RunSettings) -> bool:
        return settings.features == "cls" if settings.features else settings.as_published

    @classmethod
    def with_retrospection(cls) -> type[Objective]:
        return cls

    @classmethod
    def cost(cls, settings: RunSettings) -> float:
        return (settings.epochs - 1) * PASS_COST if settings.retrospection else 0.0


class ProductOfFeatures(Add):
    """The paper's ablation with PoE for ADD: b is the bias model's frozen head on g, which retrospection updates."""

    uses = ("anneal", "counter_pairs", "features")

    def bias_logits(self, rows: Tensor | slice, weight: Tensor) -> Tensor:
        # With no head of its own, the main one reads what was added.
        return super().bias_logits(rows, weight if self.bias_weight is None else self.bias_weight)


def cka_within_classes(first: np.ndarray, second: np.ndarray, labels: np.ndarray) -> float | None:
    """Linear CKA, from 0 (unrelated) to 1, after removing each class's mean: the label alone would
    otherwise relate any two useful representations. None where either does not vary."""
    x = first.astype(np.float64)
    y = second.astype(np.float64)
    for label in np.unique(labels):
        members = labels == label
        x[members] -= x[members].mean(0)
        y[members] -= y[members].mean(0)
    scale = np.linalg.norm(x.T @ x) * np.linalg.norm(y.T @ y)
    return float(np.linalg.norm(x.T @ y) ** 2 / scale) if scale > 0 else None
