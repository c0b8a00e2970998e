"""The objectives that combine with any bias source."""

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from unshortcut.methods.bias import Bias, Debiased, Objective
from unshortcut.methods.ci_snlu.add import ProductOfFeatures
from unshortcut.methods.job import Job
from unshortcut.methods.settings import RunSettings
from unshortcut.tasks import task_of
from unshortcut.training import PASS_COST, Loss, Step

_LEAST_WEIGHT = 1e-7  # so that no sum of weights is zero


class ByTable(Debiased):
    """A loss that needs b_y. Where a row can have several labels, each is a yes/no question with a b_y of its own."""

    needs_classes = False

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        self.task = task_of(job.rows)
        gold = np.column_stack([question.labels for question in self.task.single_label_tables(job.rows)])
        self.gold = job.labels.new_tensor(gold)  # [rows, questions]

    def of_gold(self, logits: Tensor, rows: Tensor) -> Tensor:
        """The log-probability of each right answer: [rows, questions]."""
        return self.task.by_table(logits).log_softmax(1).gather(1, self.gold[rows, None])[:, 0]


class Reweight(ByTable):
    """Example reweighting (Clark et al. 2019; Schuster et al. 2019): an answer weighs 1 - b_y."""

    def weights(self, rows: Tensor, progress: float) -> Tensor:
        return self._of_answers(rows, progress).mean(1)

    def forward(self, step: Step) -> Tensor:
        if self.task.exclusive:  # a label may be partial
            return super().forward(step)
        weights = self._of_answers(step.rows, step.progress)
        return -(weights * self.of_gold(step.logits, step.rows)).sum(1) / weights.sum(1)

    def _of_answers(self, rows: Tensor, progress: float) -> Tensor:
        return (-self.of_gold(self.log_b[rows], rows).expm1()).clamp(min=_LEAST_WEIGHT) ** self.strength(progress)


class ProductOfExperts(Debiased):
    """Cross-entropy of softmax(log p + log b) (Clark et al. 2019)."""

    needs_classes = False
    plain_weight = 0.0  # some methods add a share of plain cross-entropy

    def forward(self, step: Step) -> Tensor:
        logits = step.logits + self.strength(step.progress) * self.log_b[step.rows]
        losses = step.cross_entropy(logits)
        if self.plain_weight:
            return losses + self.plain_weight * Loss.forward(self, step)
        return losses

    @classmethod
    def with_retrospection(cls) -> type[Objective] | None:
        return ProductOfFeatures if cls is ProductOfExperts else None


class ConfidenceRegularisation(ByTable):
    """Learn a plain teacher's probabilities, flattened where the bias model is right (Utama et al. 2020a)."""

    teacher: Tensor  # [rows, classes], logits

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        teacher = job.load()
        job.train("plain", teacher, job.tokens)
        self.register_buffer("teacher", job.logits("plain", teacher, job.tokens))

    def forward(self, step: Step) -> Tensor:
        b_y = self.of_gold(self.strength(step.progress) * self.log_b[step.rows], step.rows).exp()
        target = ((1 - b_y[:, None]) * self.task.by_table(self.teacher[step.rows])).softmax(1)
        return functional.cross_entropy(self.task.by_table(step.logits), target, reduction="none").mean(1)

    @classmethod
    def cost(cls, settings: RunSettings) -> float:
        return settings.epochs + PASS_COST


class LearnedMixin(ByTable):
    """A product of experts in which the model decides, row by row, how far to trust b (Clark et al. 2019)."""

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        self.gate = nn.Linear(job.width, 1)

    def forward(self, step: Step) -> Tensor:
        trust = functional.softplus(self.gate(step.h)) * self.strength(step.progress)
        mixed = self.task.by_table(trust * self.log_b[step.rows]).log_softmax(1)
        entropy = -(mixed.exp() * mixed).sum(1)  # without this penalty, the model learns to ignore b
        logits = self.task.by_table(step.logits) + mixed
        return (functional.cross_entropy(logits, self.gold[step.rows], reduction="none") + 0.03 * entropy).mean(1)
