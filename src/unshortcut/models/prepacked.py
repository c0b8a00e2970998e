"""Inference in fp32 or bf16 on x86 CPUs, with the fastest matrix products, on weights that are laid out for them."""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from unshortcut.models.packed import Architecture, Function, Layer

FEWEST_TOKENS = 512  # that pay for the copy
_NARROWEST = 384  # a narrower model gains nothing
_USUAL_TOKENS = 2048
_TOLERANCES = {"fp32": 1e-4, "bf16": 2e-2}  # of a trial product, relative to its norm

Product = Callable[[Any, bool], Function]  # of a linear layer, and whether GELU follows it


def for_inference(architecture: Architecture, precision: str = "fp32") -> Architecture | None:
    """A copy that holds the weights as they are now. None where it would not be faster, or torch lacks the kernels."""
    table = architecture.embeddings.word_embeddings.weight
    if not _may_gain(table.device, table.shape[1]) or precision not in _TOLERANCES:
        return None
    try:
        product = _fastest_product() if precision == "fp32" else partial(_with_onednn, dtype=torch.bfloat16)
        *lower, last = architecture.layers
        layers = [_prepacked(layer, product) for layer in lower]
        layers.append(_prepacked(last, product, unchanged=("key", "value")))  # `with_few_queries` reads their weights
        trial = torch.linspace(-3, 3, table.shape[1] * 7).view(7, -1)
        ours, stock = (
            torch.stack([layer.activation(layer.ffn_in(trial)).float() for layer in version])
            for version in (layers, architecture.layers)
        )
    except (AttributeError, RuntimeError):
        return None
    is_same = (ours - stock).norm() <= _TOLERANCES[precision] * stock.norm()
    return replace(architecture, layers=layers) if is_same else None


def faster_products(device: torch.device, width: int) -> AbstractContextManager[object]:
    """For inference in fp32 through stock modules, which use MKL even where oneDNN is twice as fast. No weight is
    copied, since such a model may be large."""
    is_faster = _may_gain(device, width) and torch.backends.mkldnn.is_available() and _fastest_product() is _with_onednn
    return _LinearWithOneDnn() if is_faster else nullcontext()


class _LinearWithOneDnn(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.linear and not kwargs and args[0].dtype == torch.float32 and args[0].ndim > 1:
            x, weight, bias = (*args, None)[:3]
            return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        return function(*args, **kwargs or {})


def _may_gain(device: torch.device, width: int) -> bool:
    return device.type == "cpu" and width >= _NARROWEST and platform.machine().lower() in ("x86_64", "amd64")


def _fastest_product() -> Product:
    """MKL uses AVX-512 only on Intel's CPUs. On an AMD CPU with AVX2 alone, it was a little faster than oneDNN."""
    about: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    if not torch.backends.mkl.is_available():
        return _with_onednn
    return _with_mkl if "Intel" in about.get("cpu_name", "") else _with_onednn if about.get("avx512_f") else _transposed


def _prepacked(layer: Layer, product: Product, unchanged: tuple[str, ...] = ()) -> Layer:
    trial = torch.linspace(-3, 3, 13)
    linear = {name: part for name, part in vars(layer).items() if isinstance(part, nn.Linear) and name not in unchanged}
    # Then the product applies it, in place.
    is_gelu = "ffn_in" in linear and torch.equal(layer.activation(trial), functional.gelu(trial))
    parts: Any = {name: product(part, is_gelu and name == "ffn_in") for name, part in linear.items()}
    return replace(layer, **parts, activation=(lambda x: x) if is_gelu else layer.activation)


def _transposed(linear: Any, then_gelu: bool) -> Function:
    weight = linear.weight.T.contiguous().T
    return _followed(lambda x: functional.linear(x, weight, linear.bias), then_gelu)


def _with_onednn(linear: Any, then_gelu: bool, dtype: torch.dtype = torch.float32) -> Function:
    kernels, (then, approximation) = torch.ops.mkldnn, ("gelu", "none") if then_gelu else ("none", "")
    weight, bias = kernels._reorder_linear_weight(linear.weight.to(dtype), _USUAL_TOKENS), linear.bias.to(dtype)
    return lambda x: kernels._linear_pointwise(x.to(dtype), weight, bias, then, [], approximation)


def _with_mkl(linear: Any, then_gelu: bool) -> Function:
    """A weight's layout serves any number of tokens, and torch uses it only if it is told that number."""
    weight = torch.ops.mkl._mkl_reorder_linear_weight(linear.weight, _USUAL_TOKENS)
    kernel = torch.ops.mkl._mkl_linear
    return _followed(lambda x: kernel(x, weight, linear.weight, linear.bias, x[..., 0].numel()), then_gelu)


def _followed(product: Function, by_gelu: bool) -> Function:
    return (lambda x: torch.ops.aten.gelu_(product(x))) if by_gelu else product
