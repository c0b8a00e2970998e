"""The fast path: the stock model's own weights and mathematics, without the work that h doesn't need.

Rows are packed instead of padded, and the last layer is computed for each row's first token only.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unshortcut.data.rows import Indices
from unshortcut.encoder.architectures import Layer, Parts
from unshortcut.encoder.dropout import dropout
from unshortcut.encoder.hardware import Hardware
from unshortcut.encoder.packing import pack
from unshortcut.encoder.tokens import Tokens


def encode(parts: Parts, tokens: Tokens, rows: Indices, hardware: Hardware, training: bool) -> Tensor:
    """h for the rows: [rows, width]."""
    # A CPU compiles a kernel for each new shape, and for a narrow model that costs more than some padding.
    width = parts.layers[0].query.in_features
    step = (32 if width <= 256 else 16 if width <= 512 else 8) if training else 1
    grid, firsts = _lay_out(tokens, rows, step, parts.padding_id)
    ids, segments, positions, owners = hardware.put(grid)  # each [bins, length]
    noise = float(training)

    table = parts.embeddings
    x = table.word_embeddings(ids) + table.position_embeddings(positions)
    if hasattr(table, "token_type_embeddings"):
        x = x + table.token_type_embeddings(segments)
    kind = x.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype
    x = dropout(table.LayerNorm(x).to(dtype), noise * table.dropout.p)

    apart = owners[:, None, :, None] != owners[:, None, None, :]  # [bins, 1, length, length]
    mask = torch.zeros_like(apart, dtype=dtype).masked_fill_(apart, -torch.inf)
    for layer in parts.layers[:-1]:
        x = _finish(layer, x, _attend(layer, parts.heads, x, x, mask, noise), noise)

    # Each bin asks with the first tokens of its rows; spare slots repeat its first token.
    asking, answers = (hardware.put(part) for part in _slots(firsts, grid.shape[2], min(step, 8)))
    bins = torch.arange(len(x), device=x.device)[:, None]
    first = x.gather(1, asking[:, :, None].expand(-1, -1, x.shape[2]))  # [bins, slots, width]
    context = _attend(parts.layers[-1], parts.heads, first, x, mask[bins, 0, asking][:, None], noise)
    first, context = (part.flatten(0, 1).index_select(0, answers) for part in (first, context))
    return parts.pool(_finish(parts.layers[-1], first, context, noise))


def _attend(layer: Layer, heads: int, asking: Tensor, x: Tensor, mask: Tensor, noise: float) -> Tensor:
    query, key, value = (
        projected.unflatten(2, (heads, -1)).transpose(1, 2)  # [bins, heads, length, width / heads]
        for projected in (layer.query(asking), layer.key(x), layer.value(x))
    )
    share = noise * layer.attention_dropout
    context: Tensor
    if share and x.device.type == "cpu":  # the CPU's fused kernel has no dropout
        scores = torch.add(mask, query @ key.transpose(2, 3), alpha=query.shape[3] ** -0.5)
        context = dropout(scores.softmax(3), share) @ value
    else:
        context = functional.scaled_dot_product_attention(query, key, value, mask, share)
    return context.transpose(1, 2).flatten(2)


def _finish(layer: Layer, x: Tensor, context: Tensor, noise: float) -> Tensor:
    x = layer.merge_norm(x + dropout(layer.merge(context), noise * layer.merge_dropout))
    change = layer.narrow(layer.activation(layer.widen(x)))
    return layer.narrow_norm(x + dropout(change, noise * layer.narrow_dropout))  # type: ignore[no-any-return]


def _lay_out(tokens: Tokens, rows: Indices, step: int, padding_id: int | None) -> tuple[Indices, Indices]:
    """Token ids, segments, positions and owning rows as one [4, bins, length] array, and each row's start."""
    lengths = tokens.lengths[rows]
    starts, bins, length = pack(lengths, step)
    source, positions = tokens.places(rows)
    target = np.repeat(starts, lengths) + positions
    ids = tokens.ids[source]
    if padding_id is not None:
        real = ids != padding_id
        counted = np.cumsum(real)
        positions = (counted - (counted - real)[np.arange(len(ids)) - positions]) * real + padding_id
    grid = np.zeros((4, bins * length), np.int64)
    grid[0, target], grid[2, target] = ids, positions
    grid[3, target] = np.repeat(np.arange(1, len(rows) + 1), lengths)  # spare places attend among themselves
    if tokens.segments is not None:
        grid[1, target] = tokens.segments[source]
    return grid.reshape(4, bins, length), starts


def _slots(starts: Indices, length: int, step: int) -> tuple[Indices, Indices]:
    """The rows' first places as [bins, slots], and each row's position in that array, flattened."""
    order = np.argsort(starts)
    bins = starts[order] // length
    slots = np.arange(len(order)) - np.searchsorted(bins, bins)
    asking = np.zeros((bins[-1] + 1, (slots.max() // step + 1) * step), np.int64)
    asking[bins, slots] = starts[order] % length
    return asking, (bins * asking.shape[1] + slots)[np.argsort(order)]
