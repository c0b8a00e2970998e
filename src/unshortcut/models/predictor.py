"""A trained classifier as a `Predictor`."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from unshortcut import log
from unshortcut.data import Examples
from unshortcut.errors import InputError
from unshortcut.evaluation.metrics import renumbering_warnings, score
from unshortcut.evaluation.predictions import EvalSet, Floats, Predictions
from unshortcut.evaluation.slices import score_groups
from unshortcut.models.classifier import Classifier
from unshortcut.models.tokens import report_truncation
from unshortcut.records import Scores


class SetResult(NamedTuple):
    examples: Examples
    predictions: Predictions
    scores: Scores
    truncated: int


@dataclass(frozen=True)
class ModelPredictor:
    model: Classifier

    @property
    def classes(self) -> list[str]:
        return self.model.classes

    def predict_proba(self, examples: Examples) -> Floats:
        logits = self.logits(examples)
        if not logits.isfinite().all():
            raise InputError(f"{self.model.name} gives outputs that are not numbers. Try `precision='fp32'`.")
        return logits.cpu().double().softmax(1).numpy()

    def logits(self, examples: Examples) -> Tensor:
        return self.model.logits(self.model.tokenize(examples), f"Scoring {examples.name}")

    def evaluate(self, table: EvalSet, known: Predictions | None = None) -> SetResult:
        """`known` saves the forward pass where it has just been made."""
        examples, predictions = table.examples, known or table.predict(self)
        truncated = self.model.tokenize(examples).truncated
        report_truncation(examples.name, truncated, len(examples), self.model.tokenizer.model_max_length)
        log.warning(*renumbering_warnings(examples.name, predictions))
        scores = score(predictions)
        if table.slices:
            scores["slices"] = {name: score_groups(predictions, groups) for name, groups in table.slices.items()}
        return SetResult(examples, predictions, scores, truncated)
