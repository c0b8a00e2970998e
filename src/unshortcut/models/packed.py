"""The fast path for the BERT family: a forward pass that skips the work that h does not need.

Rows are packed end to end instead of padded, and the last layer is computed for each row's first token only.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unshortcut.arrays import Indices
from unshortcut.models import attention, threads
from unshortcut.models.bins import end_to_end, lay_out, pack, width_multiple
from unshortcut.models.dropout import dropout
from unshortcut.models.hardware import Hardware
from unshortcut.models.tokens import Tokens

Function = Callable[[Tensor], Tensor]
Attention = Callable[[Tensor, Tensor, Tensor, float], Tensor]  # of the query, key, value and dropout rate

_ROW_WORK = 6000  # a row's tokens times the width, for each thread, from which it pays for calls of its own


@dataclass(frozen=True)
class Layer:
    query: Function
    key: Function
    value: Function
    attention_dropout: float
    output: Function
    output_dropout: float
    output_norm: nn.LayerNorm
    ffn_in: Function
    activation: Function
    ffn_out: Function
    ffn_dropout: float
    ffn_norm: nn.LayerNorm


@dataclass(frozen=True)
class Architecture:
    embeddings: Any
    layers: list[Layer]
    heads: int
    pool: Function  # from the first token's last state to h
    padding_id: int | None = None  # RoBERTa counts positions from here, and skips padding tokens

    @cached_property
    def layer_weights(self) -> list[nn.Parameter]:
        modules = (part for layer in self.layers for part in vars(layer).values() if isinstance(part, nn.Module))
        return list(nn.ModuleList(modules).parameters())


# The path of each of `Layer`'s fields in a layer of BERT, and in one of DistilBERT.
_PATHS = {
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "attention_dropout": ("attention.self.dropout.p", "attention.dropout.p"),
    "output": ("attention.output.dense", "attention.out_lin"),
    "output_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "ffn_in": ("intermediate.dense", "ffn.lin1"),
    "activation": ("intermediate.intermediate_act_fn", "ffn.activation"),
    "ffn_out": ("output.dense", "ffn.lin2"),
    "ffn_dropout": ("output.dropout.p", "ffn.dropout.p"),
    "ffn_norm": ("output.LayerNorm", "output_layer_norm"),
}


def architecture_of(model: Any) -> Architecture | None:
    kind, body = model.config.model_type, model.base_model
    if kind not in ("bert", "roberta", "xlm-roberta", "camembert", "distilbert"):
        return None
    layers, is_distilbert = [], kind == "distilbert"
    for layer in (body.transformer if is_distilbert else body.encoder).layer:
        parts = {name: attrgetter(paths[is_distilbert])(layer) for name, paths in _PATHS.items()}
        layers.append(Layer(**parts, output_dropout=0.0 if is_distilbert else layer.attention.output.dropout.p))
    build = partial(Architecture, body.embeddings, layers, model.config.num_attention_heads)
    if kind == "bert":
        return build(lambda x: model.dropout(body.pooler(x[:, None])))
    if is_distilbert:
        return build(lambda x: model.dropout(model.pre_classifier(x).relu()))
    top = model.classifier
    return build(lambda x: top.dropout(torch.tanh(top.dense(top.dropout(x)))), body.embeddings.padding_idx)


def encode(architecture: Architecture, tokens: Tokens, rows: Indices, hardware: Hardware, training: bool) -> Tensor:
    """h for the rows: [rows, width]."""
    width, lengths = architecture.embeddings.word_embeddings.embedding_dim, tokens.lengths[rows]
    if training and hardware.is_cpu_in_fp32 and width * lengths.mean() >= _ROW_WORK * torch.get_num_threads():
        return architecture.pool(_without_bins(architecture, tokens, rows, hardware))
    multiple = max(width_multiple(width, training), hardware.length_multiple)
    grid, firsts = lay_out(tokens, rows, pack(lengths, multiple), architecture.padding_id)
    slots = [hardware.to_device(part) for part in _slots(firsts, grid.shape[2], min(multiple, 8))]
    x = _embed(architecture.embeddings, placed := hardware.to_device(grid), training)
    first, context = _with_bins(architecture, x, placed[3], slots, training)
    return architecture.pool(_feed_forward(architecture.layers[-1], first, context, training))


def _embed(table: Any, grid: Tensor, training: bool) -> Tensor:
    ids, segments, positions, _ = grid  # each [bins, length]
    x = table.word_embeddings(ids) + table.position_embeddings(positions)
    if hasattr(table, "token_type_embeddings"):
        x = x + table.token_type_embeddings(segments)
    kind = x.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype
    return dropout(table.LayerNorm(x).to(dtype), table.dropout.p if training else 0)


def _with_bins(
    architecture: Architecture, x: Tensor, owners: Tensor, slots: list[Tensor], training: bool
) -> tuple[Tensor, Tensor]:
    """Each row's first token as it enters the last layer, and what it attends to there."""
    *layers, last = architecture.layers
    apart = owners[:, None, :, None] != owners[:, None, None, :]  # [bins, 1, length, length]
    mask = torch.zeros_like(apart, dtype=x.dtype).masked_fill_(apart, -torch.inf)
    for layer in layers:
        context = _attend(layer, architecture.heads, x, x, partial(attention.in_bins, mask), training)
        x = _feed_forward(layer, x, context, training)

    # In the last layer, a bin's queries are the first tokens of its rows. Spare slots repeat its first token.
    queries, row_slots = slots
    first = x.gather(1, queries[:, :, None].expand(-1, -1, x.shape[2]))  # [bins, slots, width]
    mask = mask[torch.arange(len(x), device=x.device)[:, None], 0, queries][:, None]
    is_cpu_scoring = x.is_cpu and not (training or torch.is_grad_enabled())
    if is_cpu_scoring and type(last.key) is nn.Linear and type(last.value) is nn.Linear:
        query = last.query(first).unflatten(2, (architecture.heads, -1))
        context = attention.with_few_queries(mask, query, x, last.key, last.value).flatten(2)
    else:
        context = _attend(last, architecture.heads, first, x, partial(attention.in_bins, mask), training)
    return first.flatten(0, 1).index_select(0, row_slots), context.flatten(0, 1).index_select(0, row_slots)


def _without_bins(architecture: Architecture, tokens: Tokens, rows: Indices, hardware: Hardware) -> Tensor:
    """Each row's first token's last state, in training. No place is spare, and no score is computed to be masked."""
    lengths = tokens.lengths[rows]
    order = np.concatenate(halves := threads.halves(lengths))
    grid, _ = lay_out(tokens, rows[order], end_to_end(lengths[order]), architecture.padding_id)
    x = _embed(architecture.embeddings, hardware.to_device(grid), True)[0]
    parts = x.split([int(lengths[half].sum()) for half in halves])
    jobs = [partial(_by_row, architecture, part, lengths[half]) for part, half in zip(parts, halves, strict=True)]
    return threads.concatenated(jobs, [*parts, *architecture.layer_weights])[np.argsort(order)]


def _by_row(architecture: Architecture, x: Tensor, row_lengths: Indices) -> Tensor:
    """From [tokens, width]."""
    *layers, last = architecture.layers
    lengths = row_lengths.tolist()
    for layer in layers:
        context = _attend(layer, architecture.heads, x, x, partial(attention.by_row, lengths, lengths), True)
        x = _feed_forward(layer, x, context, True)
    first, one_each = x.index_select(0, torch.from_numpy(end_to_end(row_lengths)[0])), [1] * len(lengths)
    context = _attend(last, architecture.heads, first, x, partial(attention.by_row, one_each, lengths), True)
    return _feed_forward(last, first, context, True)


def _attend(layer: Layer, heads: int, queries: Tensor, x: Tensor, way: Attention, training: bool) -> Tensor:
    query, key, value = (
        projected.unflatten(-1, (heads, -1)).transpose(-3, -2)  # [..., heads, length, width / heads]
        for projected in (layer.query(queries), layer.key(x), layer.value(x))
    )
    return way(query, key, value, layer.attention_dropout if training else 0).transpose(-3, -2).flatten(-2)


def _feed_forward(layer: Layer, x: Tensor, context: Tensor, training: bool) -> Tensor:
    x = layer.output_norm(x + dropout(layer.output(context), layer.output_dropout if training else 0))
    change = layer.ffn_out(layer.activation(layer.ffn_in(x)))
    return layer.ffn_norm(x + dropout(change, layer.ffn_dropout if training else 0))  # type: ignore[no-any-return]


def _slots(starts: Indices, length: int, multiple: int) -> tuple[Indices, Indices]:
    """The rows' first places as [bins, slots], and each row's position in that array, flattened."""
    order = np.argsort(starts)
    bins = starts[order] // length
    slots = np.arange(len(order)) - np.searchsorted(bins, bins)
    queries = np.zeros((bins[-1] + 1, (slots.max() // multiple + 1) * multiple), np.int64)
    queries[bins, slots] = starts[order] % length
    return queries, (bins * queries.shape[1] + slots)[np.argsort(order)]
