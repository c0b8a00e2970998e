"""Attention over packed rows: within bins that a mask divides, or one row at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from unshortcut.models.dropout import dropout

_LONGEST_UNFUSED = 256  # tokens; the scores of longer rows take too much memory


def is_faster_unfused(length: int) -> bool:
    """On a CPU, at this moment. In bf16 the fused kernel is slower than separate products."""
    is_bf16 = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    return is_bf16 and length <= _LONGEST_UNFUSED


def in_bins(mask: Tensor, query: Tensor, key: Tensor, value: Tensor, rate: float) -> Tensor:
    """Each is [bins, heads, length, width / heads]."""
    lacks_dropout = rate and (query.is_cpu or query.is_mps)  # in their fused kernels
    if lacks_dropout or (query.is_cpu and is_faster_unfused(key.shape[2])):
        return unfused(mask, query, key, value, rate)
    return functional.scaled_dot_product_attention(query, key, value, mask, rate)


def unfused(mask: Tensor, query: Tensor, key: Tensor, value: Tensor, rate: float, scale: float | None = None) -> Tensor:
    scores = torch.add(mask, query @ key.mT, alpha=scale or query.shape[3] ** -0.5)
    return dropout(scores.softmax(3), rate) @ value


def with_few_queries(mask: Tensor, query: Tensor, x: Tensor, key: nn.Linear, value: nn.Linear) -> Tensor:
    """The same without dropout, and without any token's key or value: their weights are applied once for each query.

    The query and the result are [bins, queries, heads, width / heads]. The key's bias cancels in the softmax.
    """
    heads, size = query.shape[2:]
    sought = torch.einsum("bqhd,hdw->bqhw", query * size**-0.5, key.weight.view(heads, size, -1))
    shares = (torch.einsum("bqhw,blw->bqhl", sought, x) + mask.transpose(1, 2)).softmax(3)
    mixed = torch.einsum("bqhl,blw->bqhw", shares, x)
    return torch.einsum("bqhw,hdw->bqhd", mixed, value.weight.view(heads, size, -1)) + value.bias.view(heads, size)


def by_row(
    queries: Sequence[int], keys: Sequence[int], query: Tensor, key: Tensor, value: Tensor, rate: float
) -> Tensor:
    """Each is [heads, tokens, width / heads]. `queries` and `keys` say how many of them each row has."""
    scaled = query * query.shape[2] ** -0.5
    rows = zip(scaled.split(queries, 1), key.mT.split(keys, 2), value.split(keys, 1), strict=True)
    return torch.cat([dropout(q.bmm(k).softmax(2), rate).bmm(v) for q, k, v in rows], 1)
