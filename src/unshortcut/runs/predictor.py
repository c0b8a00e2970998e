"""From texts to probabilities and scores, with a trained model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from unshortcut.data.rows import Rows
from unshortcut.encoder.classifier import Classifier
from unshortcut.encoder.hardware import Hardware
from unshortcut.encoder.loading import load_trained
from unshortcut.encoder.tokens import Tokens, report_truncation, tokenize
from unshortcut.errors import InputError
from unshortcut.runs.inputs import Scored
from unshortcut.runs.located import Located
from unshortcut.scoring.answers import Answers
from unshortcut.scoring.metrics import score, warn_of_renumbering
from unshortcut.scoring.slices import score_slices
from unshortcut.settings import Predicting

Probabilities = NDArray[np.float64]


@dataclass(frozen=True)
class Outcome:
    rows: Rows
    answers: Answers
    scores: dict[str, Any]
    truncated: int


@dataclass(frozen=True)
class Predictor:
    classifier: Classifier
    bias_model: Classifier | None = None  # given, it makes this the +bias variant
    calibration: dict[str, Any] | None = None

    @classmethod
    def load(cls, model: Located, settings: Predicting) -> Self:
        hardware = Hardware.choose(settings)
        classifier = load_trained(model.name, hardware, settings)
        if not settings.with_bias:
            return cls(classifier)
        bias_model = load_trained(str(Path(model.name).with_name("bias_model")), hardware, settings)
        return cls(classifier, bias_model, model.record["bias"].get("calibration"))

    @property
    def models(self) -> list[Classifier]:
        return [model for model in (self.classifier, self.bias_model) if model]

    def tokenize(self, texts: Sequence[str], pairs: Sequence[str] | None) -> list[Tokens]:
        """For the main model, then for the bias model if there is one."""
        return [tokenize(model.tokenizer, texts, pairs) for model in self.models]

    @torch.no_grad()
    def probabilities(self, tokens: list[Tokens], title: str | None = None) -> Probabilities:
        logits = self.classifier.logits(tokens[0], title)
        if model := self.bias_model:
            g = model.features(tokens[1], title, model.hardware.scoring_precision)
            reader = self.classifier if g.shape[1] == self.classifier.head.in_features else model
            bias = torch.nn.functional.linear(g, reader.head.weight, model.head.bias)
            calibration = self.calibration or {"scale": 1.0, "intercepts": 0.0}
            logits += bias * calibration["scale"] + bias.new_tensor(calibration["intercepts"])
        if not logits.isfinite().all():
            raise InputError(f"{self.classifier.name} gives outputs that are not numbers. Try --precision fp32.")
        return logits.cpu().double().softmax(1).numpy()

    def assess(self, table: Scored, known: Probabilities | None = None) -> Outcome:
        """`known` saves the pass where it has just been made."""
        rows = table.rows
        tokens = [model.tokens_of(rows) for model in self.models]
        probabilities = self.probabilities(tokens, f"Scoring {rows.name}") if known is None else known
        report_truncation(rows.name, tokens[0].truncated, len(rows), self.classifier.tokenizer.model_max_length)
        answers = table.answers(probabilities)
        warn_of_renumbering(rows.name, answers)
        scores = score(answers) | ({"slices": score_slices(answers, table.slices)} if table.slices else {})
        return Outcome(rows, answers, scores, tokens[0].truncated)
