"""Scoring on x86 CPUs with the library whose matrix products are fastest there, on weights that are laid out for it."""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from unshortcut.models.packed import Architecture, Function, Layer

FEWEST_TOKENS = 512  # that pay for a copy of the weights
NARROWEST = 384  # a narrower model gains nothing
_USUAL_TOKENS = 2048
_TOLERANCES = {"fp32": 1e-4, "bf16": 2e-2}  # of a trial product, relative to its norm

Kernel = Callable[[Any, bool], Function]  # takes a linear layer, and whether GELU follows it


def for_inference(architecture: Architecture, precision: str = "fp32") -> Architecture | None:
    """A copy that holds the weights as they are now. None where it would not be faster, or torch lacks the kernels."""
    word_table = architecture.embeddings.word_embeddings.weight
    hidden_size = word_table.shape[1]
    if not _may_gain(word_table.device, hidden_size) or precision not in _TOLERANCES:
        return None
    if precision == "fp32":
        kernel = _fastest_fp32_kernel()
    else:
        kernel = partial(_with_onednn, dtype=torch.bfloat16)
    if kernel is None:
        return None
    try:
        layers = [_prepack(layer, kernel) for layer in architecture.layers]
        trial_output = _trial_output(layers, hidden_size)
    except (AttributeError, RuntimeError):
        return None
    stock_output = _trial_output(architecture.layers, hidden_size)
    if not (trial_output - stock_output).norm() <= _TOLERANCES[precision] * stock_output.norm():
        return None
    return replace(architecture, layers=layers)


def faster_products(device: torch.device, hidden_size: int) -> AbstractContextManager[object]:
    """Make stock modules score with oneDNN in fp32, where it is twice as fast as MKL.

    No weight is copied, since such a model may be large.
    """
    has_onednn = _may_gain(device, hidden_size) and torch.backends.mkldnn.is_available()
    if has_onednn and _fastest_fp32_kernel() is _with_onednn:
        return _LinearWithOneDnn()
    return nullcontext()


class _LinearWithOneDnn(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        if function is not functional.linear or kwargs or args[0].dtype != torch.float32 or args[0].ndim == 1:
            return function(*args, **kwargs or {})
        bias = args[2] if len(args) > 2 else None
        return torch.ops.mkldnn._linear_pointwise(args[0], args[1], bias, "none", [], "")


def _may_gain(device: torch.device, hidden_size: int) -> bool:
    return device.type == "cpu" and hidden_size >= NARROWEST and platform.machine().lower() in ("x86_64", "amd64")


def _fastest_fp32_kernel() -> Kernel | None:
    """MKL uses AVX-512 only on Intel's CPUs. On others without AVX-512, nothing beats torch's own product."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    if not torch.backends.mkl.is_available():
        return _with_onednn
    if "Intel" in capabilities.get("cpu_name", ""):
        return _with_mkl
    return _with_onednn if capabilities.get("avx512_f") else None


def _trial_output(layers: list[Layer], hidden_size: int) -> Tensor:
    states = torch.linspace(-3, 3, 7 * hidden_size).view(7, hidden_size)
    return torch.stack([layer.activation(layer.ffn_in(states)).float() for layer in layers])


def _prepack(layer: Layer, kernel: Kernel) -> Layer:
    trial = torch.linspace(-3, 3, 13)
    fuses_gelu = isinstance(layer.ffn_in, nn.Linear) and torch.equal(layer.activation(trial), functional.gelu(trial))
    replaced: dict[str, Any] = {}
    for name, module in vars(layer).items():
        if isinstance(module, nn.Linear):
            replaced[name] = kernel(module, fuses_gelu and name == "ffn_in")
    if fuses_gelu:
        replaced["activation"] = nn.Identity()
    return replace(layer, **replaced)


def _with_onednn(linear: Any, then_gelu: bool, dtype: torch.dtype = torch.float32) -> Function:
    weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.to(dtype), _USUAL_TOKENS)
    bias = linear.bias.to(dtype)
    activation = "gelu" if then_gelu else "none"
    approximation = "none" if then_gelu else ""
    return lambda x: torch.ops.mkldnn._linear_pointwise(x.to(dtype), weight, bias, activation, [], approximation)


def _with_mkl(linear: Any, then_gelu: bool) -> Function:
    packed_weight = torch.ops.mkl._mkl_reorder_linear_weight(linear.weight, _USUAL_TOKENS)

    def forward(x: Tensor) -> Tensor:
        token_count = x[..., 0].numel()  # the layout serves any number, and torch uses it only if told this one
        output: Tensor = torch.ops.mkl._mkl_linear(x, packed_weight, linear.weight, linear.bias, token_count)
        if then_gelu:
            torch.ops.aten.gelu_(output)
        return output

    return forward
