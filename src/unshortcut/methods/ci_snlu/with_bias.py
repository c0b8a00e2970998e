"""Step 4 of CI-sNLU, the "+bias" variant: predict from h + g, for data that has the training set's shortcuts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unshortcut.data import Examples
from unshortcut.models import Classifier
from unshortcut.models.predictor import ModelPredictor
from unshortcut.records import Notes


@dataclass(frozen=True)
class WithBias(ModelPredictor):
    bias_model: Classifier
    notes: Notes  # the `bias` of the run's record

    @torch.no_grad()
    def logits(self, examples: Examples) -> Tensor:
        shallow = self.bias_model
        g = shallow.features(shallow.tokenize(examples), f"Scoring {examples.name}", shallow.hardware.scoring_precision)
        head = self.model.head if g.shape[1] == self.model.head.in_features else shallow.head
        bias = torch.nn.functional.linear(g, head.weight, shallow.head.bias)
        calibration = self.notes.get("calibration", {"scale": 1.0, "intercepts": 0.0})
        return super().logits(examples) + (bias * calibration["scale"] + bias.new_tensor(calibration["intercepts"]))  # type: ignore[no-any-return]
