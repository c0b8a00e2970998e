"""Inference in fp32 on x86 CPUs on weights that are laid out once for the matrix products."""

import platform
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from unshortcut.models.packed import Architecture, Function, Layer

FEWEST_TOKENS = 512  # that pay for the copy
_NARROWEST = 384  # a narrower model gains nothing
_USUAL_TOKENS = 2048

Product = Callable[[Any, bool], Function]  # of a linear layer, and whether GELU follows it


def for_inference(architecture: Architecture) -> Architecture | None:
    """A copy that holds the weights as they are now. None where it would not be faster, or torch lacks the kernels."""
    table = architecture.embeddings.word_embeddings.weight
    if not table.is_cpu or table.shape[1] < _NARROWEST or platform.machine().lower() not in ("x86_64", "amd64"):
        return None
    try:
        product, (*lower, last) = _fastest_product(), architecture.layers
        layers = [_prepacked(layer, product) for layer in lower]
        layers.append(_prepacked(last, product, unchanged=("key", "value")))  # `with_few_queries` reads their weights
        trial = torch.linspace(-3, 3, table.shape[1] * 7).view(7, -1)
        ours, stock = (own.activation(own.ffn_in(trial)) for own in (layers[0], architecture.layers[0]))
    except (AttributeError, RuntimeError):
        return None
    return replace(architecture, layers=layers) if (ours - stock).norm() <= 1e-4 * stock.norm() else None


def _fastest_product() -> Product:
    """MKL uses AVX-512 only on Intel's CPUs. On an AMD CPU with AVX2 alone, it was a little faster than oneDNN."""
    about: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    if not torch.backends.mkl.is_available():
        return _with_onednn
    return _with_mkl if "Intel" in about.get("cpu_name", "") else _with_onednn if about.get("avx512_f") else _transposed


def _prepacked(layer: Layer, product: Product, unchanged: tuple[str, ...] = ()) -> Layer:
    trial = torch.linspace(-3, 3, 13)
    is_gelu = torch.equal(layer.activation(trial), functional.gelu(trial))  # then the product applies it, in place
    linear = {name: part for name, part in vars(layer).items() if isinstance(part, nn.Linear) and name not in unchanged}
    parts: Any = {name: product(part, is_gelu and name == "ffn_in") for name, part in linear.items()}
    return replace(layer, **parts, activation=(lambda x: x) if is_gelu else layer.activation)


def _transposed(linear: Any, then_gelu: bool) -> Function:
    weight = linear.weight.T.contiguous().T
    return _followed(lambda x: functional.linear(x, weight, linear.bias), then_gelu)


def _with_onednn(linear: Any, then_gelu: bool) -> Function:
    kernels, (then, approximation) = torch.ops.mkldnn, ("gelu", "none") if then_gelu else ("none", "")
    weight = kernels._reorder_linear_weight(linear.weight, _USUAL_TOKENS)
    return lambda x: kernels._linear_pointwise(x, weight, linear.bias, then, [], approximation)


def _with_mkl(linear: Any, then_gelu: bool) -> Function:
    """A weight's layout serves any number of tokens, and torch uses it only if it is told that number."""
    weight = torch.ops.mkl._mkl_reorder_linear_weight(linear.weight, _USUAL_TOKENS)
    kernel = torch.ops.mkl._mkl_linear
    return _followed(lambda x: kernel(x, weight, linear.weight, linear.bias, x[..., 0].numel()), then_gelu)


def _followed(product: Function, by_gelu: bool) -> Function:
    return (lambda x: torch.ops.aten.gelu_(product(x))) if by_gelu else product
