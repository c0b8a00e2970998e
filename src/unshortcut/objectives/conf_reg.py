"""Confidence regularisation (Utama et al. 2020a)."""

from torch import Tensor
from torch.nn import functional

from unshortcut.bias.source import Bias
from unshortcut.objectives.debiased import Debiased
from unshortcut.settings import Training
from unshortcut.training.estimate import PASS_COST
from unshortcut.training.job import Job
from unshortcut.training.objective import Step


class ConfidenceRegularisation(Debiased):
    """Learn a plain teacher's probabilities, flattened on the rows that the bias model gets right."""

    teacher: Tensor  # [rows, classes], logits

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        teacher = job.load()
        job.train("plain", teacher, job.tokens)
        self.register_buffer("teacher", job.logits("plain", teacher, job.tokens))

    def forward(self, step: Step) -> Tensor:
        b = (self.strength(step.progress) * self.log_b[step.rows]).softmax(1)
        target = ((1 - b.gather(1, step.labels[:, None])) * self.teacher[step.rows]).softmax(1)
        return functional.cross_entropy(step.logits, target, reduction="none")

    @classmethod
    def cost(cls, settings: Training) -> float:
        return settings.epochs + PASS_COST
