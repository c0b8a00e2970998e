"""An exported folder as a `Predictor`."""

import json
from collections.abc import Hashable, Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

from unshortcut import log
from unshortcut.arrays import Floats, Indices
from unshortcut.data import Examples
from unshortcut.errors import InputError, first_line
from unshortcut.evaluation.predictions import Predictor
from unshortcut.models.tokens import Tokens, report_truncation, tokenize
from unshortcut.serving.runtimes import BATCHES_AT_ONCE, RUNTIMES, Runtime
from unshortcut.tasks import Task, task_of_model

_BATCH_TOKENS = 512  # stay in a CPU's cache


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
        return self.probabilities_of(self.tokenize(examples), f"Scoring {examples.name}")

    def tokenize(self, examples: Examples) -> Tokens:
        return tokenize(self.tokenizer, *examples.both_sides)

    def input_keys(self, examples: Examples) -> Sequence[Hashable]:
        return self.tokenize(examples).row_keys()

    def probabilities_of(self, tokens: Tokens, title: str) -> Floats:
        def with_logits(rows: Indices) -> tuple[Indices, Floats]:
            return rows, self._forward(tokens.padded(rows, self.tokenizer.pad_token_id))

        logits = np.zeros((len(tokens), len(self._outputs)))
        with log.progress(title, len(tokens)) as advance, ThreadPool(BATCHES_AT_ONCE) as pool:
            for rows, batch_logits in pool.imap_unordered(with_logits, tokens.batches(_BATCH_TOKENS)):
                logits[rows] = batch_logits
                advance(len(rows))
        return self._task.probabilities(logits, self._outputs)

    def truncated(self, examples: Examples) -> int:
        return self.tokenize(examples).truncated

    def report_truncation(self, name: str, truncated: int, rows: int) -> None:
        report_truncation(name, truncated, rows, self.tokenizer.model_max_length)


def _runtime_of(folder: Path) -> Runtime:
    return next(runtime for runtime in RUNTIMES.values() if (folder / runtime.file).is_file())
