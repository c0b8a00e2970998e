"""The fast path for the BERT family: a forward pass that skips the work that h does not need.

Rows are packed end to end instead of padded, and the last layer is computed for each row's first token only.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unshortcut.arrays import Indices
from unshortcut.models import attention
from unshortcut.models.bins import Bins, fill, pack, round_up
from unshortcut.models.dropout import dropout
from unshortcut.models.hardware import Hardware
from unshortcut.models.tokens import Tokens

Function = Callable[[Tensor], Tensor]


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
    """The model's own modules, under common names. None for a model outside the BERT family."""
    model_type = model.config.model_type
    if model_type not in ("bert", "roberta", "xlm-roberta", "camembert", "distilbert"):
        return None
    body = model.base_model
    if model_type == "distilbert":
        layers = [_distilbert_layer(layer) for layer in body.transformer.layer]
    else:
        layers = [_bert_layer(layer) for layer in body.encoder.layer]
    with_pooler = partial(Architecture, body.embeddings, layers, model.config.num_attention_heads)
    if model_type == "bert":
        return with_pooler(lambda x: model.dropout(body.pooler(x[:, None])))
    if model_type == "distilbert":
        return with_pooler(lambda x: model.dropout(model.pre_classifier(x).relu()))
    head = model.classifier
    return with_pooler(lambda x: head.dropout(head.dense(head.dropout(x)).tanh()), body.embeddings.padding_idx)


def _bert_layer(layer: Any) -> Layer:
    parts = {name: attrgetter(path)(layer) for name, (path, _) in _PATHS.items()}
    return Layer(**parts, output_dropout=layer.attention.output.dropout.p)


def _distilbert_layer(layer: Any) -> Layer:
    parts = {name: attrgetter(path)(layer) for name, (_, path) in _PATHS.items()}
    return Layer(**parts, output_dropout=0.0)


def encode(architecture: Architecture, tokens: Tokens, rows: Indices, hardware: Hardware, training: bool) -> Tensor:
    """The features h of the rows: [rows, hidden size]."""
    length_multiple = hardware.length_multiple(architecture.embeddings.word_embeddings.embedding_dim)
    bins = pack(tokens.lengths[rows], length_multiple)
    ids, segments, positions, row_numbers = hardware.to_device(fill(bins, tokens, rows, architecture.padding_id))
    states = _embed(architecture.embeddings, ids, segments, positions, training)
    mask = _block_mask(row_numbers, states.dtype)

    *lower_layers, last_layer = architecture.layers
    for layer in lower_layers:
        context = _attend(layer, architecture.heads, states, states, mask, training)
        states = _feed_forward(layer, states, context, training)

    # In the last layer, the only queries of a bin are the first tokens of its rows.
    query_places, row_slots = map(hardware.to_device, _first_token_slots(bins, min(length_multiple, 8)))
    first_states = states.gather(1, query_places[:, :, None].expand(-1, -1, states.shape[2]))
    bin_numbers = torch.arange(len(states), device=states.device)[:, None]
    first_mask = mask[bin_numbers, 0, query_places][:, None]
    context = _attend(last_layer, architecture.heads, first_states, states, first_mask, training)
    first_states = first_states.flatten(0, 1).index_select(0, row_slots)
    context = context.flatten(0, 1).index_select(0, row_slots)
    return architecture.pool(_feed_forward(last_layer, first_states, context, training))


def _embed(embeddings: Any, ids: Tensor, segments: Tensor, positions: Tensor, training: bool) -> Tensor:
    states = embeddings.word_embeddings(ids) + embeddings.position_embeddings(positions)
    if hasattr(embeddings, "token_type_embeddings"):
        states = states + embeddings.token_type_embeddings(segments)
    states = embeddings.LayerNorm(states)
    if torch.is_autocast_enabled(states.device.type):
        states = states.to(torch.get_autocast_dtype(states.device.type))
    return dropout(states, embeddings.dropout.p if training else 0)


def _block_mask(row_numbers: Tensor, dtype: torch.dtype) -> Tensor:
    """[bins, 1, width, width]: 0 between two tokens of one row, and minus infinity elsewhere."""
    is_other_row = row_numbers[:, None, :, None] != row_numbers[:, None, None, :]
    return torch.zeros_like(is_other_row, dtype=dtype).masked_fill_(is_other_row, -torch.inf)


def _attend(layer: Layer, heads: int, query_states: Tensor, states: Tensor, mask: Tensor, training: bool) -> Tensor:
    query = _split_heads(layer.query(query_states), heads)
    key = _split_heads(layer.key(states), heads)
    value = _split_heads(layer.value(states), heads)
    context = attention.masked(query, key, value, mask, layer.attention_dropout if training else 0)
    return context.transpose(1, 2).flatten(2)


def _split_heads(states: Tensor, heads: int) -> Tensor:
    """From [bins, width, hidden size] to [bins, heads, width, head size]."""
    return states.unflatten(2, (heads, -1)).transpose(1, 2)  # type: ignore[no-any-return]


def _feed_forward(layer: Layer, states: Tensor, context: Tensor, training: bool) -> Tensor:
    attended = dropout(layer.output(context), layer.output_dropout if training else 0)
    states = layer.output_norm(states + attended)
    expanded = layer.activation(layer.ffn_in(states))
    change = dropout(layer.ffn_out(expanded), layer.ffn_dropout if training else 0)
    return layer.ffn_norm(states + change)  # type: ignore[no-any-return]


def _first_token_slots(bins: Bins, slots_multiple: int) -> tuple[Indices, Indices]:
    """Where each bin's rows start, as [bins, slots], and each row's index in that array when it is flattened.

    A bin with fewer rows than slots repeats its first place.
    """
    order = np.argsort(bins.row_starts)
    bin_numbers, places = np.divmod(bins.row_starts[order], bins.width)
    slots = np.arange(len(order)) - np.searchsorted(bin_numbers, bin_numbers)
    slots_per_bin = round_up(slots.max() + 1, slots_multiple)
    query_places = np.zeros((bins.bin_count, slots_per_bin), np.int64)
    query_places[bin_numbers, slots] = places
    row_slots = bin_numbers * slots_per_bin + slots
    return query_places, row_slots[np.argsort(order)]
