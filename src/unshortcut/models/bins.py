"""Lay rows end to end in bins of equal width, so that little of a batch is padding."""

from bisect import bisect_left, insort

import numpy as np

from unshortcut.arrays import Indices
from unshortcut.models.tokens import Tokens

Places = tuple[Indices, int, int]  # each row's start in a [bins, width] grid, and that shape


def width_multiple(width: int, training: bool) -> int:
    """A CPU compiles a kernel for each new shape, and for a narrow model that costs more than some padding."""
    return 1 if not training else 32 if width <= 256 else 16 if width <= 512 else 8


def lay_out(tokens: Tokens, rows: Indices, places: Places, padding_id: int | None = None) -> tuple[Indices, Indices]:
    """Token ids, segments, positions and owning rows as one [4, bins, length] array, and each row's start."""
    lengths, (starts, bins, length) = tokens.lengths[rows], places
    source, positions = tokens.token_indices(rows)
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


def end_to_end(lengths: Indices) -> Places:
    """One bin, with the rows in their order."""
    return np.cumsum(lengths) - lengths, 1, int(lengths.sum())


def pack(lengths: Indices, multiple: int, parts: int = 1) -> Places:
    """Lay rows end to end in bins of equal width.

    The width is a multiple of `multiple`: the narrowest that wastes little, since attention costs its square.
    The number of bins is a multiple of `parts`.
    """
    narrowest = -(-int(lengths.max()) // multiple) * multiple
    layouts = []
    for width in range(narrowest, narrowest + 32, multiple):
        starts, bins, _ = _best_fit(lengths, width)
        layouts.append((starts, -(-bins // parts) * parts, width))
        if layouts[-1][1] * width <= 1.04 * lengths.sum():
            break
    return min(layouts, key=lambda layout: layout[1] * layout[2])


def _best_fit(lengths: Indices, width: int) -> Places:
    """Longest row first, each into the fullest bin that has room for it."""
    starts = np.empty(len(lengths), np.int64)
    sizes = lengths.tolist()
    free: list[tuple[int, int]] = []  # (room, bin), sorted
    for row in np.argsort(-lengths, kind="stable").tolist():
        at = bisect_left(free, (sizes[row], 0))
        room, number = free.pop(at) if at < len(free) else (width, len(free))
        starts[row] = (number + 1) * width - room
        insort(free, (room - sizes[row], number))
    return starts, len(free), width


def split_by_length(lengths: Indices, overhead: int) -> list[Indices]:
    """For models that can't be packed: groups of similar length, while a split saves more than `overhead` tokens."""
    order = np.argsort(lengths, kind="stable")
    saved = np.arange(1, len(order)) * (lengths.max() - lengths[order[:-1]])
    if not saved.size or saved.max() <= overhead:
        return [order]
    parts = np.split(order, [saved.argmax() + 1])
    return [part[group] for part in parts for group in split_by_length(lengths[part], overhead)]
