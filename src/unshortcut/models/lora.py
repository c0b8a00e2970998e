"""LoRA (Hu et al. 2022) through `peft`: train small adapters on frozen weights, and merge them in at the end."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

RATE_FACTOR = 10  # adapters start at zero, and learn best at about this many times the rate of full fine-tuning


class Adapters:
    """On every linear layer of a model's body, in place. The layers above the body are trained whole."""

    def __init__(self, model: Any, rank: int, half: torch.dtype | None) -> None:
        """Frozen weights are held in `half` where that loses nothing, as in a checkpoint that was stored so."""
        from peft import LoraConfig, LoraModel  # slow to import

        body = model.base_model
        layers = {
            name: layer
            for name, layer in body.named_modules()
            if isinstance(layer, nn.Linear | Conv1D) and "pooler" not in name
        }
        transposed = any(isinstance(layer, Conv1D) for layer in layers.values())
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=list(layers), fan_in_fan_out=transposed)
        self._body = body
        self._tuner = LoraModel(body, config, "default")
        for adapted in map(body.get_submodule, layers):
            vars(adapted)["forward"] = partial(_with_adapter, adapted)
        for name, weight in body.named_parameters():
            weight.requires_grad_(weight.requires_grad or "pooler" in name)
        self.trained = {name for name, weight in model.named_parameters() if weight.requires_grad}
        self._halved = [layer for layer in layers.values() if half and _fits(layer, half)]
        for layer in self._halved:
            layer.weight.data = layer.weight.data.to(half)
            vars(layer)["forward"] = partial(_in_any_precision, layer)

    def merge(self) -> None:
        """Leave a stock model, in fp32."""
        for layer in self._halved:
            layer.float()
            del layer.forward
        self._tuner.merge_and_unload()
        self._body.requires_grad_()


def _with_adapter(layer: Any, x: Tensor) -> Tensor:
    """As peft's forward, but the adapter's product is scaled while it is narrow, and added as it is written."""
    flat = x.flatten(0, -2)
    y: Tensor = layer.base_layer(flat)
    narrow = layer.lora_A["default"](flat) * layer.scaling["default"]
    widening = layer.lora_B["default"].weight.T.contiguous()  # its gradient takes half the time in this layout
    y.addmm_(narrow.to(y.dtype), widening.to(y.dtype))
    return y.view(*x.shape[:-1], -1)


def _fits(layer: nn.Linear | Conv1D, half: torch.dtype) -> bool:
    return isinstance(layer, nn.Linear) and layer.weight.to(half).float().equal(layer.weight)


def _in_any_precision(layer: Any, x: Tensor) -> Tensor:
    weight = layer.weight if torch.is_autocast_enabled(x.device.type) else layer.weight.float()
    return functional.linear(x, weight, layer.bias)
