"""One retrospection: who is confident, who pairs up, and what to change if nobody does."""

import math
from typing import Any

import torch
from torch import Tensor

from unshortcut import console
from unshortcut.encoder.hardware import Hardware
from unshortcut.retrospect import nearest, search
from unshortcut.settings import Debiasing


def retrospect(
    g: Tensor, h: Tensor, logits: Tensor, labels: Tensor, settings: Debiasing, hardware: Hardware | None = None
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Update g in place. Returns the counts that a run stores, and some pairs for its report."""
    confidence, predicted = logits.softmax(1).max(1)
    if settings.tau_p_share is None:
        tau_p, confident = settings.tau_p, confidence > settings.tau_p
    else:
        ranked = confidence.argsort(descending=True, stable=True)[: math.ceil(round(settings.tau_p_share * len(h), 6))]
        tau_p, confident = confidence[ranked[-1]].item(), torch.zeros_like(labels, dtype=torch.bool)
        confident[ranked] = True
    partners = search.update(
        g, h, labels, predicted, confident, tau=settings.tau, alpha=settings.alpha, hardware=hardware
    )
    counts = {
        "tau_p": tau_p,
        "confident": int(confident.sum()),
        "confident_wrong": int((confident & (predicted != labels)).sum()),
        "pairs": int(partners.sum()) // 2,
        "rows_updated": int((partners > 0).sum()),
    }
    console.notice(
        "Retrospection: {confident:,} rows confident (above {tau_p:.3f}), {confident_wrong:,} of them wrong; "
        "{pairs:,} counter pairs; {rows_updated:,} rows updated.".format(**counts)
    )
    if not counts["pairs"]:
        console.warn(
            f"Retrospection found no counter pair and changed nothing: {_advice(counts, confidence, settings)}"
        )
    is_paired, is_right = partners > 0, predicted == labels
    wrong = (is_paired & ~is_right).nonzero()[:, 0]
    wrong = wrong[confidence[wrong].argsort(descending=True, stable=True)[: nearest.ROWS]]
    if not len(wrong):
        return counts, []
    others, cosines = nearest.nearest_partners(h, labels, wrong, (is_paired & is_right).nonzero()[:, 0], settings.tau)
    columns = (values.tolist() for values in (wrong, predicted[wrong], confidence[wrong], others, cosines))
    return counts, [
        {
            "row": row,
            "predicted": said,
            "confidence": sure,
            "partners": [pair for pair in zip(rows, near, strict=True) if pair[1]],
        }
        for row, said, sure, rows, near in zip(*columns, strict=True)
        if near[0]
    ]


def _advice(counts: dict[str, Any], confidence: Tensor, settings: Debiasing) -> str:
    if counts["confident_wrong"]:
        return f"no confident rows with different labels have a cosine above {settings.tau:g}. Lower --tau."
    fix = "Raise --tau-p-share." if settings.tau_p_share else "Lower --tau-p, or rank the rows with --tau-p-share 0.5."
    if counts["confident"]:
        return f"none of the {counts['confident']:,} confident rows is wrong. {fix}"
    return f"no row is more confident than {counts['tau_p']:g} (the most is {confidence.max():.3f}). {fix}"
