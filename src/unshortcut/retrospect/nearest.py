"""A few counter pairs for people to read: the nearest partners of the surest wrong rows."""

import torch
from torch import Tensor
from torch.nn import functional

ROWS = 1000
PARTNERS = 8


@torch.no_grad()
def nearest_partners(h: Tensor, labels: Tensor, wrong: Tensor, right: Tensor, tau: float) -> tuple[Tensor, Tensor]:
    """For the rows `wrong`, the nearest of the rows `right` that have another label, and their cosines.
    Both are [wrong, PARTNERS]; a cosine of 0 marks a place with no partner."""
    queries = functional.normalize(h[wrong])
    cosines = h.new_zeros(len(wrong), PARTNERS)
    partners = torch.zeros_like(cosines, dtype=torch.int64)
    for rows in right.split(4096):
        found = queries @ functional.normalize(h[rows]).T
        found *= (found > tau) & (labels[wrong, None] != labels[rows])
        cosines, best = torch.cat([cosines, found], 1).topk(PARTNERS)
        partners = torch.where(
            best < PARTNERS, partners.gather(1, best.clamp(max=PARTNERS - 1)), rows[(best - PARTNERS).clamp(min=0)]
        )
    return partners, cosines
