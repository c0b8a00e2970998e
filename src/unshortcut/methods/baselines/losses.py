"""The objectives that combine with any bias source."""

from torch import Tensor, nn
from torch.nn import functional

from unshortcut.methods.bias import Bias, Debiased, Objective
from unshortcut.methods.ci_snlu.add import ProductOfFeatures
from unshortcut.methods.job import Job
from unshortcut.settings import RunSettings
from unshortcut.training import PASS_COST, Loss, Step


class Reweight(Debiased):
    """Example reweighting (Clark et al. 2019; Schuster et al. 2019): a row weighs 1 - b_y."""

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        self.labels = job.labels

    def weights(self, rows: Tensor, progress: float) -> Tensor:
        return (-self.log_b[rows, self.labels[rows]].expm1()) ** self.strength(progress)


class ProductOfExperts(Debiased):
    """Cross-entropy of softmax(log p + log b) (Clark et al. 2019)."""

    needs_classes = False
    plain_weight = 0.0  # some methods add a share of plain cross-entropy

    def forward(self, step: Step) -> Tensor:
        logits = step.logits + self.strength(step.progress) * self.log_b[step.rows]
        losses = step.cross_entropy(logits)
        return losses + self.plain_weight * Loss.forward(self, step) if self.plain_weight else losses

    @classmethod
    def with_retrospection(cls) -> type[Objective] | None:
        return ProductOfFeatures if cls is ProductOfExperts else None


class ConfidenceRegularisation(Debiased):
    """Learn a plain teacher's probabilities, flattened where the bias model is right (Utama et al. 2020a)."""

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
    def cost(cls, settings: RunSettings) -> float:
        return settings.epochs + PASS_COST


class LearnedMixin(Debiased):
    """A product of experts in which the model decides, row by row, how far to trust b (Clark et al. 2019)."""

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__(job, bias)
        self.gate = nn.Linear(job.width, 1)

    def forward(self, step: Step) -> Tensor:
        trust = functional.softplus(self.gate(step.h)) * self.strength(step.progress)
        mixed = (trust * self.log_b[step.rows]).log_softmax(1)
        entropy = -(mixed.exp() * mixed).sum(1)  # without this penalty, the model learns to ignore b
        return functional.cross_entropy(step.logits + mixed, step.labels, reduction="none") + 0.03 * entropy
