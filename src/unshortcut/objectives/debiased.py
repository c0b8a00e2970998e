"""The base of the objectives that use a bias source."""

from torch import Tensor

from unshortcut.bias.source import Bias
from unshortcut.settings import Training
from unshortcut.training.job import Job
from unshortcut.training.objective import Objective

_ANNEALED_TO = 0.8


class Debiased(Objective):
    log_b: Tensor  # [rows, classes]

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__()
        self.settings = job.settings
        self.register_buffer("log_b", bias.log_b)

    @classmethod
    def cost(cls, settings: Training) -> float:
        """Beyond the main model's epochs, and in the same unit."""
        return 0.0

    def strength(self, progress: float) -> float:
        """The power of b. With annealing (Utama et al. 2020b) it falls over the run."""
        return 1 - (1 - _ANNEALED_TO) * progress if self.settings.anneal else 1.0
