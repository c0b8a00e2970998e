"""Step 3 of CI-sNLU: retrospection. Confident rows that are alike but differ in label add each other's h to their g."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from unshortcut.methods.ci_snlu.counter_pairs import Candidate, find_candidates
from unshortcut.methods.ci_snlu.search import update_g
from unshortcut.methods.options import MethodOptions
from unshortcut.models import Hardware


class Retrospection(NamedTuple):
    counts: dict[str, float]  # for the run's record
    candidates: list[Candidate]  # for its report
    advice: str  # why there was no pair, if there was none


def retrospect(
    g: Tensor, h: Tensor, logits: Tensor, labels: Tensor, options: MethodOptions, hardware: Hardware | None = None
) -> Retrospection:
    """Update g in place, from one snapshot of every row's h and logits."""
    confidence, predicted = logits.softmax(1).max(1)
    if options.tau_p_share is None:
        tau_p, confident = options.tau_p, confidence > options.tau_p
    else:
        ranked = confidence.argsort(descending=True, stable=True)[: math.ceil(round(options.tau_p_share * len(h), 6))]
        tau_p, confident = confidence[ranked[-1]].item(), torch.zeros_like(labels, dtype=torch.bool)
        confident[ranked] = True
    partners = update_g(g, h, labels, predicted, confident, tau=options.tau, alpha=options.alpha, hardware=hardware)
    counts = {
        "tau_p": tau_p,
        "confident": int(confident.sum()),
        "confident_wrong": int((confident & (predicted != labels)).sum()),
        "pairs": int(partners.sum()) // 2,
        "rows_updated": int((partners > 0).sum()),
    }
    candidates = find_candidates(h, labels, predicted, confidence, partners > 0, options.tau)
    return Retrospection(counts, candidates, "" if counts["pairs"] else _advice(counts, confidence, options))


def _advice(counts: dict[str, float], confidence: Tensor, options: MethodOptions) -> str:
    if counts["confident_wrong"]:
        return f"no confident rows with different labels have a cosine above {options.tau:g}. Lower `tau`."
    fix = "Raise `tau_p_share`." if options.tau_p_share else "Lower `tau_p`, or rank the rows with `tau_p_share=0.5`."
    if counts["confident"]:
        return f"none of the {counts['confident']:,} confident rows is wrong. {fix}"
    return f"no row is more confident than {counts['tau_p']:g} (the most is {confidence.max():.3f}). {fix}"
