"""The parts of a debiasing method: a source of bias predictions, and an objective that uses them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from unshortcut import log
from unshortcut.arrays import Floats, Indices
from unshortcut.cues.linear import fit_calibration
from unshortcut.data import Examples, splits
from unshortcut.errors import InputError
from unshortcut.methods.job import Job
from unshortcut.methods.settings import RunSettings
from unshortcut.models.classifier import Classifier
from unshortcut.models.loading import is_fine_tuned
from unshortcut.records import Notes
from unshortcut.tasks import task_of
from unshortcut.tasks.losses import floored_log_probabilities
from unshortcut.training import Loss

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

    logits: Tensor  # [rows, classes]; log-probabilities will do
    seen: Indices | None = None  # the rows that it was trained on
    features: Features | None = None
    model: Classifier | None = None  # gives the features of new rows
    notes: Notes = field(default_factory=dict)
    predicts_labels: bool = True  # False where the logits are made from the labels, so that they have no accuracy
    rows: Examples | None = None  # to train on in place of the job's. The logits are then for these

    @classmethod
    def of_encoder(cls, model: Classifier, g: Tensor, seen: Indices, notes: Notes) -> "Bias":
        weight = model.head.weight.detach().clone()
        bias = model.head.bias
        intercept = torch.zeros_like(weight[:, 0]) if bias is None else bias.detach().clone()
        return cls(g @ weight.T + intercept, seen, Features(g, weight, intercept), notes=notes)

    def checked(self, job: Job) -> tuple["Bias", Examples]:
        """The bias on the run's device, and the rows to train on, once they are known to fit each other."""
        logits = torch.as_tensor(self.logits, dtype=torch.float32, device=job.labels.device)
        rows = self.rows or job.rows
        if not set(rows.labels) <= set(range(len(job.rows.classes))) or {len(texts) for texts in rows.sides} != {
            len(rows)
        }:
            raise InputError("Bias.rows must have a text and one of the table's labels for each row. Use rows.take().")
        if len(rows.origin) != len(rows):  # texts and labels were added by hand
            rows = replace(rows, origin=np.full(len(rows), -1), lines=np.zeros(len(rows), np.int64), extra={})
        elif len(logits) == len(job.rows) != len(rows):  # each row gets the logits of the one that it came from
            origins, first_rows = np.unique(job.rows.origin, return_index=True)  # synthetic rows repeat their origins
            logits = logits[first_rows[np.searchsorted(origins, rows.origin)]]
        wanted = (len(rows), len(rows.classes))
        if logits.shape != wanted or logits.log_softmax(1).isnan().any():
            fix = f"It must give {wanted}, a row per training row and a column per class, with no NaN."
            raise InputError(
                f"The bias source of {job.settings.method} gave logits of shape {tuple(logits.shape)}. {fix}"
            )
        return replace(self, logits=logits), rows

    @torch.no_grad()
    def read_by(self, head: torch.nn.Linear) -> "Bias":
        """With the shortest features from which a trained head reads the same logits, so that it need not change."""
        if self.features is None:
            return self
        weight = head.weight.detach().clone()
        intercept = self.features.intercept
        inverse = torch.linalg.pinv(weight.cpu()).to(weight.device)
        return replace(self, features=Features((self.logits - intercept) @ inverse.T, weight, intercept), model=None)

    @property
    def unseen(self) -> Indices:
        return np.setdiff1d(np.arange(len(self.logits)), [] if self.seen is None else self.seen)

    @torch.no_grad()
    def calibrated(self, labels: Indices, *, balanced: bool = False, strength: float | None = None) -> "Bias":
        """With a temperature and intercepts fitted on the unseen rows. The published methods have no such step.

        A `strength` from 0 to 1 goes from no bias, by way of the calibrated logits, to the logits as they were.
        """
        unseen = self.unseen
        if not len(unseen):
            raise InputError("`calibrate` needs rows that the bias model has not seen. There are none: leave it out.")
        scale, intercepts = fit_calibration(self.logits.cpu().numpy()[unseen], labels[unseen])
        if balanced:  # class weights already remove the prior, and it must not be removed twice
            intercepts = intercepts - np.log(np.bincount(labels) / len(labels))
        if strength is not None:
            scale = _scale_at(strength, scale)
            intercepts = strength * (1 - strength) * intercepts
        return self.rescaled(scale, intercepts)

    def for_each_label(self, train: Examples, strength: float = 1.0) -> "Bias":
        """For a multi-label table. A label's prior is left to the main model, which predicts without the bias."""
        task = task_of(train)
        rows = self.unseen if len(self.unseen) else np.arange(len(train))
        no_or_yes = task.by_table(self.logits.cpu()[rows]).permute(2, 0, 1).reshape(-1, 2)
        gold = np.concatenate([question.labels[rows] for question in task.single_label_tables(train)])
        scores = Bias(no_or_yes).scores(gold) | {"unseen_rows": len(self.unseen)}
        log.info(f"Bias model: {scores['accuracy']:.1%} of its yes/no answers are right. Strength: {strength:.0%}.")
        scale = _scale_at(strength, fit_calibration(no_or_yes.numpy(), gold)[0])
        bias = replace(self, notes=self.notes | {"strength": strength, **scores})
        return bias.rescaled(scale, -scale * task.initial_bias(train))

    @torch.no_grad()
    def rescaled(self, scale: float, intercepts: Floats) -> "Bias":
        shift = torch.from_numpy(intercepts).to(self.logits)
        features = self.features
        if features:  # g is scaled and the head is not, since the main model starts from that head
            features = Features(features.g.mul_(scale), features.weight, features.intercept * scale + shift)
        notes = self.notes | {"calibration": {"scale": scale, "intercepts": intercepts.tolist()}}
        return replace(self, logits=self.logits * scale + shift, features=features, notes=notes)

    def scores(self, gold: Indices) -> dict[str, float]:
        """Accuracy and confidence on the unseen rows, or on all rows if it has seen them all."""
        unseen = self.unseen
        rows = unseen if len(unseen) else np.arange(len(gold))
        labels = torch.from_numpy(gold[rows])
        confidence, predicted = floored_log_probabilities(self.logits).cpu()[rows].exp().max(1)
        means = {"accuracy": predicted == labels, "mean_confidence": confidence, "share_above_0.9": confidence > 0.9}
        counts = {"unseen_rows": len(unseen), "majority": int(labels.bincount().max()) / len(rows)}
        return counts | {name: values.float().mean().item() for name, values in means.items()}


def _scale_at(strength: float, calibrated: float) -> float:
    return strength * (1 - strength) * calibrated + strength**2


class Source:
    """Builds a bias model. Subclass this, and return a `Bias` from `__call__`."""

    needs: ClassVar = ""  # for the list of methods
    uses: ClassVar[tuple[str, ...]] = ()  # the options that it reads
    tuning_advice: ClassVar = ""  # what to change if the bias model is poor
    overconfidence_fixes: ClassVar[tuple[str, ...]] = ("calibrate",)  # options to switch on
    always_calibrated = False
    needs_classes = True  # False where it also works with several labels in a row
    suits_any_table = True  # False where it needs a file of the user's
    replaceable = True  # by the sources that `avoid` and `bias_probabilities` specify

    def __call__(self, job: Job) -> Bias:
        raise NotImplementedError

    def check(self, train: Examples, settings: RunSettings) -> None:
        """Raise `InputError` if it cannot work here."""

    def with_spare_rows(self, spare: Examples) -> "Source":
        """This source, given labelled rows that the main model will not train on."""
        return self

    def version(self, settings: RunSettings) -> int:
        return 1

    def fingerprints(self, settings: RunSettings) -> dict[str, str]:
        return {}

    def cost(self, rows: int, settings: RunSettings) -> float:
        return 0.0


def rows_to_fit(job: Job) -> Indices:
    """Every row; or, where the bias is to be calibrated, all but a tenth that is held out for that."""
    size = len(job.rows) - len(job.rows) // 10 if job.settings.calibrate else len(job.rows)
    return splits.sample(job.rows.labels, size, job.settings.seed)


def load_untuned(job: Job) -> Classifier:
    """The encoder for a bias model that must not know the task."""
    name = job.settings.bias_model or job.settings.model
    if is_fine_tuned(name):
        log.warning(
            f"{name} is already fine-tuned, so a bias model made from it may know the task and not just its "
            "shortcuts. Give `bias_model` the pretrained encoder that it came from."
        )
    return job.load(name)


class Objective(Loss):
    """Subclass this for a loss that needs no bias model, and return each row's loss from `forward(step)`."""

    uses: ClassVar[tuple[str, ...]] = ()  # the options that it reads
    needs_classes = True  # False where it also works with several labels in a row
    revision: ClassVar = 0  # added to the version of each method that has this objective

    @classmethod
    def reads_first_token(cls, settings: RunSettings) -> bool:
        """Whether h is to be the top layer's first token, and not the output of the model's pooler."""
        return False

    def counter_pairs(self) -> Sequence[Notes]:
        """Rows that the model sees as alike although their labels differ, for the report."""
        return ()

    @classmethod
    def with_retrospection(cls) -> "type[Objective] | None":
        """The form of this objective that does retrospection, if it has one."""
        return None

    @classmethod
    def cost(cls, settings: RunSettings) -> float:
        """Beyond the main model's epochs, and in the same unit."""
        return 0.0


class Debiased(Objective):
    """Subclass this for a loss that uses `self.log_b`, the bias model's log-probabilities: [rows, classes]."""

    uses: ClassVar[tuple[str, ...]] = ("anneal",)
    log_b: Tensor

    def __init__(self, job: Job, bias: Bias) -> None:
        super().__init__()
        self.examples = job.rows
        self.settings = job.settings
        self.register_buffer("log_b", task_of(job.rows).bounded(bias.logits))

    def strength(self, progress: float) -> float:
        """The power of b. With annealing (Utama et al. 2020b) it falls over the run."""
        return 1 - (1 - _ANNEALED_TO) * progress if self.settings.anneal else 1.0
