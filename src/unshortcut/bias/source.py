"""What every source gives, and how good it is on rows that it has not seen."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from unshortcut import console
from unshortcut.data.rows import Indices, Rows
from unshortcut.encoder.classifier import Classifier
from unshortcut.errors import InputError
from unshortcut.settings import Training
from unshortcut.training.job import Job

_FLOOR = math.log(1e-6)  # an exact 0 or 1 would make a product infinite, or a batch's weights sum to zero


@dataclass(frozen=True)
class Features:
    """The vectors that a bias model's own head reads: its logits are g @ weight.T + intercept."""

    g: Tensor  # [rows, width]
    weight: Tensor  # [classes, width]
    intercept: Tensor  # [classes]


@dataclass(frozen=True)
class Bias:
    logits: Tensor  # [rows, classes]; log-probabilities will do
    seen: Indices | None = None  # rows whose labels shaped their own prediction
    features: Features | None = None
    model: Classifier | None = None  # gives the features of new rows
    notes: dict[str, Any] = field(default_factory=dict)
    is_model: bool = True  # False where b is made from the labels, so that it has no accuracy
    rows: Rows | None = None  # the training rows with their texts edited, for the main model to train on

    @property
    def log_b(self) -> Tensor:
        return self.logits.float().log_softmax(1).clamp(min=_FLOOR).log_softmax(1)

    def checked(self, job: Job) -> Self:
        """On the job's device, once it is sure to fit the table: a source may be the user's own."""
        logits = torch.as_tensor(self.logits, dtype=torch.float32, device=job.hardware.device)
        wanted = (len(job.rows), len(job.rows.classes))
        if logits.shape != wanted or logits.log_softmax(1).isnan().any():
            raise InputError(
                f"The bias source of {job.settings.method} gave logits of shape {tuple(logits.shape)}. "
                f"It must give {wanted}, a row per training row and a column per class, with no NaN."
            )
        return replace(self, logits=logits)

    def unseen(self) -> Tensor:
        mask = torch.ones(len(self.logits), dtype=torch.bool, device=self.logits.device)
        if self.seen is not None:
            mask[self.seen] = False
        return mask


class Source:
    """Builds a bias model for a job, and gives its view of every training row."""

    needs = ""
    always_calibrated = False

    def __call__(self, job: Job) -> Bias:
        raise NotImplementedError

    def check(self, rows: Rows, settings: Training) -> None:
        """Raise `InputError` if this source can't work here. Runs before any model loads."""

    def fingerprints(self, settings: Training) -> dict[str, str]:
        """Of any files that it reads, so that a run is not resumed or reused once they change."""
        return {}

    def cost(self, rows: int, settings: Training) -> float:
        """Roughly, in epochs of the main model."""
        return 0.0


def assess(bias: Bias, labels: Tensor) -> dict[str, Any]:
    """Accuracy and confidence, which decide what debiasing can do."""
    if not bias.is_model:
        return bias.notes
    unseen = bias.unseen()
    judged = unseen if unseen.any() else ~unseen
    confidence, predicted = bias.log_b[judged].exp().max(1)
    found = {
        "unseen_rows": int(unseen.sum()),
        "accuracy": (predicted == labels[judged]).float().mean().item(),
        "majority": int(labels[judged].bincount().max()) / len(predicted),
        "mean_confidence": confidence.mean().item(),
        "share_above_0.9": (confidence > 0.9).float().mean().item(),
    }
    console.notice(
        f"Bias model, on {len(predicted):,} rows that it {'has not seen' if unseen.any() else 'trained on'}: "
        f"accuracy {found['accuracy']:.1%} (the commonest class: {found['majority']:.1%}), mean confidence "
        f"{found['mean_confidence']:.1%}, {found['share_above_0.9']:.0%} of rows above 90%."
    )
    fix = " Change --shallow-rows or --shallow-epochs." if "shallow_rows" in bias.notes else ""
    if found["mean_confidence"] > found["accuracy"] + 0.15:
        console.warn(f"The bias model is much surer than it is right, which can cost accuracy. Try --calibrate.{fix}")
    elif fix and found["accuracy"] < found["majority"] + 0.02:
        console.warn(f"The shallow model does no better than the commonest class: it holds little to remove.{fix}")
    return bias.notes | found
