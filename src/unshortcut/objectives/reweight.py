"""Example reweighting (Clark et al. 2019; Schuster et al. 2019)."""

from torch import Tensor

from unshortcut.bias.source import Bias
from unshortcut.objectives.debiased import Debiased
from unshortcut.training.job import Job


class Reweight(Debiased):
    """A row weighs 1 - b_y: little, if the bias model gets it right."""

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        self.labels = job.labels

    def weights(self, rows: Tensor, progress: float) -> Tensor:
        return (-self.log_b[rows, self.labels[rows]].expm1()) ** self.strength(progress)
