"""Attention over packed rows: within bins that a mask divides, or one row at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from unshortcut.models.dropout import dropout


def in_bins(mask: Tensor, query: Tensor, key: Tensor, value: Tensor, rate: float) -> Tensor:
    """Each is [bins, heads, length, width / heads]."""
    if rate and query.is_cpu:  # the CPU's fused kernel has no dropout
        scores = torch.add(mask, query @ key.transpose(2, 3), alpha=query.shape[3] ** -0.5)
        return dropout(scores.softmax(3), rate) @ value
    return functional.scaled_dot_product_attention(query, key, value, mask, rate)


def by_row(
    queries: Sequence[int], keys: Sequence[int], query: Tensor, key: Tensor, value: Tensor, rate: float
) -> Tensor:
    """Each is [heads, tokens, width / heads]. `queries` and `keys` say how many of them each row has."""
    scaled = query * query.shape[2] ** -0.5
    rows = zip(scaled.split(queries, 1), key.mT.split(keys, 2), value.split(keys, 1), strict=True)  # type: ignore[no-untyped-call]
    return torch.cat([dropout(q.bmm(k).softmax(2), rate).bmm(v) for q, k, v in rows], 1)
