"""Methods whose bias model is an encoder too small for the task, trained on all rows."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unshortcut.config import TINY_MODEL, TrainConfig
from unshortcut.cues.treatment import Treatment
from unshortcut.data import Examples
from unshortcut.methods.baselines.losses import ProductOfExperts
from unshortcut.methods.bias import Bias, BiasLoss, BiasSource, rows_to_fit
from unshortcut.methods.debiasing import Debiasing
from unshortcut.methods.options import MethodOptions
from unshortcut.models import Classifier
from unshortcut.training import PASS_COST, Engine, Loss, Stage, Step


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
