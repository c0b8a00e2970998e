"""Step 3 of CI-sNLU: retrospection. Confident rows that are alike but differ in label add each other's h to their g.

The search finds every counter pair exactly, without storing any: there can be billions. Rows are sorted into tiles
that have one gold label and are all predicted correctly or all wrongly, so that only the cosine can differ between two
tiles' pairs. Angles to a set of pivots bound those cosines (the triangle inequality on the sphere), and cosines are
computed only where the bounds do not settle the matter.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from unshortcut import log
from unshortcut.methods.ci_snlu.counter_pairs import Candidate, find_candidates
from unshortcut.methods.ci_snlu.options import RetrospectionOptions
from unshortcut.models.hardware import Hardware
from unshortcut.tasks import SingleLabel, Task

_MARGIN = 0.01  # radians; the arc cosine magnifies fp32's rounding near 1
_MOST_PIVOTS = 512


class Retrospection(NamedTuple):
    counts: dict[str, float]  # for the run's record
    candidates: list[Candidate]  # for its report
    advice: str  # why there was no pair, if there was none


def retrospect(
    g: Tensor,
    h: Tensor,
    logits: Tensor,
    targets: Tensor,
    settings: RetrospectionOptions,
    hardware: Hardware | None = None,
    task: Task | None = None,
) -> Retrospection:
    """Update g in place, from one snapshot of every row's h and logits."""
    task = task or SingleLabel()
    labels, predicted, confidence = task.likeliest(logits, targets)
    if settings.tau_p_share is None:
        tau_p, confident = settings.tau_p, confidence > settings.tau_p
    else:
        ranked = confidence.argsort(descending=True, stable=True)[: math.ceil(round(settings.tau_p_share * len(h), 6))]
        tau_p = confidence[ranked[-1]].item()
        confident = torch.zeros_like(labels, dtype=torch.bool)
        confident[ranked] = True
    partners = update_g(g, h, labels, predicted, confident, tau=settings.tau, alpha=settings.alpha, hardware=hardware)
    counts = {"tau_p": tau_p, "confident": int(confident.sum())}
    counts["confident_wrong"] = int((confident & (predicted != labels)).sum())
    counts |= {"pairs": int(partners.sum()) // 2, "rows_updated": int((partners > 0).sum())}
    candidates = find_candidates(h, labels, predicted, confidence, partners > 0, settings.tau)
    for candidate in candidates:
        candidate["predicted"] = task.answer(task.likeliest_outputs(logits[candidate["row"]]))
    return Retrospection(counts, candidates, "" if counts["pairs"] else _advice(counts, confidence, settings))


def _advice(counts: dict[str, float], confidence: Tensor, settings: RetrospectionOptions) -> str:
    if counts["confident_wrong"]:
        return f"no confident rows with different labels have a cosine above {settings.tau:g}. Lower `tau`."
    if settings.tau_p_share:
        fix = "Raise `tau_p_share`."
    else:
        fix = "Lower `tau_p`, or rank the rows with `tau_p_share=0.5`."
    if counts["confident"]:
        return f"none of the {counts['confident']:,} confident rows is wrong. {fix}"
    return f"no row is more confident than {counts['tau_p']:g} (the most is {confidence.max():.3f}). {fix}"


@dataclass(frozen=True)
class _Tiles:
    rows: list[Tensor]
    labels: Tensor  # [tiles]
    correct: Tensor  # [tiles]
    sums: Tensor  # [tiles, width], of h
    low: Tensor  # [tiles, pivots]: the least angle between a tile's rows and each pivot
    high: Tensor


@torch.no_grad()
def update_g(
    g: Tensor,
    h: Tensor,
    labels: Tensor,
    predicted: Tensor,
    confident: Tensor,
    *,
    tau: float,
    alpha: float,
    hardware: Hardware | None = None,
    tile: int | None = None,
) -> Tensor:
    """Add alpha times the mean h of each row's partners to its g, in place. Returns each row's partner count.

    Partners are both confident, have a cosine above `tau` and different labels, and one at least is right.
    Each tile's rows are summed by one process in one order, so the result doesn't depend on their number.
    """
    hardware = hardware or Hardware(h.device)
    counts = torch.zeros(len(h), dtype=torch.int64, device=h.device)
    if not confident.any():
        return counts
    tiles = _tile(h, labels, predicted, confident, tile or (1024 if h.device.type == "cpu" else 8192))
    with log.progress("Searching for counter pairs", len(tiles.rows)) as advance:
        for tile_number in range(hardware.rank, len(tiles.rows), hardware.processes):
            rows = tiles.rows[tile_number]
            found = _partners(tile_number, tiles, h, tau)
            if found:
                total, counts[rows] = found
                g.index_add_(0, rows, total / counts[rows].clamp(min=1)[:, None], alpha=alpha)
            advance(hardware.processes)
    if hardware.processes > 1:
        hardware.all_reduce(counts)
        for tile_number, rows in enumerate(tiles.rows):
            if counts[rows].any():
                g[rows] = hardware.broadcast(g[rows], tile_number % hardware.processes)
    return counts


def _tile(h: Tensor, labels: Tensor, predicted: Tensor, confident: Tensor, size: int) -> _Tiles:
    rows = confident.nonzero()[:, 0]
    correct = labels == predicted
    kinds, order = (2 * labels[rows] + correct[rows]).sort(stable=True)
    groups = rows[order].split(kinds.unique_consecutive(return_counts=True)[1].tolist())
    parts = [part for group in groups for part in _divide(h, group, size)]
    sums = torch.stack([h[part].sum(0) for part in parts])
    centres = functional.normalize(sums[:: math.ceil(2 * len(parts) / _MOST_PIVOTS)])
    # A tile's centre shows what is near it; its direction from the overall centre, what is far.
    pivots = torch.cat([centres, functional.normalize(centres - centres.mean(0))])
    ranges = [(functional.normalize(h[part]) @ pivots.T).clamp(-1, 1).aminmax(dim=0) for part in parts]
    low = torch.stack([found[1] for found in ranges]).acos()
    high = torch.stack([found[0] for found in ranges]).acos()
    firsts = torch.stack([part[0] for part in parts])
    return _Tiles(parts, labels[firsts], correct[firsts], sums, low, high)


def _divide(h: Tensor, rows: Tensor, size: int) -> list[Tensor]:
    """Halve the rows across their widest direction until they fit a tile: tight tiles give tight bounds."""
    if len(rows) <= size:
        return [rows]
    some = functional.normalize(h[rows[:: math.ceil(len(rows) / 128)]])
    some -= some.mean(0)
    direction = some[some.norm(dim=1).argmax()]
    for _ in range(3):
        direction = functional.normalize((some @ direction) @ some, dim=0)
    along = torch.cat([functional.normalize(h[part]) @ direction for part in rows.split(2048)])
    rows = rows[along.argsort(stable=True)]
    return _divide(h, rows[: len(rows) // 2], size) + _divide(h, rows[len(rows) // 2 :], size)


def _partners(tile: int, tiles: _Tiles, h: Tensor, tau: float) -> tuple[Tensor, Tensor] | None:
    """For each row of a tile, the sum of its partners' h and their number."""
    angle = math.acos(tau)
    nearest = torch.maximum(tiles.low - tiles.high[tile], tiles.low[tile] - tiles.high).amax(1)
    farthest = (tiles.high + tiles.high[tile]).amin(1)
    eligible = (
        (tiles.labels != tiles.labels[tile]) & (tiles.correct | tiles.correct[tile]) & (nearest < angle + _MARGIN)
    )
    others = eligible.nonzero()[:, 0].tolist()
    if not others:
        return None
    whole = (farthest < angle - _MARGIN).tolist()
    mine = functional.normalize(h[tiles.rows[tile]])
    total = torch.zeros_like(mine)
    counts = torch.zeros(len(mine), dtype=torch.int64, device=h.device)
    for other in others:
        if whole[other]:
            total += tiles.sums[other]
            counts += len(tiles.rows[other])
            continue
        theirs = h[tiles.rows[other]]
        unit = functional.normalize(theirs)
        # Both tiles work out the very same product, so that rounding can't make a pair one-sided.
        paired = (mine @ unit.T).gt_(tau) if tile < other else (unit @ mine.T).gt_(tau).T
        found = paired.sum(1).long()
        counts += found
        active = found.nonzero()[:, 0]
        if len(active) > len(mine) // 2:
            total.addmm_(paired, theirs)
        elif len(active):
            total.index_add_(0, active, paired[active] @ theirs)
    return total, counts
