"""Inference in fp32 on x86 CPUs with oneDNN's products, on weights that are laid out for them once."""

import platform
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from unshortcut.models.packed import Architecture, Function, Layer

_NARROWEST = 384  # a narrower model gains nothing


def for_inference(architecture: Architecture) -> Architecture | None:
    """A copy that holds the weights as they are now. None where it would not be faster, or torch lacks the kernels."""
    table = architecture.embeddings.word_embeddings.weight
    if not table.is_cpu or table.shape[1] < _NARROWEST or platform.machine().lower() not in ("x86_64", "amd64"):
        return None
    try:
        layers = [_prepacked(layer) for layer in architecture.layers]
        trial = torch.linspace(-3, 3, table.shape[1])[None]
        ours, stock = (own.activation(own.ffn_in(trial)) for own in (layers[0], architecture.layers[0]))
    except (AttributeError, RuntimeError):
        return None
    return replace(architecture, layers=layers) if (ours - stock).norm() <= 1e-4 * stock.norm() else None


def _prepacked(layer: Layer) -> Layer:
    parts: Any = {
        name: _linear(part) for name, part in vars(layer).items() if isinstance(part, nn.Linear) and name != "ffn_in"
    }
    trial = torch.linspace(-3, 3, 13)
    if torch.equal(layer.activation(trial), functional.gelu(trial)):  # then it is applied as the product is written
        return replace(layer, **parts, ffn_in=_linear(layer.ffn_in, "gelu"), activation=lambda x: x)
    return replace(layer, **parts, ffn_in=_linear(layer.ffn_in))


def _linear(linear: Any, then: str = "none") -> Function:
    kernels = torch.ops.mkldnn
    weight, approximation = kernels._reorder_linear_weight(linear.weight, 2048), "none" if then == "gelu" else ""
    return lambda x: kernels._linear_pointwise(x, weight, linear.bias, then, [], approximation)
