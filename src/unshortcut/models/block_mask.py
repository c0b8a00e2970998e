"""The fast path for DeBERTa, ModernBERT and decoders: their stock modules, on packed rows that a mask keeps apart.

The packed batch takes the padded one's place on its way into the encoder, so no layer is written here.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from unshortcut.arrays import Indices
from unshortcut.models import attention, threads
from unshortcut.models.bins import Bins, fill, pack
from unshortcut.models.hardware import Hardware
from unshortcut.models.tokens import Tokens

_NARROWEST_HALVED = 384  # a narrower model spends its time in Python, which two threads can't share
_LARGEST_HALF = 0.55  # of a batch's tokens; beyond it, the padding undoes the gain of two halves
_UNFUSED = "unshortcut_unfused"  # the name of our attention, in transformers' registry


class Layout:
    """Where a batch's tokens are: padded as [rows, longest], and packed as [bins, width]."""

    def __init__(self, body: Any, tokens: Tokens, rows: Indices, hardware: Hardware, *, has_adapters: bool) -> None:
        lengths = tokens.lengths[rows]
        # Each half has its own gradients. Without adapters, adding those up takes what the halves gain.
        bins = _pack_in_halves(body, lengths, hardware) if has_adapters else None
        if bins:
            self.parts = [slice(bins.bin_count // 2), slice(bins.bin_count // 2, None)]
        else:
            bins = pack(lengths, hardware.length_multiple(body.config.hidden_size))
            self.parts = [slice(None)]
        self.longest = int(lengths.max())
        self.ids, _, self.positions, row_numbers = hardware.to_device(fill(bins, tokens, rows))
        self.is_same_row = row_numbers[:, :, None] == row_numbers[:, None, :]  # [bins, width, width]
        self._padded_places = (row_numbers - 1).clamp(min=0) * self.longest + self.positions
        packed_places = bins.row_starts[:, None] + np.arange(self.longest)
        self._packed_places = hardware.to_device(np.minimum(packed_places, bins.places - 1))

    def packed(self, padded_states: Tensor) -> Tensor:
        return _gather(padded_states, self._padded_places)

    def padded(self, packed_states: Tensor, length: int | None = None) -> Tensor:
        """With `length`, only so many tokens of each row."""
        return _gather(packed_states, self._packed_places[:, :length])


def _pack_in_halves(body: Any, lengths: Indices, hardware: Hardware) -> Bins | None:
    """An even number of bins, if each half of the threads is to train on half of them."""
    config = body.config
    if not (body.training and threads.can_divide() and hardware.is_cpu_in_fp32):
        return None
    # Dropout within attention draws from the generator that all threads share, so a run would not repeat.
    has_dropout = any(getattr(config, name, 0) for name in ("attention_dropout", "attn_pdrop"))
    if has_dropout or PACKINGS[config.model_type] is _deberta or config.hidden_size < _NARROWEST_HALVED:
        return None
    bins = pack(lengths, 1, count_multiple=2)
    return bins if bins.places / 2 <= _LARGEST_HALF * lengths.sum() else None


def _gather(states: Tensor, places: Tensor) -> Tensor:
    """`places` count through the first two dimensions of `states`."""
    return states.flatten(0, 1).index_select(0, places.flatten()).view(*places.shape, *states.shape[2:])


@contextmanager
def _deberta(body: Any, layout: Layout) -> Iterator[None]:
    encoder = body.encoder
    attentions = [layer.attention.self for layer in encoder.layer]
    # Each layer projects and scores every relative position, and short rows use only the few in the middle.
    full_span = attentions[0].pos_ebd_size
    relative_positions = encoder.get_rel_pos(torch.empty(1, layout.longest, 1))
    used_span = min(full_span, int(relative_positions.abs().max()) + 1)

    def pack_input(_: object, args: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        return layout.packed(args[0]), layout.is_same_row

    def keep_used_positions(_: object, args: object, kwargs: dict[str, Tensor]) -> tuple[object, dict[str, Tensor]]:
        used = kwargs["rel_embeddings"][full_span - used_span : full_span + used_span]
        return args, kwargs | {"rel_embeddings": used}

    def keep_first_tokens(_: object, __: object, output: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """The head reads nothing else, so the last feed-forward layer need not either."""
        return layout.padded(output[0], length=1), *output[1:]

    with ExitStack() as hooks:
        hooks.enter_context(encoder.register_forward_pre_hook(pack_input))
        hooks.enter_context(encoder.layer[-1].attention.register_forward_hook(keep_first_tokens))
        for self_attention in attentions:
            hooks.enter_context(self_attention.register_forward_pre_hook(keep_used_positions, with_kwargs=True))
            hooks.callback(setattr, self_attention, "pos_ebd_size", full_span)
            self_attention.pos_ebd_size = used_span
        yield


def _modernbert(body: Any, layout: Layout) -> AbstractContextManager[None]:
    distances = (layout.positions[:, :, None] - layout.positions[:, None, :]).abs()
    is_in_window = layout.is_same_row & (distances <= body.config.local_attention // 2)
    full_mask = torch.where(layout.is_same_row, 0.0, -torch.inf)[:, None]
    sliding_mask = torch.where(is_in_window, 0.0, -torch.inf)[:, None]

    def masks_of(part: slice) -> dict[str, Tensor]:
        return {"full_attention": full_mask[part], "sliding_attention": sliding_mask[part]}

    return _reading_bins(body, layout, masks_of)


def _decoder(body: Any, layout: Layout) -> AbstractContextManager[None]:
    """Given no mask, transformers makes a block mask from where the positions start again."""
    return _reading_bins(body, layout, lambda _: None)


@contextmanager
def _reading_bins(body: Any, layout: Layout, mask_of: Callable[[slice], object]) -> Iterator[None]:
    """The body reads the bins, whatever it is given, and answers as for the padded batch."""
    stock_forward = body.forward
    was_wrapped = "forward" in vars(body)  # as accelerate does to a user's model
    stock_attention = body.config._attn_implementation

    def last_states(part: slice) -> Tensor:
        output = stock_forward(layout.ids[part], position_ids=layout.positions[part], attention_mask=mask_of(part))
        return output[0]  # type: ignore[no-any-return]

    def forward(*_: object, **__: object) -> BaseModelOutputWithPastAndCrossAttentions:
        jobs = [partial(last_states, part) for part in layout.parts]
        packed_states = threads.concatenated(jobs, body.parameters())
        return BaseModelOutputWithPastAndCrossAttentions(layout.padded(packed_states))

    vars(body)["forward"] = forward
    try:
        if stock_attention == "sdpa" and layout.ids.is_cpu and attention.is_faster_unfused(layout.ids.shape[1]):
            body.config._attn_implementation = _UNFUSED
        yield
    finally:
        body.config._attn_implementation = stock_attention
        del body.forward
        if was_wrapped:
            body.forward = stock_forward


def _unfused(_: object, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **options: Any) -> tuple[Tensor, None]:
    """In place of transformers' "sdpa". Its "eager" would copy the scores to fp32 and back."""
    key = _repeat_heads(key.bfloat16(), query.shape[1])
    value = _repeat_heads(value.bfloat16(), query.shape[1])
    context = attention.unfused(query, key, value, mask.bfloat16(), options["dropout"], options["scaling"])
    return context.transpose(1, 2), None


def _repeat_heads(states: Tensor, heads: int) -> Tensor:
    """Grouped-query attention has fewer heads for keys and values than for queries."""
    return states[:, :, None].expand(-1, -1, heads // states.shape[1], -1, -1).flatten(1, 2)


AttentionInterface.register(_UNFUSED, _unfused)
AttentionMaskInterface.register(_UNFUSED, AttentionMaskInterface()["eager"])

Packing = Callable[[Any, Layout], AbstractContextManager[None]]
PACKINGS: dict[str, Packing] = {"deberta-v2": _deberta, "modernbert": _modernbert}
PACKINGS |= dict.fromkeys(["llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "smollm3", "gpt2"], _decoder)
