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
from unshortcut.models.bins import Places, lay_out, pack, width_multiple
from unshortcut.models.hardware import Hardware
from unshortcut.models.tokens import Tokens

_NARROWEST_HALVED = 384  # a narrower model spends its time in Python, which two threads can't share
_UNFUSED = "unshortcut_unfused"  # the name of our attention, in transformers' registry


class Layout:
    """Where a batch's tokens are, padded as [rows, longest] and packed as [bins, length]."""

    def __init__(self, body: Any, tokens: Tokens, rows: Indices, hardware: Hardware, *, has_adapters: bool) -> None:
        lengths, self.halves = tokens.lengths[rows], [slice(None)]
        # Each half has its own gradients. For all the weights, adding those up takes what the halves gain.
        places = _in_halves(body, lengths, hardware) if has_adapters else None
        if places:
            self.halves = [slice(places[1] // 2), slice(places[1] // 2, None)]
        multiple = max(width_multiple(body.config.hidden_size, body.training), hardware.length_multiple)
        grid, starts = lay_out(tokens, rows, places or pack(lengths, multiple))
        self.longest = int(lengths.max())
        self.ids, _, self.positions, owners = hardware.to_device(grid)
        self.together = owners[:, :, None] == owners[:, None, :]  # [bins, length, length]
        self.from_padded = (owners - 1).clamp(min=0) * self.longest + self.positions  # places in the flattened batch
        self.from_packed = hardware.to_device(np.minimum(starts[:, None] + np.arange(self.longest), grid[0].size - 1))


def _in_halves(body: Any, lengths: Indices, hardware: Hardware) -> Places | None:
    """An even number of bins, if each half of the threads is to train on half of them."""
    config = body.config
    if not (body.training and threads.can_divide() and hardware.is_cpu_in_fp32):
        return None
    # Dropout within attention draws from the generator that all threads share, so a run would not repeat.
    has_dropout = any(getattr(config, name, 0) for name in ("attention_dropout", "attn_pdrop"))
    if has_dropout or PACKINGS[config.model_type] is _deberta or config.hidden_size < _NARROWEST_HALVED:
        return None
    _, bins, length = places = pack(lengths, 1, parts=2)
    return places if bins * length / 2 <= threads.LARGEST_HALF * lengths.sum() else None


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
        for own in attentions:
            enter(own.register_forward_pre_hook(narrowed, with_kwargs=True))
            stack.callback(setattr, own, "pos_ebd_size", full)
            own.pos_ebd_size = span
        yield


def _modernbert(body: Any, layout: Layout) -> AbstractContextManager[None]:
    near = (layout.positions[:, :, None] - layout.positions[:, None, :]).abs() <= body.config.local_attention // 2
    allowed = {"full_attention": layout.together, "sliding_attention": layout.together & near}
    masks = {kind: torch.where(own, 0.0, -torch.inf)[:, None] for kind, own in allowed.items()}
    return _on_bins(body, layout, lambda bins: {kind: mask[bins] for kind, mask in masks.items()})


def _decoder(body: Any, layout: Layout) -> AbstractContextManager[None]:
    """Given no mask, transformers makes a block mask from where the positions start again."""
    return _on_bins(body, layout, lambda _: None)


@contextmanager
def _on_bins(body: Any, layout: Layout, mask_of: Callable[[slice], object]) -> Iterator[None]:
    """The body reads the bins, whatever it is given, and answers as for the padded batch."""
    stock, was_wrapped = body.forward, "forward" in vars(body)  # as accelerate does to a user's model

    def states(bins: slice) -> Tensor:
        output: Tensor = stock(layout.ids[bins], position_ids=layout.positions[bins], attention_mask=mask_of(bins))[0]
        return output

    def forward(*_: object, **__: object) -> BaseModelOutputWithPastAndCrossAttentions:
        packed = threads.concatenated([partial(states, bins) for bins in layout.halves], body.parameters())
        return BaseModelOutputWithPastAndCrossAttentions(_gathered(packed, layout.from_packed))

    vars(body)["forward"], kernel = forward, body.config._attn_implementation
    try:
        if kernel == "sdpa" and layout.ids.is_cpu and attention.is_faster_unfused(layout.ids.shape[1]):
            body.config._attn_implementation = _UNFUSED
        yield
    finally:
        body.config._attn_implementation = kernel
        del body.forward
        if was_wrapped:
            body.forward = stock


def _unfused(_: object, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **options: Any) -> tuple[Tensor, None]:
    """In place of transformers' "sdpa". Its "eager" would copy the scores to fp32 and back."""
    shared_by = query.shape[1] // key.shape[1]  # grouped-query attention has fewer heads for keys and values
    key, value = (own.bfloat16()[:, :, None].expand(-1, -1, shared_by, -1, -1).flatten(1, 2) for own in (key, value))
    context = attention.unfused(mask.bfloat16(), query, key, value, options["dropout"], options["scaling"])
    return context.transpose(1, 2), None


AttentionInterface.register(_UNFUSED, _unfused)
AttentionMaskInterface.register(_UNFUSED, AttentionMaskInterface()["eager"])

Packing = Callable[[Any, Layout], AbstractContextManager[None]]
PACKINGS: dict[str, Packing] = {"deberta-v2": _deberta, "modernbert": _modernbert}
PACKINGS |= dict.fromkeys(["llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "smollm3", "gpt2"], _decoder)
