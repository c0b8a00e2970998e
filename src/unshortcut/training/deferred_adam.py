"""Adam for the word embeddings, at the cost of the words in the batch only."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

BETAS = (0.9, 0.999)
EPSILON = 1e-8


class DeferredAdam(nn.Module):
    """Dense Adam keeps moving a row whose gradient is zero, as its momentum runs out. Those moves follow from the row's
    last state and the schedule, so they can wait until the row is next read. Unlike "sparse" Adam, this gives dense
    Adam's weights, up to how epsilon enters the waiting steps.
    """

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
        square_correction = np.sqrt(1 - BETAS[1] ** steps)
        mean_correction = 1 - BETAS[0] ** steps
        self._step_sizes = np.r_[0, rates * square_correction[1:] / mean_correction[1:]]
        self._epsilons = EPSILON * np.maximum(square_correction, square_correction[1])
        self._decay = BETAS[0] / BETAS[1] ** 0.5  # of mean / sqrt(square), in a step without a gradient
        # How far a row that was last seen at each step would still move, in units of mean / sqrt(square).
        self._distance_left = np.zeros(len(steps))
        for step in reversed(steps[:-1]):
            self._distance_left[step] = self._decay * (self._step_sizes[step + 1] + self._distance_left[step + 1])

    def catch_up(self, rows: Tensor, step: int) -> None:
        """Make the moves that these distinct rows have missed, up to and including `step`."""
        rows = rows[self.updated[rows] < step]
        last_seen = self.updated[rows].numpy()
        missed = step - last_seen
        distance = self._distance_left[last_seen] - self._decay**missed * self._distance_left[step]
        typical_step = np.minimum(last_seen + np.minimum(missed // 2 + 1, 8), step)  # most of the move comes early
        mean_decay = np.where(missed < 300, BETAS[0] ** missed, 0)  # denormal numbers are slow
        square_decay = BETAS[1] ** np.minimum(missed, 20_000)

        mean = self.mean.index_select(0, rows)
        square = self.square.index_select(0, rows)
        change = mean * _column(distance) / square.sqrt().add_(_column(self._epsilons[typical_step]))
        self._move(rows, change, mean * _column(mean_decay), square * _column(square_decay), step)

    def step(self, rows: Tensor, gradient: Tensor, step: int) -> None:
        """Adam's update for distinct rows that are up to date with the step before."""
        mean = self.mean.index_select(0, rows).lerp_(gradient, 1 - BETAS[0])
        square = self.square.index_select(0, rows).mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        change = mean * self._step_sizes[step] / square.sqrt().add_(self._epsilons[step])
        self._move(rows, change, mean, square, step)

    def _move(self, rows: Tensor, change: Tensor, mean: Tensor, square: Tensor, step: int) -> None:
        self.weight.index_copy_(0, rows, self.weight.index_select(0, rows).sub_(change))
        self.mean.index_copy_(0, rows, mean)
        self.square.index_copy_(0, rows, square)
        self.updated[rows] = step


def _column(values: NDArray[np.float64]) -> Tensor:
    return torch.from_numpy(values).float()[:, None]
