"""`Job`: what a method, a source and an objective are given to work with."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from unshortcut.arrays import Indices
from unshortcut.data import Examples
from unshortcut.edits.treatment import Treatment
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.methods.settings import RunSettings
from unshortcut.models import loading
from unshortcut.models.classifier import Classifier
from unshortcut.models.tokens import Tokens
from unshortcut.training import Engine, Loss, Stage


@dataclass(frozen=True)
class Job:
    model: Classifier  # the one to train
    rows: Examples
    dev: EvalSet
    settings: RunSettings  # with the rate and the length filled in
    engine: Engine
    spare_answers: Examples | None = None  # that do not measure the result, so that a method may choose by them

    @property
    def tokens(self) -> Tokens:
        return self.model.tokenize(self.rows)

    @property
    def width(self) -> int:
        """Of h."""
        return self.model.head.in_features

    @cached_property
    def labels(self) -> Tensor:
        return self.engine.hardware.to_device(self.rows.labels)

    def load(self, model: str | None = None) -> Classifier:
        """A pretrained encoder, the run's by default, with a head for the table's classes."""
        encoder = self.engine.load(self.rows.classes, model, reads_chats=self.rows.has_chats)
        return loading.adapt_to_labels(encoder, self.rows)

    def train(
        self,
        name: str,
        model: Classifier,
        tokens: Tokens,
        objective: Loss | None = None,
        *,
        rows: Indices | None = None,
        epochs: int | None = None,
        lr: float | None = None,
    ) -> None:
        """Train a helper model in place, or take it from the cache."""
        loss = Loss() if objective is None else objective
        self.engine.fit_cached(
            model, Stage(Treatment(self.rows), loss, name=name, rows=rows, epochs=epochs, lr=lr), tokens
        )

    def logits(self, name: str, model: Classifier, tokens: Tokens) -> Tensor:
        """Every row's logits under a helper model, cached."""
        return self.engine.logits(name, model, tokens)
