"""Where BERT-like models keep the modules that the fast path calls."""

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
    output: nn.Linear
    output_dropout: float
    output_norm: nn.LayerNorm
    ffn_in: nn.Linear
    activation: Callable[[Tensor], Tensor]
    ffn_out: nn.Linear
    ffn_dropout: float
    ffn_norm: nn.LayerNorm


@dataclass(frozen=True)
class Architecture:
    embeddings: Any
    layers: list[Layer]
    heads: int
    pool: Callable[[Tensor], Tensor]  # from the first token's last state to h
    padding_id: int | None = None  # RoBERTa counts positions from here, and skips padding tokens


def architecture_of(model: Any) -> Architecture | None:
    kind, body, heads = (model.config.model_type, model.base_model, getattr(model.config, "num_attention_heads", 0))
    if kind == "bert":
        return Architecture(
            body.embeddings, _bert_layers(body), heads, lambda x: model.dropout(body.pooler(x[:, None]))
        )
    if kind in ("roberta", "xlm-roberta", "camembert"):
        top = model.classifier
        return Architecture(
            body.embeddings,
            _bert_layers(body),
            heads,
            lambda x: top.dropout(torch.tanh(top.dense(top.dropout(x)))),
            body.embeddings.padding_idx,
        )
    if kind == "distilbert":
        return Architecture(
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
            output=layer.attention.output.dense,
            output_dropout=layer.attention.output.dropout.p,
            output_norm=layer.attention.output.LayerNorm,
            ffn_in=layer.intermediate.dense,
            activation=layer.intermediate.intermediate_act_fn,
            ffn_out=layer.output.dense,
            ffn_dropout=layer.output.dropout.p,
            ffn_norm=layer.output.LayerNorm,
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
            output=layer.attention.out_lin,
            output_dropout=0.0,
            output_norm=layer.sa_layer_norm,
            ffn_in=layer.ffn.lin1,
            activation=layer.ffn.activation,
            ffn_out=layer.ffn.lin2,
            ffn_dropout=layer.ffn.dropout.p,
            ffn_norm=layer.output_layer_norm,
        )
        for layer in body.transformer.layer
    ]
