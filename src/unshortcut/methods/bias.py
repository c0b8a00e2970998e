"""The parts of a debiasing method: a source of bias predictions, and a loss that uses them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from unshortcut import log
from unshortcut.config import TrainConfig
from unshortcut.cues.linear import fit_calibration
from unshortcut.data import Examples, Indices, splits
from unshortcut.errors import InputError
from unshortcut.methods.options import MethodOptions
from unshortcut.models import Classifier
from unshortcut.models.loading import is_fine_tuned
from unshortcut.records import Notes
from unshortcut.training import Engine, Loss
from unshortcut.training.stage import floored_log_probabilities

_ANNEALED_TO = 0.8


@dataclass(frozen=True)
class Features:
    """The vectors that a bias model's own head reads: its logits are g @ weight.T + intercept."""

    g: Tensor  # [rows, width]
    weight: Tensor  # [classes, width]
    intercept: Tensor  # [classes]


@dataclass(frozen=True)
class Bias:
    """What a frozen bias model, which holds the shortcut, predicts for each example."""

    examples: Examples
    logits: Tensor  # [rows, classes]
    seen: Indices | None = None  # the rows that it was trained on
    features: Features | None = None
    model: Classifier | None = None  # gives the features of new rows
    notes: Notes = field(default_factory=dict)
    predicts_labels: bool = True  # False where the logits are made from the labels, so that they have no accuracy

    @classmethod
    def of_encoder(cls, examples: Examples, model: Classifier, g: Tensor, seen: Indices, notes: Notes) -> "Bias":
        weight, bias = model.head.weight.detach().clone(), model.head.bias
        intercept = torch.zeros_like(weight[:, 0]) if bias is None else bias.detach().clone()
        return cls(examples, g @ weight.T + intercept, seen, Features(g, weight, intercept), notes=notes)

    @torch.no_grad()
    def read_by(self, head: torch.nn.Linear) -> "Bias":
        """With the shortest features from which a trained head reads the same logits, so that it need not change."""
        if self.features is None:
            return self
        weight, intercept = head.weight.detach().clone(), self.features.intercept
        inverse = torch.linalg.pinv(weight.cpu()).to(weight.device)
        return replace(self, features=Features((self.logits - intercept) @ inverse.T, weight, intercept), model=None)

    @property
    def unseen(self) -> Indices:
        return np.setdiff1d(np.arange(len(self.examples)), [] if self.seen is None else self.seen)

    @torch.no_grad()
    def calibrated(self, *, balanced: bool = False) -> "Bias":
        """With a temperature and intercepts fitted on the unseen rows. The published methods have no such step."""
        unseen, labels = self.unseen, self.examples.labels
        if not len(unseen):
            raise InputError("`calibrate` needs rows that the bias model has not seen. There are none: leave it out.")
        scale, intercepts = fit_calibration(self.logits.cpu().numpy()[unseen], labels[unseen])
        if balanced:  # class weights already remove the prior, and it must not be removed twice
            intercepts = intercepts - np.log(np.bincount(labels) / len(labels))
        shift, features = torch.from_numpy(intercepts).to(self.logits), self.features
        if features:  # g is scaled and the head is not, since the main model starts from that head
            features = Features(features.g.mul_(scale), features.weight, features.intercept * scale + shift)
        notes = self.notes | {"calibration": {"scale": scale, "intercepts": intercepts.tolist()}}
        return replace(self, logits=self.logits * scale + shift, features=features, notes=notes)

    def scores(self) -> dict[str, float]:
        """Accuracy and confidence on the unseen rows, or on all rows if it has seen them all."""
        unseen = self.unseen
        rows = unseen if len(unseen) else np.arange(len(self.examples))
        labels = torch.from_numpy(self.examples.labels[rows])
        confidence, predicted = floored_log_probabilities(self.logits).cpu()[rows].exp().max(1)
        means = {"accuracy": predicted == labels, "mean_confidence": confidence, "share_above_0.9": confidence > 0.9}
        counts = {"unseen_rows": len(unseen), "majority": int(labels.bincount().max()) / len(rows)}
        return counts | {name: values.float().mean().item() for name, values in means.items()}


class BiasSource:
    """Builds a bias model."""

    needs: ClassVar = ""  # for the list of methods
    uses: ClassVar[tuple[str, ...]] = ()  # the options that it reads
    tuning_advice: ClassVar = ""  # what to change if the bias model is poor
    overconfidence_fixes: ClassVar[tuple[str, ...]] = ("calibrate",)  # options to switch on
    always_calibrated = False
    replaceable = True  # by the sources that `avoid` and `bias_probabilities` specify

    def fit(self, train: Examples, engine: Engine, options: MethodOptions) -> Bias:
        raise NotImplementedError

    def check(self, train: Examples, options: MethodOptions) -> None:
        """Raise `InputError` if it cannot work here."""

    def with_spare_rows(self, spare: Examples) -> "BiasSource":
        """This source, given labelled rows that the main model will not train on."""
        return self

    def fingerprints(self, options: MethodOptions) -> dict[str, str]:
        return {}

    def cost(self, rows: int, config: TrainConfig, options: MethodOptions) -> float:
        return 0.0


def rows_to_fit(train: Examples, engine: Engine, options: MethodOptions) -> Indices:
    """Every row; or, where the bias is to be calibrated, all but a tenth that is held out for that."""
    size = len(train) - len(train) // 10 if options.calibrate else len(train)
    return splits.sample(train.labels, size, engine.config.seed)


def load_untuned(train: Examples, engine: Engine, options: MethodOptions) -> Classifier:
    """The encoder for a bias model that must not know the task."""
    name = options.bias_model or engine.config.model
    if is_fine_tuned(name):
        log.warning(
            f"{name} is already fine-tuned, so a bias model made from it may know the task and not just its "
            "shortcuts. Give `bias_model` the pretrained encoder that it came from."
        )
    return engine.load(train.classes, name)


class BiasLoss(Loss):
    """The base of the losses that use a bias model's distribution b."""

    uses: ClassVar[tuple[str, ...]] = ("anneal",)
    log_b: Tensor  # [rows, classes]

    def __init__(self, bias: Bias, options: MethodOptions) -> None:
        super().__init__()
        self.examples, self.options = bias.examples, options
        self.register_buffer("log_b", floored_log_probabilities(bias.logits))

    def prepare(self, model: Classifier, engine: Engine) -> None:
        """Make whatever else the loss needs, such as a teacher or parameters as wide as the model."""

    def strength(self, progress: float) -> float:
        """The power of b. With annealing (Utama et al. 2020b) it falls over the run."""
        return 1 - (1 - _ANNEALED_TO) * progress if self.options.anneal else 1.0

    def counter_pairs(self) -> Sequence[Notes]:
        """Rows that the model sees as alike although their labels differ, for the report."""
        return ()

    @classmethod
    def with_retrospection(cls) -> "type[BiasLoss] | None":
        """The form of this loss that does retrospection, if it has one."""
        return None

    @classmethod
    def cost(cls, config: TrainConfig, options: MethodOptions) -> float:
        """Beyond the main model's epochs, and in the same unit."""
        return 0.0
