"""Adam for the word embeddings, at the cost of the words in the batch only.

Dense Adam keeps moving a row whose gradient is zero, as its momentum runs out. Those moves follow from
the row's last state and the schedule, so they can wait until the row is next read, and be made in one go.
Unlike "sparse" Adam this gives dense Adam's weights, up to how epsilon enters the waiting steps.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

BETAS = (0.9, 0.999)
EPSILON = 1e-8


class DeferredAdam(nn.Module):
    mean: Tensor
    square: Tensor
    updated: Tensor  # the step that each row is up to date with

    def __init__(self, weight: Tensor, rates: NDArray[np.float64]) -> None:
        super().__init__()
        self.weight = weight.detach()
        self.register_buffer("mean", torch.zeros_like(self.weight))
        self.register_buffer("square", torch.zeros_like(self.weight))
        self.register_buffer("updated", torch.zeros(len(weight), dtype=torch.int64))
        steps = np.arange(len(rates) + 1)
        correction = np.sqrt(1 - BETAS[1] ** steps)
        self._sizes = np.concatenate([[0], rates * correction[1:] / (1 - BETAS[0] ** steps[1:])])
        self._epsilons = EPSILON * np.maximum(correction, correction[1])
        # How far a row last seen at each step would still move, in units of mean / sqrt(square).
        self._fading = BETAS[0] / BETAS[1] ** 0.5
        self._ahead = np.zeros(len(steps))
        for step in reversed(steps[:-1]):
            self._ahead[step] = self._fading * (self._sizes[step + 1] + self._ahead[step + 1])

    def catch_up(self, rows: Tensor, step: int) -> None:
        """Make the moves that these distinct rows have missed, up to and including `step`."""
        rows = rows[self.updated[rows] < step]
        since = self.updated[rows].numpy()
        missed = step - since
        factors = (
            self._ahead[since] - self._fading**missed * self._ahead[step],
            self._epsilons[np.minimum(since + np.minimum(missed // 2 + 1, 8), step)],
            np.where(missed < 300, BETAS[0] ** missed, 0),  # denormal numbers are slow
            BETAS[1] ** np.minimum(missed, 20_000),
        )
        distance, epsilon, mean_left, square_left = torch.from_numpy(np.stack(factors)).float()[:, :, None]
        mean, square = self.mean.index_select(0, rows), self.square.index_select(0, rows)
        self._move(rows, mean * distance / square.sqrt().add_(epsilon), mean * mean_left, square * square_left, step)

    def step(self, rows: Tensor, gradient: Tensor, step: int) -> None:
        """Adam's update for distinct rows that are up to date with the step before."""
        mean = self.mean.index_select(0, rows).lerp_(gradient, 1 - BETAS[0])
        square = self.square.index_select(0, rows).mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        self._move(rows, mean * self._sizes[step] / square.sqrt().add_(self._epsilons[step]), mean, square, step)

    def _move(self, rows: Tensor, change: Tensor, mean: Tensor, square: Tensor, step: int) -> None:
        self.weight.index_copy_(0, rows, self.weight.index_select(0, rows).sub_(change))
        self.mean.index_copy_(0, rows, mean)
        self.square.index_copy_(0, rows, square)
        self.updated[rows] = step
