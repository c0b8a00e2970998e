"""Pack rows end to end in bins of equal width, so that little of a batch is padding."""

import math
from bisect import bisect_left, insort
from typing import NamedTuple

import numpy as np

from unshortcut.arrays import Indices
from unshortcut.models.tokens import Tokens

_MOST_EXTRA_WIDTH = 32  # tokens, beyond the longest row
_TOLERATED_PADDING = 0.04


class Bins(NamedTuple):
    row_starts: Indices  # each row's first place, counted through all the bins
    bin_count: int
    width: int

    @property
    def places(self) -> int:
        return self.bin_count * self.width


def pack(lengths: Indices, width_multiple: int, count_multiple: int = 1) -> Bins:
    """Choose the narrowest bins that waste little, since attention costs the square of their width."""
    narrowest = round_up(int(lengths.max()), width_multiple)
    candidates = []
    for width in range(narrowest, narrowest + _MOST_EXTRA_WIDTH, width_multiple):
        bins = _best_fit(lengths, width)
        bins = bins._replace(bin_count=round_up(bins.bin_count, count_multiple))
        candidates.append(bins)
        if bins.places <= (1 + _TOLERATED_PADDING) * lengths.sum():
            break
    return min(candidates, key=lambda bins: bins.places)


def round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


def _best_fit(lengths: Indices, width: int) -> Bins:
    """Put each row, the longest first, into the fullest bin that has room for it."""
    row_starts = np.empty(len(lengths), np.int64)
    open_bins: list[tuple[int, int]] = []  # (room, bin number), sorted
    for row in np.argsort(-lengths, kind="stable").tolist():
        length = int(lengths[row])
        fullest = bisect_left(open_bins, (length, 0))
        if fullest < len(open_bins):
            room, bin_number = open_bins.pop(fullest)
        else:
            room = width
            bin_number = len(open_bins)
        row_starts[row] = (bin_number + 1) * width - room
        insort(open_bins, (room - length, bin_number))
    return Bins(row_starts, len(open_bins), width)


def fill(bins: Bins, tokens: Tokens, rows: Indices, padding_id: int | None = None) -> Indices:
    """Token ids, segment ids, positions and row numbers, as one [4, bins, width] array that moves to a device at once.

    Rows are numbered from 1, so the spare places have 0 and attend only among themselves.
    """
    lengths = tokens.lengths[rows]
    token_indices, positions = tokens.token_indices(rows)
    places = np.repeat(bins.row_starts, lengths) + positions
    ids = tokens.ids[token_indices].astype(np.int64)
    if padding_id is not None:
        positions = _roberta_positions(ids, positions, padding_id)
    grid = np.zeros((4, bins.places), np.int64)
    grid[0, places] = ids
    if tokens.segments is not None:
        grid[1, places] = tokens.segments[token_indices]
    grid[2, places] = positions
    grid[3, places] = np.repeat(np.arange(1, len(rows) + 1), lengths)
    return grid.reshape(4, bins.bin_count, bins.width)


def _roberta_positions(ids: Indices, positions: Indices, padding_id: int) -> Indices:
    """RoBERTa counts positions from its padding id, and skips any padding token that a text holds."""
    is_counted = ids != padding_id
    running_count = np.cumsum(is_counted)
    row_starts = np.arange(len(ids)) - positions
    count_before_row = (running_count - is_counted)[row_starts]
    return np.asarray((running_count - count_before_row) * is_counted + padding_id)
