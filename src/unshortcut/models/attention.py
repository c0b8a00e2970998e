"""Attention within bins of packed rows, which a mask keeps apart."""

import torch
from torch import Tensor
from torch.nn import functional

from unshortcut.models.dropout import dropout

_LONGEST_UNFUSED = 256  # tokens; the scores of longer rows take too much memory


def is_faster_unfused(length: int) -> bool:
    """Whether a CPU now computes in bf16, where torch's fused kernel is slower than separate products."""
    is_bf16 = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    return is_bf16 and length <= _LONGEST_UNFUSED


def masked(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout_rate: float) -> Tensor:
    """The query, key and value are [bins, heads, length, head size]. The mask is added to the scores."""
    if dropout_rate and (query.is_cpu or query.is_mps):  # their fused kernels have no dropout
        return unfused(query, key, value, mask, dropout_rate)
    if query.is_cpu and is_faster_unfused(key.shape[2]):
        return unfused(query, key, value, mask, dropout_rate)
    return functional.scaled_dot_product_attention(query, key, value, mask, dropout_rate)


def unfused(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout_rate: float, scale: float | None = None
) -> Tensor:
    head_size = query.shape[3]
    scores = torch.add(mask, query @ key.mT, alpha=scale or head_size**-0.5)
    return dropout(scores.softmax(3), dropout_rate) @ value
