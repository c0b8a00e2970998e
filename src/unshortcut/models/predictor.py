"""A trained classifier as a `Predictor`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from unshortcut.arrays import Floats
from unshortcut.data import Examples
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import Predictor
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import explaining_memory
from unshortcut.models.prepacked import NARROWEST
from unshortcut.models.tokens import Tokens, report_truncation
from unshortcut.records import Notes
from unshortcut.tasks import Task

_LESS_MEMORY = "Use a smaller model, or a device with more memory."
_FIRST_TRIAL = 8  # rows that are scored again to measure the rounding; after those, one row in `_TRIAL_EVERY`
_TRIAL_EVERY = 128
_LEAST_MARGIN = 0.25  # in log-odds
_SAFETY = 8  # times the largest error that was seen in a logit; a margin is a difference of two


@dataclass
class Rounding:
    """What half precision did to the rows that were scored both ways. A probe asks about a few rows at a time."""

    is_measured: bool = False
    error: float = 0.0  # the largest, in a logit

    @property
    def reach(self) -> float:
        """The margin within which it may change an answer."""
        return max(_LEAST_MARGIN, _SAFETY * self.error)


@dataclass(frozen=True)
class ModelPredictor(Predictor):
    model: Classifier
    rounding: Rounding | None = field(default=None, kw_only=True)  # with it, rows are scored in half precision first

    def for_answers(self) -> Predictor:
        hardware = self.model.hardware
        width = self.model.model.config.get_text_config().hidden_size
        is_quicker = hardware.precision != hardware.scoring_precision and width >= NARROWEST
        return replace(self, rounding=Rounding()) if is_quicker else self

    @property
    def classes(self) -> list[str]:
        return self.task.classes(self.model.classes)

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def config(self) -> Notes:
        return dict(vars(self.model.model.config))

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self.model.tokenizer

    def predict_proba(self, examples: Examples) -> Floats:
        with explaining_memory(_LESS_MEMORY):
            return self._probabilities(self.logits(examples))

    def probabilities_of(self, tokens: Tokens, title: str) -> Floats:
        with explaining_memory(_LESS_MEMORY):
            return self._probabilities(self._logits_of(tokens, title))

    def _probabilities(self, logits: Tensor) -> Floats:
        if not logits.isfinite().all():
            raise InputError(f"{self.model.name} gives outputs that are not numbers. Try `precision='fp32'`.")
        return self.task.probabilities(logits.cpu().double().numpy(), self.model.classes)

    def logits(self, examples: Examples) -> Tensor:
        return self._logits_of(self.tokenize(examples), f"Scoring {examples.name}")

    def tokenize(self, examples: Examples) -> Tokens:
        return self.model.tokenize(examples, whole=True)

    def input_keys(self, examples: Examples) -> Sequence[Hashable]:
        return self.tokenize(examples).row_keys()

    def _logits_of(self, tokens: Tokens, title: str) -> Tensor:
        if self.rounding and (self.rounding.is_measured or len(tokens) >= 4 * _FIRST_TRIAL):
            return self._in_two_passes(tokens, title, self.rounding)
        return self.model.logits(tokens, title)

    def _in_two_passes(self, tokens: Tokens, title: str, rounding: Rounding) -> Tensor:
        """Score all rows in half precision; then in fp32, those whose answer its rounding could have changed."""
        logits = self.model.logits(tokens, title, self.model.hardware.precision)
        margins = self.task.margins(logits.nan_to_num().cpu().double().numpy(), self.model.classes)
        margins[~logits.isfinite().all(1).cpu().numpy()] = 0  # fp16 can overflow
        closest_first = np.argsort(margins, kind="stable")
        trial_rows = max(0 if rounding.is_measured else _FIRST_TRIAL, len(tokens) // _TRIAL_EVERY)
        rescored = 0
        while True:  # a larger error than was known brings more rows into reach
            needed = max(trial_rows, int((margins <= rounding.reach).sum()))
            if needed <= rescored:
                return logits
            rows = closest_first[rescored:needed]
            places = self.model.hardware.to_device(rows)
            exact = self.model.logits(tokens.take(rows), precision="fp32")
            error = (exact - logits[places]).abs().nan_to_num(np.inf).max().item()
            logits[places] = exact
            rounding.is_measured = True
            rounding.error = max(rounding.error, error)
            rescored = needed

    def truncated(self, examples: Examples) -> int:
        return self.tokenize(examples).truncated

    def report_truncation(self, name: str, truncated: int, rows: int) -> None:
        report_truncation(name, truncated, rows, self.model.tokenizer.model_max_length)
