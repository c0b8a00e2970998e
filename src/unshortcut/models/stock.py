"""The model's own forward pass, on batches that give each row what it would get alone."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from unshortcut.arrays import Indices
from unshortcut.models.hardware import Hardware
from unshortcut.models.tokens import Tokens

NO_PAD_TOKEN = -1
_PASS_OVERHEAD = 160  # on a CPU, another pass over the weights costs about as much as this many tokens


class StockForward:
    """Trial passes find the head and the side to pad on, since no config says either reliably."""

    def __init__(self, model: Any, pad_token_id: int | None, hardware: Hardware, trial: Tokens) -> None:
        self.model = model
        self.hardware = hardware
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
        return self.model(**self.inputs(tokens, rows)).logits  # type: ignore[no-any-return]

    def features(self, tokens: Tokens, rows: Indices, *, by_length: bool = False) -> Tensor:
        """h, the vector that the head reads, for any rows."""
        groups = list(self.groups(tokens, rows))
        if by_length:
            groups = [part for group in groups for part in split_by_length(group, tokens.lengths[rows], _PASS_OVERHEAD)]
        features = [self._head_input(tokens, rows[group]) for group in groups]
        if len(groups) == 1 and not by_length:
            return features[0] * self.h_scale
        original_order = self.hardware.to_device(np.argsort(np.concatenate(groups)))
        return torch.cat(features)[original_order] * self.h_scale

    def _head_input(self, tokens: Tokens, rows: Indices) -> Tensor:
        head_inputs: list[Tensor] = []
        head = self.model.get_submodule(self.head_name)
        with head.register_forward_pre_hook(lambda _, inputs: head_inputs.append(inputs[0])):
            self.logits(tokens, rows)
        if self.is_decoder:
            return self._last_states(head_inputs[-1], tokens, rows)
        return head_inputs[-1]

    def groups(self, tokens: Tokens, rows: Indices) -> Iterator[Indices]:
        """Split rows into those that can share a batch, as positions in `rows`."""
        lengths = tokens.lengths[rows]
        keys = np.zeros(len(rows), np.int64) if self.padding else lengths << 32
        if self.model.config.is_encoder_decoder:  # BART and T5 want as many </s> in each row, and a text may hold one
            token_indices, _ = tokens.token_indices(rows)
            is_end_mark = tokens.ids[token_indices] == self.model.config.eos_token_id
            row_of_token = np.repeat(np.arange(len(rows)), lengths)
            keys += np.bincount(row_of_token[is_end_mark], minlength=len(rows))
        return (np.flatnonzero(keys == key) for key in np.unique(keys))

    def _last_states(self, states: Tensor, tokens: Tokens, rows: Indices) -> Tensor:
        """A decoder's head reads every token, and the answer is that of the last one that is no pad token."""
        inputs = tokens.padded(rows, self.pad_token_id, self.padding)
        is_read = inputs["attention_mask"] * (inputs["input_ids"] != self.model.config.get_text_config().pad_token_id)
        last_places = (is_read * np.arange(is_read.shape[1])).argmax(1)
        return states[self.hardware.to_device(np.arange(len(rows))), self.hardware.to_device(last_places)]

    def inputs(self, tokens: Tokens, rows: Indices) -> dict[str, Tensor]:
        inputs = tokens.padded(rows, self.pad_token_id, self.padding)
        return {name: self.hardware.to_device(values) for name, values in inputs.items()}

    @torch.no_grad()
    def _find_head(self, trial: Tokens) -> tuple[str | None, bool]:
        """The linear layer that gives the logits, and whether it gives them for every token, as a decoder's does."""
        calls: list[tuple[str, Tensor]] = []

        def note_call(name: str, _: object, __: object, output: Tensor) -> None:
            calls.append((name, output))

        with ExitStack() as hooks:
            for name, layer in self.model.named_modules():
                if isinstance(layer, nn.Linear):
                    hooks.enter_context(layer.register_forward_hook(partial(note_call, name)))
            logits = self.logits(trial, np.arange(1))
        if not calls:
            return None, False
        name, output = calls[-1]
        if output.ndim == 3 and (output[:, -1].equal(logits) or output[:, -2].equal(logits)):  # it may skip an end mark
            return name, True
        if output.equal(logits):
            return name, False
        return None, False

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


def split_by_length(rows: Indices, lengths: Indices, overhead: int) -> list[Indices]:
    """Groups of rows of similar length. A group is split while that saves more than `overhead` tokens of padding."""
    rows = rows[np.argsort(lengths[rows], kind="stable")]
    sorted_lengths = lengths[rows]
    padding_saved = np.arange(1, len(rows)) * (sorted_lengths[-1] - sorted_lengths[:-1])
    if not padding_saved.size or padding_saved.max() <= overhead:
        return [rows]
    shorter, longer = np.split(rows, [padding_saved.argmax() + 1])
    return split_by_length(shorter, lengths, overhead) + split_by_length(longer, lengths, overhead)
