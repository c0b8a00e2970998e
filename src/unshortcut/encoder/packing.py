"""Lay a batch's rows end to end in equally long bins, so that almost no token is padding."""

from bisect import bisect_left, insort

import numpy as np

from unshortcut.data.rows import Indices


def pack(lengths: Indices, step: int) -> tuple[Indices, int, int]:
    """Where each row starts in a flattened [bins, width] grid, and that grid's shape.

    The width is a multiple of `step`: the narrowest that wastes little, since attention costs its square.
    """
    narrowest = -(-int(lengths.max()) // step) * step
    layouts = []
    for width in range(narrowest, narrowest + 32, step):
        layouts.append(_best_fit(lengths, width))
        if layouts[-1][1] * width <= 1.04 * lengths.sum():
            break
    return min(layouts, key=lambda layout: layout[1] * layout[2])


def _best_fit(lengths: Indices, width: int) -> tuple[Indices, int, int]:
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
