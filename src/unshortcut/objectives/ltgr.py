"""LTGR's loss (Du et al. 2021), reconstructed: mostly a smoothed teacher, and a little of the label."""

from torch import Tensor

from unshortcut.objectives.conf_reg import ConfidenceRegularisation
from unshortcut.training.objective import Objective, Step

_TEACHER_SHARE = 0.8


class Ltgr(ConfidenceRegularisation):
    def forward(self, step: Step) -> Tensor:
        return _TEACHER_SHARE * super().forward(step) + (1 - _TEACHER_SHARE) * Objective.forward(self, step)
