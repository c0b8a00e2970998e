"""CI-sNLU and its ablations.

Meaning causes the label, and a shortcut only correlates with it. So two rows that the model represents alike,
but that have different labels, expose a shortcut. With h for the model's features and W, c for its head:

1. `shallow.py`: train a shallow model, and give each row its features g under that model.
2. `add.py`: minimise the cross-entropy of softmax(W(h + g) + c). No gradient reaches g.
3. `retrospection.py`: before each epoch but the first, find the counter pairs, and add alpha times
   the mean h of a row's partners to its g. `counter_pairs.py` picks some for the report.
4. Predict from h alone, which is a stock checkpoint. `WithBias` predicts from h + g instead.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unshortcut.data import Examples
from unshortcut.methods.base import Method
from unshortcut.methods.ci_snlu.add import Add, ProductOfFeatures
from unshortcut.methods.ci_snlu.shallow import Shallow
from unshortcut.models.classifier import Classifier
from unshortcut.models.predictor import ModelPredictor
from unshortcut.records import Notes


@dataclass(frozen=True)
class WithBias(ModelPredictor):
    """The "+bias" variant, for data that has the training set's shortcuts."""

    bias_model: Classifier
    notes: Notes  # the `bias` of the run's record

    def for_answers(self) -> ModelPredictor:
        return self

    def input_keys(self, examples: Examples) -> Sequence[Hashable]:
        return examples.rows()  # the bias model may have another tokenizer

    @torch.no_grad()
    def logits(self, examples: Examples) -> Tensor:
        shallow = self.bias_model
        tokens = shallow.tokenize(examples, whole=True)
        g = shallow.features(tokens, f"Scoring {examples.name}", shallow.hardware.scoring_precision)
        head = self.model.head if g.shape[1] == self.model.head.in_features else shallow.head
        bias = torch.nn.functional.linear(g, head.weight, shallow.head.bias)
        calibration = self.notes.get("calibration", {"scale": 1.0, "intercepts": 0.0})
        return super().logits(examples) + (bias * calibration["scale"] + bias.new_tensor(calibration["intercepts"]))  # type: ignore[no-any-return]


CI_SNLU = Method(Shallow(), Add, retrospection=True, about="shallow features, ADD, retrospection")
WITHOUT_RETROSPECTION = Method(Shallow(), Add, about="ablation: ADD alone")
WITH_POE = Method(Shallow(), ProductOfFeatures, retrospection=True, about="ablation: PoE for ADD")
WITH_POE_WITHOUT_RETROSPECTION = Method(Shallow(), ProductOfFeatures, about="ablation: both")
