"""A trained classifier as a `Predictor`."""

from dataclasses import dataclass

from torch import Tensor

from unshortcut.arrays import Floats
from unshortcut.data import Examples
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import Predictor
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import explaining_memory
from unshortcut.models.tokens import report_truncation
from unshortcut.tasks import Task


@dataclass(frozen=True)
class ModelPredictor(Predictor):
    model: Classifier

    @property
    def classes(self) -> list[str]:
        return self.task.classes(self.model.classes)

    @property
    def task(self) -> Task:
        return self.model.task

    def predict_proba(self, examples: Examples) -> Floats:
        with explaining_memory("Use a smaller model, or a device with more memory."):
            logits = self.logits(examples).cpu().double()
        if not logits.isfinite().all():
            raise InputError(f"{self.model.name} gives outputs that are not numbers. Try `precision='fp32'`.")
        return self.task.probabilities(logits.numpy(), self.model.classes)

    def logits(self, examples: Examples) -> Tensor:
        return self.model.logits(self.model.tokenize(examples), f"Scoring {examples.name}")

    def truncated(self, examples: Examples) -> int:
        return self.model.tokenize(examples).truncated

    def report_truncation(self, name: str, truncated: int, rows: int) -> None:
        report_truncation(name, truncated, rows, self.model.tokenizer.model_max_length)
