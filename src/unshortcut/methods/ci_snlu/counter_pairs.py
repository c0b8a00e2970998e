"""Pick counter pairs for people to read. Most rows with a high cosine have nothing visible in common."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from unshortcut.cues.matcher import words
from unshortcut.data import Examples
from unshortcut.records import Notes

_ROWS = 1000
_PARTNERS = 8
_VOCABULARY_ROWS = 5000  # from which to estimate how rare each word is


class Candidate(TypedDict):
    """A row that is predicted wrongly, and its nearest partners."""

    row: int
    predicted: int | list[int]
    confidence: float
    partners: list[tuple[int, float]]  # each one's row and cosine


def find_candidates(
    h: Tensor, labels: Tensor, predicted: Tensor, confidence: Tensor, is_paired: Tensor, tau: float
) -> list[Candidate]:
    """The most confident wrong rows that have partners."""
    right = (is_paired & (predicted == labels)).nonzero()[:, 0]
    wrong = (is_paired & (predicted != labels)).nonzero()[:, 0]
    wrong = wrong[confidence[wrong].argsort(descending=True, stable=True)[:_ROWS]]
    partners, cosines = nearest_partners(h, labels, wrong, right, tau)
    columns = [values.tolist() for values in (wrong, predicted[wrong], confidence[wrong], partners, cosines)]
    candidates = []
    for row, answer, row_confidence, row_partners, row_cosines in zip(*columns, strict=True):
        near = [(partner, cosine) for partner, cosine in zip(row_partners, row_cosines, strict=True) if cosine]
        if row_cosines[0]:
            candidates.append(Candidate(row=row, predicted=answer, confidence=row_confidence, partners=near))
    return candidates


@torch.no_grad()
def nearest_partners(h: Tensor, labels: Tensor, wrong: Tensor, right: Tensor, tau: float) -> tuple[Tensor, Tensor]:
    """For the rows `wrong`, the nearest of the rows `right` that have another label, and their cosines.
    Both are [wrong, _PARTNERS]; a cosine of 0 marks a place with no partner."""
    queries = functional.normalize(h[wrong])
    cosines = h.new_zeros(len(wrong), _PARTNERS)
    partners = torch.zeros_like(cosines, dtype=torch.int64)
    for rows in right.split(4096):
        found = queries @ functional.normalize(h[rows]).T
        found *= (found > tau) & (labels[wrong, None] != labels[rows])
        cosines, best = torch.cat([cosines, found], 1).topk(_PARTNERS)
        earlier = partners.gather(1, best.clamp(max=_PARTNERS - 1))
        partners = torch.where(best < _PARTNERS, earlier, rows[(best - _PARTNERS).clamp(min=0)])
    return partners, cosines


def rank_pairs(examples: Examples, candidates: Sequence[Candidate]) -> list[Notes]:
    """One pair for each wrong row: the partner with the most rare words in common. The most alike come first."""

    def vocabulary(row: int) -> set[str]:
        return {word for texts in examples.sides for word in words(texts[row][:2000])}

    if candidates:
        sample = range(0, len(examples), max(1, len(examples) // _VOCABULARY_ROWS))
    else:
        sample = range(0)
    seen = Counter(word for row in sample for word in vocabulary(row))

    def weight(some: set[str]) -> float:
        return sum(math.log((len(sample) + 2) / (seen[word] + 1)) for word in sorted(some))

    pairs = []
    for candidate in candidates:
        row = candidate["row"]
        row_words = vocabulary(candidate["row"])
        cosines = dict(candidate["partners"])
        others = {other: vocabulary(other) for other in cosines}
        shared = {
            other: weight(row_words & theirs) / max(weight(row_words | theirs), 1e-9)
            for other, theirs in others.items()
        }
        partner = max(shared, key=lambda other: shared[other] * cosines[other])
        cosine = cosines[partner]
        confidence = candidate["confidence"]
        score = shared[partner] * cosine * confidence
        pair = {"score": score, "cosine": cosine, "shared_words": shared[partner]} | _describe(examples, row, "wrong_")
        predicted = "|".join(examples.classes[label] for label in np.ravel(candidate["predicted"]))
        pair |= {"wrong_predicted": predicted, "wrong_confidence": confidence}
        pairs.append(pair | _describe(examples, partner, "partner_"))
    return sorted(pairs, key=lambda pair: -pair["score"])


def _describe(examples: Examples, row: int, prefix: str) -> Notes:
    texts = {prefix + role: side[row] for role, side in zip(("text", "pair"), examples.sides, strict=False)}
    label = "|".join(np.ravel(examples.label_of(row)))
    return {f"{prefix}line": int(examples.lines[row]), **texts, f"{prefix}label": label}
