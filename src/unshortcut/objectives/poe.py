"""Product of experts (Clark et al. 2019), and its forms that add plain cross-entropy or take retrospection."""

from torch import Tensor
from torch.nn import functional

from unshortcut.objectives.add import Add
from unshortcut.objectives.debiased import Debiased
from unshortcut.training.objective import Objective, Step


class ProductOfExperts(Debiased):
    """Cross-entropy of softmax(log p + log b)."""

    def forward(self, step: Step) -> Tensor:
        logits = step.logits + self.strength(step.progress) * self.log_b[step.rows]
        return functional.cross_entropy(logits, step.labels, reduction="none")


class ProductAndPlain(ProductOfExperts):
    """The weak learner's loss (Sanh et al. 2021)."""

    plain_weight = 1.0

    def forward(self, step: Step) -> Tensor:
        return super().forward(step) + self.plain_weight * Objective.forward(self, step)


class ProductAndSomePlain(ProductAndPlain):
    """The main loss of Bias Experts (Jeon et al. 2023)."""

    plain_weight = 0.3


class ProductOfFeatures(Add):
    """CI-sNLU with PoE for ADD: b is the bias model's frozen head on g, which retrospection updates."""

    def bias_logits(self, step: Step) -> Tensor:
        if self.bias_weight is None:  # no head of its own, so the main one reads what was added
            return super().bias_logits(step)
        return self.g[step.rows] @ self.bias_weight.T + self.offset[step.rows]
