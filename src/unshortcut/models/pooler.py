"""A pooler that passes the top layer's first token on unchanged, in a model that keeps its stock architecture.

The pooler is tanh(dense(x)). With a dense layer of GAIN times the identity, it gives GAIN * x to rounding.
"""

from typing import Any

import torch
from torch import nn

GAIN = 2.0**-10  # tanh then bends a feature of 10 by 3 parts in 100,000. A power of two scales without rounding

_TANH_POOLERS = {
    "bert": "bert.pooler.dense",
    "albert": "albert.pooler",
    "roberta": "classifier.dense",
    "xlm-roberta": "classifier.dense",
    "camembert": "classifier.dense",
    "mpnet": "classifier.dense",
}


def find(model: Any) -> nn.Linear | None:
    """The dense layer of the model's tanh pooler, if it has one."""
    path = _TANH_POOLERS.get(model.config.model_type)
    return model.get_submodule(path) if path else None


def is_linear(dense: nn.Linear) -> bool:
    return dense.weight.equal(_scaled_identity(dense)) and not dense.bias.any()


@torch.no_grad()
def make_linear(dense: nn.Linear) -> None:
    dense.weight.copy_(_scaled_identity(dense))
    dense.bias.zero_()
    dense.requires_grad_(False)


def _scaled_identity(dense: nn.Linear) -> torch.Tensor:
    return GAIN * torch.eye(dense.in_features, device=dense.weight.device)
