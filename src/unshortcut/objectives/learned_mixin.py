"""Learned mixin with an entropy penalty (Clark et al. 2019)."""

from torch import Tensor, nn
from torch.nn import functional

from unshortcut.bias.source import Bias
from unshortcut.objectives.debiased import Debiased
from unshortcut.training.job import Job
from unshortcut.training.objective import Step

_PENALTY = 0.03


class LearnedMixin(Debiased):
    """A product of experts in which the model decides, row by row, how far to trust b."""

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        self.gate = nn.Linear(job.width, 1)

    def forward(self, step: Step) -> Tensor:
        trust = functional.softplus(self.gate(step.h)) * self.strength(step.progress)
        mixed = (trust * self.log_b[step.rows]).log_softmax(1)
        entropy = -(mixed.exp() * mixed).sum(1)  # without it, the model learns to ignore b
        return functional.cross_entropy(step.logits + mixed, step.labels, reduction="none") + _PENALTY * entropy
