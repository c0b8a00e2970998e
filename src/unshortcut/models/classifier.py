"""A `transformers` sequence classifier, split at its last linear layer into the features h and the head."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
import xxhash
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from unshortcut import files, log
from unshortcut.data import Examples, Indices
from unshortcut.errors import InputError
from unshortcut.models.hardware import Hardware
from unshortcut.models.packed import Architecture, architecture_of, encode
from unshortcut.models.tokens import Tokens, tokenize

_TRIAL_ROWS = (["A first row, longer than the rest.", "Two", "The third."], ["And its pair", "too", "It ends here!"])

# Examples are immutable, so all the models and runs that use them can share their tokens.
_tokenized: WeakKeyDictionary[Examples, dict[tuple[str, int], Tokens]] = WeakKeyDictionary()


class Classifier(nn.Module):
    """Logits are `head(h)`, and calling the module gives h. Methods change the loss at that point."""

    def __init__(self, name: str, model: Any, tokenizer: Any, hardware: Hardware) -> None:
        super().__init__()
        self.name, self.model, self.tokenizer, self.hardware = (name, model.to(hardware.device), tokenizer, hardware)
        self.eval()
        trial = tokenize(tokenizer, *_TRIAL_ROWS)
        self._head_name = self._find_head(trial)
        self.architecture = self._checked_architecture(trial) if hardware.config.fast_path else None

    @property
    def head(self) -> nn.Linear:
        return self.model.get_submodule(self._head_name)  # type: ignore[no-any-return]

    @property
    def classes(self) -> list[str]:
        return [str(self.model.config.id2label[at]) for at in range(self.head.out_features)]

    @property
    def path(self) -> str:
        return "fast" if self.architecture else "stock"

    def forward(self, tokens: Tokens, rows: Indices, precision: str = "fp32") -> Tensor:
        """h, the vector that the head reads: [rows, width], in fp32."""
        with self.hardware.autocast(precision):
            if self.architecture:
                return encode(self.architecture, tokens, rows, self.hardware, self.training).float()
            return self.stock_forward(tokens, rows).float()

    @torch.no_grad()
    def features(self, tokens: Tokens, title: str | None = None, precision: str | None = None) -> Tensor:
        """h of every row, without dropout. The processes share the work, and each gets the whole."""
        h = torch.zeros(len(tokens), self.head.in_features, device=self.hardware.device)
        for rows in self.batches(tokens, title):
            h[self.hardware.to_device(rows)] = self(tokens, rows, precision or self.hardware.precision)
        return self.hardware.all_reduce(h)

    @torch.no_grad()
    def logits(self, tokens: Tokens, title: str | None = None, precision: str | None = None) -> Tensor:
        logits = torch.zeros(len(tokens), self.head.out_features, device=self.hardware.device)
        for rows in self.batches(tokens, title):
            h = self(tokens, rows, precision or self.hardware.scoring_precision)
            logits[self.hardware.to_device(rows)] = self.head(h)
        return self.hardware.all_reduce(logits)

    def tokenize(self, examples: Examples) -> Tokens:
        known, key = _tokenized.setdefault(examples, {}), (self.name, self.tokenizer.model_max_length)
        if key not in known:
            known[key] = tokenize(self.tokenizer, examples.texts, examples.pairs, "Tokenising")
        return known[key]

    def fingerprint(self) -> str:
        config = {key: value for key, value in self.model.config.to_dict().items() if not key.startswith("_")}
        digest = xxhash.xxh3_128(repr(sorted(config.items())).encode())
        for weight in self.model.state_dict().values():
            digest.update(weight.cpu().contiguous().numpy().data)
        return digest.hexdigest()

    def save(self, folder: Path) -> None:
        with files.writing(folder), silenced():
            self.model.save_pretrained(folder)
            if backend := getattr(self.tokenizer, "backend_tokenizer", None):
                backend.no_truncation()  # or our last call's settings would be stored with it
            self.tokenizer.save_pretrained(folder)

    def batches(self, tokens: Tokens, title: str | None) -> Iterator[Indices]:
        """This process's share of the rows, in batches of similar length, with dropout off."""
        self.eval()
        hardware = self.hardware
        order = np.argsort(-tokens.lengths, kind="stable")[hardware.rank :: hardware.processes]
        # On a CPU a batch should stay in the cache; a GPU wants to be filled.
        budget = 2048 if hardware.device.type == "cpu" else 2**14
        with log.progress(title, len(order)) as advance:
            while len(order):
                rows, order = np.split(order, [max(1, budget // max(tokens.lengths[order[0]], 1))])
                yield rows
                advance(len(rows))

    def _padded(self, tokens: Tokens, rows: Indices) -> dict[str, Tensor]:
        lengths = tokens.lengths[rows]
        real = np.arange(lengths.max()) < lengths[:, None]
        source, _ = tokens.token_indices(rows)
        inputs = {"attention_mask": real.astype(np.int64)}
        padding = self.tokenizer.pad_token_id or 0
        for name, values, blank in (("input_ids", tokens.ids, padding), ("token_type_ids", tokens.segments, 0)):
            if values is not None:
                inputs[name] = np.full(real.shape, blank, np.int64)
                inputs[name][real] = values[source]
        return {name: self.hardware.to_device(values) for name, values in inputs.items()}

    def stock_forward(self, tokens: Tokens, rows: Indices) -> Tensor:
        """h by the model's own forward pass, with the rows padded on the right."""
        seen: list[Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            self.model(**self._padded(tokens, rows))
        return seen[-1]

    @torch.no_grad()
    def _find_head(self, trial: Tokens) -> str:
        """The name of the layer that gives the logits. A trial pass finds it, as the modules' order does not tell."""
        calls: list[tuple[str, Tensor]] = []
        with ExitStack() as hooks:
            for name, layer in self.model.named_modules():
                if isinstance(layer, nn.Linear):
                    hooks.enter_context(layer.register_forward_hook(lambda _, __, y, at=name: calls.append((at, y))))
            logits = self.model(**self._padded(trial, np.arange(1))).logits
        if not calls or calls[-1][1].shape != logits.shape or not torch.equal(calls[-1][1], logits):
            raise InputError(
                f"{self.name} ({self.model.config.model_type}) does not classify one pooled vector with a linear "
                "layer. Use an encoder such as BERT, RoBERTa, DeBERTa or ModernBERT."
            )
        return calls[-1][0]

    @torch.enable_grad()
    def _checked_architecture(self, trial: Tokens) -> Architecture | None:
        """The fast path runs only where a trial gives the stock model's h and gradient."""
        rows = np.arange(len(trial))
        stock = self.stock_forward(trial, rows)
        try:
            if (architecture := architecture_of(self.model)) is None:
                return None
            ours = encode(architecture, trial, rows, self.hardware, training=False)
            lowest = architecture.embeddings.LayerNorm.weight  # its gradient has come through every layer
            gradients = [torch.autograd.grad(h.square().sum(), lowest)[0] for h in (ours, stock)]
        except (AttributeError, RuntimeError, TypeError, IndexError):  # a variant that is built differently
            return None
        same = all((mine - theirs).norm() <= 1e-3 * theirs.norm() for mine, theirs in ((ours, stock), gradients))
        return architecture if same else None


@contextmanager
def silenced() -> Iterator[None]:
    """Hide transformers' reports of the new head, and its bars for reading and writing weights."""
    level = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    hook = transformers_logging.set_tqdm_hook(lambda make, args, options: make(*args, **{**options, "disable": True}))
    try:
        yield
    finally:
        transformers_logging.set_verbosity(level)
        transformers_logging.set_tqdm_hook(hook)
