"""Where the BERT-like architectures keep their parts, for the fast path."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Layer:
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    attention_dropout: float
    merge: nn.Linear
    merge_dropout: float
    merge_norm: nn.LayerNorm
    widen: nn.Linear
    activation: Callable[[Tensor], Tensor]
    narrow: nn.Linear
    narrow_dropout: float
    narrow_norm: nn.LayerNorm


@dataclass(frozen=True)
class Parts:
    embeddings: Any
    layers: list[Layer]
    heads: int
    pool: Callable[[Tensor], Tensor]  # from the first token's last state to h
    padding_id: int | None = None  # RoBERTa counts positions from here, and skips padding tokens


def parts_of(model: Any) -> Parts | None:
    kind, body, heads = (model.config.model_type, model.base_model, getattr(model.config, "num_attention_heads", 0))
    if kind == "bert":
        return Parts(body.embeddings, _bert_layers(body), heads, lambda x: model.dropout(body.pooler(x[:, None])))
    if kind in ("roberta", "xlm-roberta", "camembert"):
        top = model.classifier
        return Parts(
            body.embeddings,
            _bert_layers(body),
            heads,
            lambda x: top.dropout(torch.tanh(top.dense(top.dropout(x)))),
            body.embeddings.padding_idx,
        )
    if kind == "distilbert":
        return Parts(
            body.embeddings, _distilbert_layers(body), heads, lambda x: model.dropout(model.pre_classifier(x).relu())
        )
    return None


def _bert_layers(body: Any) -> list[Layer]:
    return [
        Layer(
            query=layer.attention.self.query,
            key=layer.attention.self.key,
            value=layer.attention.self.value,
            attention_dropout=layer.attention.self.dropout.p,
            merge=layer.attention.output.dense,
            merge_dropout=layer.attention.output.dropout.p,
            merge_norm=layer.attention.output.LayerNorm,
            widen=layer.intermediate.dense,
            activation=layer.intermediate.intermediate_act_fn,
            narrow=layer.output.dense,
            narrow_dropout=layer.output.dropout.p,
            narrow_norm=layer.output.LayerNorm,
        )
        for layer in body.encoder.layer
    ]


def _distilbert_layers(body: Any) -> list[Layer]:
    return [
        Layer(
            query=layer.attention.q_lin,
            key=layer.attention.k_lin,
            value=layer.attention.v_lin,
            attention_dropout=layer.attention.dropout.p,
            merge=layer.attention.out_lin,
            merge_dropout=0.0,
            merge_norm=layer.sa_layer_norm,
            widen=layer.ffn.lin1,
            activation=layer.ffn.activation,
            narrow=layer.ffn.lin2,
            narrow_dropout=layer.ffn.dropout.p,
            narrow_norm=layer.output_layer_norm,
        )
        for layer in body.transformer.layer
    ]
