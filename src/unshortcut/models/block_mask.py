"""The fast path for DeBERTa, ModernBERT and decoders: their stock modules, on packed rows that a mask keeps apart.

Hooks swap the padded batch for the packed one on its way into the encoder, so no forward pass is written here.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unshortcut.arrays import Indices
from unshortcut.models.bins import lay_out, pack, width_multiple
from unshortcut.models.hardware import Hardware
from unshortcut.models.tokens import Tokens


class Layout:
    """Where a batch's tokens are, padded as [rows, longest] and packed as [bins, length]."""

    def __init__(self, body: Any, tokens: Tokens, rows: Indices, hardware: Hardware) -> None:
        multiple = max(width_multiple(body.config.hidden_size, body.training), hardware.length_multiple)
        grid, starts = lay_out(tokens, rows, pack(tokens.lengths[rows], multiple))
        self.longest = int(tokens.lengths[rows].max())
        self.ids, _, self.positions, owners = hardware.to_device(grid)
        self.together = owners[:, :, None] == owners[:, None, :]  # [bins, length, length]
        self.from_padded = (owners - 1).clamp(min=0) * self.longest + self.positions  # places in the flattened batch
        self.from_packed = hardware.to_device(np.minimum(starts[:, None] + np.arange(self.longest), grid[0].size - 1))


def _gathered(x: Tensor, places: Tensor) -> Tensor:
    return x.flatten(0, 1).index_select(0, places.flatten()).view(*places.shape, *x.shape[2:])


@contextmanager
def _deberta(body: Any, layout: Layout) -> Iterator[None]:
    encoder = body.encoder
    attentions = [layer.attention.self for layer in encoder.layer]
    full = attentions[0].pos_ebd_size
    # Each layer projects and scores every relative position, and short rows use only the few in the middle.
    span = min(full, int(encoder.get_rel_pos(torch.empty(1, layout.longest, 1)).abs().max()) + 1)

    def narrowed(_: object, args: object, options: dict[str, Tensor]) -> tuple[object, dict[str, Tensor]]:
        return args, options | {"rel_embeddings": options["rel_embeddings"][full - span : full + span]}

    def first_tokens(_: object, __: object, output: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """The head reads nothing else, so the last feed-forward layer need not either."""
        return _gathered(output[0], layout.from_packed[:, :1]), *output[1:]

    with ExitStack() as stack:
        enter = stack.enter_context
        enter(encoder.register_forward_pre_hook(lambda _, x: (_gathered(x[0], layout.from_padded), layout.together)))
        enter(encoder.layer[-1].attention.register_forward_hook(first_tokens))
        for attention in attentions:
            enter(attention.register_forward_pre_hook(narrowed, with_kwargs=True))
            stack.callback(setattr, attention, "pos_ebd_size", full)
            attention.pos_ebd_size = span
        yield


@contextmanager
def _modernbert(body: Any, layout: Layout) -> Iterator[None]:
    near = (layout.positions[:, :, None] - layout.positions[:, None, :]).abs() <= body.config.local_attention // 2
    allowed = {"full_attention": layout.together, "sliding_attention": layout.together & near}
    masks = {kind: torch.where(own, 0.0, -torch.inf)[:, None] for kind, own in allowed.items()}
    inputs = {"input_ids": layout.ids, "position_ids": layout.positions, "attention_mask": masks}
    with (
        body.register_forward_pre_hook(lambda _, args, options: (args, options | inputs), with_kwargs=True),
        body.final_norm.register_forward_hook(lambda _, __, x: _gathered(x, layout.from_packed)),
    ):
        yield


@contextmanager
def _decoder(body: Any, layout: Layout) -> Iterator[None]:
    """Given no mask, transformers makes a block mask from where the positions start again."""
    inputs = {"position_ids": layout.positions, "attention_mask": None}

    def unpacked(_: object, __: object, output: Any) -> None:
        output.last_hidden_state = _gathered(output.last_hidden_state, layout.from_packed)

    with (
        body.register_forward_pre_hook(lambda _, args, options: ((layout.ids,), options | inputs), with_kwargs=True),
        body.register_forward_hook(unpacked),
    ):
        yield


Packing = Callable[[Any, Layout], AbstractContextManager[None]]
PACKINGS: dict[str, Packing] = {"deberta-v2": _deberta, "modernbert": _modernbert}
PACKINGS |= dict.fromkeys(["llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "smollm3", "gpt2"], _decoder)
