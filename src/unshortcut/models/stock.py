"""The model's own forward pass, on batches that give each row what it would get alone."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from unshortcut.arrays import Flags, Indices
from unshortcut.models.bins import split_by_length
from unshortcut.models.hardware import Hardware
from unshortcut.models.tokens import Tokens

NO_PAD_TOKEN = -1
_PASS_OVERHEAD = 160  # on a CPU, another pass over the weights costs about as much as this many tokens


class StockForward:
    """Trial passes find the head and the side to pad on, since no config says either reliably."""

    def __init__(self, model: Any, pad_token_id: int | None, hardware: Hardware, trial: Tokens) -> None:
        self.model, self.hardware = model, hardware
        has_embedding = pad_token_id is not None and pad_token_id < model.get_input_embeddings().weight.shape[0]
        self.pad_token_id = (pad_token_id or 0) if has_embedding else 0  # the mask hides it
        self.padding: Literal["right", "left"] | None = None
        self.h_scale = 1.0  # undoes the gain of a linear pooler
        self.head_name, self.is_decoder = self._find_head(trial)
        config = model.config.get_text_config()
        if self.is_decoder:
            config.use_cache = False
        if (self.is_decoder or not self.head_name) and config.pad_token_id is None:  # it would refuse every batch
            config.pad_token_id = NO_PAD_TOKEN
        if self.head_name:
            self._choose_padding(trial)

    def logits(self, tokens: Tokens, rows: Indices) -> Tensor:
        """For one of `groups`."""
        return self.model(**self._inputs(tokens, rows)).logits  # type: ignore[no-any-return]

    def features(self, tokens: Tokens, rows: Indices, *, by_length: bool = False) -> Tensor:
        """h, the vector that the head reads, for any rows."""
        seen: list[Tensor] = []
        groups = list(self.groups(tokens, rows))
        if by_length:
            groups = [
                own[part] for own in groups for part in split_by_length(tokens.lengths[rows[own]], _PASS_OVERHEAD)
            ]
        with self.model.get_submodule(self.head_name).register_forward_pre_hook(lambda _, x: seen.append(x[0])):
            for group in groups:
                self.logits(tokens, rows[group])
                if self.is_decoder:
                    seen[-1] = self._last_states(seen[-1], tokens, rows[group])
        if len(groups) == 1 and not by_length:
            return seen[0] * self.h_scale
        order = self.hardware.to_device(np.argsort(np.concatenate(groups)))
        return torch.cat(seen)[order] * self.h_scale

    def groups(self, tokens: Tokens, rows: Indices) -> Iterator[Indices]:
        """Split rows into those that can share a batch, as positions in `rows`."""
        keys = np.zeros(len(rows), np.int64) if self.padding else tokens.lengths[rows] << 32
        if self.model.config.is_encoder_decoder:  # BART and T5 want as many </s> in each row, and a text may hold one
            is_end = tokens.ids[tokens.token_indices(rows)[0]] == self.model.config.eos_token_id
            keys += np.bincount(np.repeat(np.arange(len(rows)), tokens.lengths[rows])[is_end], minlength=len(rows))
        return (np.flatnonzero(keys == key) for key in np.unique(keys))

    def mask(self, tokens: Tokens, rows: Indices) -> Flags:
        """Where a batch has real tokens: [rows, length]."""
        lengths = tokens.lengths[rows]
        real = np.arange(lengths.max()) < lengths[:, None]
        return np.asarray(real[:, ::-1] if self.padding == "left" else real)

    def _last_states(self, states: Tensor, tokens: Tokens, rows: Indices) -> Tensor:
        """A decoder's head reads every token, and the answer is that of the last one that is no pad token."""
        is_read = self.mask(tokens, rows).copy()
        is_read[is_read] = tokens.ids[tokens.token_indices(rows)[0]] != self.model.config.get_text_config().pad_token_id
        last = (is_read * np.arange(is_read.shape[1])).argmax(1)
        return states[self.hardware.to_device(np.arange(len(rows))), self.hardware.to_device(last)]

    def _inputs(self, tokens: Tokens, rows: Indices) -> dict[str, Tensor]:
        inputs = tokens.padded(rows, self.mask(tokens, rows), self.pad_token_id)
        return {name: self.hardware.to_device(values) for name, values in inputs.items()}

    @torch.no_grad()
    def _find_head(self, trial: Tokens) -> tuple[str | None, bool]:
        """The linear layer that gives the logits, and whether it gives them for every token, as a decoder's does."""
        calls: list[tuple[str, Tensor]] = []
        with ExitStack() as hooks:
            for name, layer in self.model.named_modules():
                if isinstance(layer, nn.Linear):
                    hooks.enter_context(layer.register_forward_hook(lambda _, __, y, at=name: calls.append((at, y))))
            logits = self.logits(trial, np.arange(1))
        name, output = calls[-1] if calls else (None, logits)
        if output.ndim == 3 and any(torch.equal(output[:, at], logits) for at in (-1, -2)):  # it may skip an end mark
            return name, True
        return name if torch.equal(output, logits) else None, False

    @torch.no_grad()
    def _choose_padding(self, trial: Tokens) -> None:
        """XLNet pools the last place, so it needs the left. FNet has no mask, so it takes no padding at all."""
        rows = np.arange(len(trial))
        alone = self.features(trial, rows)
        for self.padding in ("right", "left"):
            with suppress(ValueError, RuntimeError):
                if (self.features(trial, rows) - alone).norm() <= 1e-3 * alone.norm():
                    return
        self.padding = None
