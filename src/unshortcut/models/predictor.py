"""A trained classifier as a `Predictor`."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from unshortcut.data import Examples
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import Floats, Predictor
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import explaining_memory
from unshortcut.models.tokens import report_truncation


@dataclass(frozen=True)
class ModelPredictor(Predictor):
    model: Classifier

    @property
    def classes(self) -> list[str]:
        return self._outputs if self.model.is_multi_label else list(dict.fromkeys(self._outputs))

    @property
    def thresholds(self) -> Floats | None:
        if not self.model.is_multi_label:
            return None
        stored = getattr(self.model.model.config, "thresholds", None)
        values = [stored.get(name, 0.5) if isinstance(stored, dict) else 0.5 for name in self.classes]
        if not all(isinstance(value, float) and 0 < value < 1 for value in values):
            raise InputError(f"{self.model.name}: each of the thresholds in its config.json must lie between 0 and 1.")
        return np.array(values)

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
        if self.model.is_multi_label:
            return logits.sigmoid().numpy()
        probabilities = functional.pad(logits, (len(self._outputs) - logits.shape[1], 0)).softmax(1).numpy()
        if len(self.classes) == len(self._outputs):
            return probabilities
        return np.asarray(probabilities @ np.equal.outer(self._outputs, self.classes))  # outputs of one name add up

    def logits(self, examples: Examples) -> Tensor:
        return self.model.logits(self.model.tokenize(examples), f"Scoring {examples.name}")

    def truncated(self, examples: Examples) -> int:
        return self.model.tokenize(examples).truncated

    def report_truncation(self, name: str, truncated: int, rows: int) -> None:
        report_truncation(name, truncated, rows, self.model.tokenizer.model_max_length)
