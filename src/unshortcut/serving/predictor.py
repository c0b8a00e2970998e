"""An exported folder as a `Predictor`."""

import json
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from unshortcut import log
from unshortcut.arrays import Floats
from unshortcut.data import Examples
from unshortcut.errors import InputError, first_line
from unshortcut.evaluation.predictions import Predictor
from unshortcut.models.tokens import Tokens, report_truncation, tokenize
from unshortcut.serving.runtimes import RUNTIMES, Inputs, Runtime
from unshortcut.tasks import Task, task_of_model

_BATCH_TOKENS = 1024  # stay in a CPU's cache


class ExportedPredictor(Predictor):
    def __init__(self, folder: Path, precision: str = "auto") -> None:
        try:
            self.config = json.loads((folder / "config.json").read_bytes())
            self._outputs = list(self.config["id2label"].values())
            self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self._forward = _runtime_of(folder).load(folder, precision)
        except InputError:
            raise
        except Exception as error:  # each runtime has its own kinds
            raise InputError(f"Can't load {folder} ({first_line(error)}). Export it again.") from error
        self._task = task_of_model(str(folder), self._outputs, self.config)

    @property
    def task(self) -> Task:
        return self._task

    @property
    def classes(self) -> list[str]:
        return self._task.classes(self._outputs)

    def predict_proba(self, examples: Examples) -> Floats:
        return self.probabilities_of(tokenize(self.tokenizer, *examples.both_sides), f"Scoring {examples.name}")

    def probabilities_of(self, tokens: Tokens, title: str) -> Floats:
        logits = np.zeros((len(tokens), len(self._outputs)))
        remaining = np.argsort(-tokens.lengths, kind="stable")
        with log.progress(title, len(tokens)) as advance:
            while len(remaining):
                rows, remaining = np.split(remaining, [max(1, _BATCH_TOKENS // tokens.lengths[remaining[0]])])
                logits[rows] = self._forward(padded(self.tokenizer, tokens.take(rows)))
                advance(len(rows))
        return self._task.probabilities(logits, self._outputs)

    def truncated(self, examples: Examples) -> int:
        return tokenize(self.tokenizer, *examples.both_sides).truncated

    def report_truncation(self, name: str, truncated: int, rows: int) -> None:
        report_truncation(name, truncated, rows, self.tokenizer.model_max_length)


def _runtime_of(folder: Path) -> Runtime:
    return next(runtime for runtime in RUNTIMES.values() if (folder / runtime.file).is_file())


def padded(tokenizer: PreTrainedTokenizerBase, tokens: Tokens) -> Inputs:
    """On the right."""
    is_real = np.arange(tokens.lengths.max()) < tokens.lengths[:, None]
    return tokens.padded(np.arange(len(tokens)), is_real, tokenizer.pad_token_id)
