"""InterpoLL (ACL 2025): pull each majority row's h towards a minority row's with the same label.

Built from secondary sources, not from the authors' code.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unshortcut.bias.source import Bias
from unshortcut.objectives.debiased import Debiased
from unshortcut.settings import Training
from unshortcut.training.job import Job
from unshortcut.training.objective import Objective, Step

_MOST_PULL = 0.5


class InterpoLL(Debiased):
    """The minority is the rows that the bias model gets wrong."""

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        self.labels = job.rows.labels
        self.is_minority = self.log_b.argmax(1).cpu().numpy() != self.labels
        minority = np.flatnonzero(self.is_minority)
        self.pool = minority[np.argsort(self.labels[minority], kind="stable")]
        self.sizes = np.bincount(self.labels[minority], minlength=len(job.rows.classes))
        self.starts = self.sizes.cumsum() - self.sizes

    def forward(self, step: Step) -> Tensor:
        rows = step.rows.cpu().numpy()
        pulled = np.flatnonzero(~self.is_minority[rows] & (self.sizes[self.labels[rows]] > 0))
        if not len(pulled):
            return Objective.forward(self, step)
        labels, (places, pulls) = self.labels[rows[pulled]], torch.rand(2, len(pulled))
        partners = self.pool[self.starts[labels] + (places.double().numpy() * self.sizes[labels]).astype(np.int64)]
        at = torch.from_numpy(pulled).to(step.h.device)
        mixed = step.h[at].lerp(step.encode(partners), _MOST_PULL * pulls.to(step.h)[:, None])
        return Objective.forward(self, replace(step, h=step.h.index_copy(0, at, mixed)))

    @classmethod
    def cost(cls, settings: Training) -> float:
        return 0.7 * settings.epochs
