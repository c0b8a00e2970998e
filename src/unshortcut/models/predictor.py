"""A trained classifier as a `Predictor`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

from unshortcut import log
from unshortcut.data import Examples
from unshortcut.errors import InputError
from unshortcut.evaluation.metrics import renumbering_warnings, score
from unshortcut.evaluation.predictions import EvalSet, Floats, Predictions
from unshortcut.evaluation.slices import score_groups
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import explaining_memory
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
        return list(dict.fromkeys(self._outputs))

    @property
    def _outputs(self) -> list[str]:
        """A single logit is that of its class against the rest."""
        if len(names := self.model.classes) > 1:
            return names
        return ["0", "1"] if names == ["LABEL_0"] else [f"not {names[0]}", names[0]]

    def predict_proba(self, examples: Examples) -> Floats:
        with explaining_memory("Use a smaller model, or a device with more memory."):
            logits = self.logits(examples).cpu().double()
        if not logits.isfinite().all():
            raise InputError(f"{self.model.name} gives outputs that are not numbers. Try `precision='fp32'`.")
        probabilities = functional.pad(logits, (len(self._outputs) - logits.shape[1], 0)).softmax(1).numpy()
        if len(self.classes) == len(self._outputs):
            return probabilities
        return np.asarray(probabilities @ np.equal.outer(self._outputs, self.classes))  # outputs of one name add up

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
