"""Calibration, our addition: a temperature and an intercept per class, fitted on rows the bias model has not seen."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unshortcut.bias.source import Bias, Features
from unshortcut.data import splits
from unshortcut.data.rows import Indices
from unshortcut.errors import InputError
from unshortcut.scoring.calibration import fit_calibration
from unshortcut.training.job import Job


def rows_to_fit(job: Job) -> Indices:
    """Every row; or, when the bias is to be calibrated, all but a tenth that is kept for that."""
    size = len(job.rows)
    return (
        splits.sample(job.rows.labels, size - size // 10, job.settings.seed)
        if job.settings.calibrate
        else np.arange(size)
    )


@torch.no_grad()
def calibrate(bias: Bias, labels: Tensor, *, balanced: bool = False) -> Bias:
    unseen = bias.unseen()
    if not unseen.any():
        raise InputError("--calibrate needs rows that the bias model has not seen, and there are none. Leave it out.")
    scale, intercepts = fit_calibration(bias.logits[unseen].cpu().numpy(), labels[unseen].cpu().numpy())
    if balanced:  # the class weights take the prior away already, and it must not go twice
        intercepts = intercepts - np.log(labels.bincount().cpu().numpy() / len(labels))
    shift = torch.from_numpy(intercepts).to(bias.logits)
    features = bias.features
    if features:
        # g is scaled, not the head, since the main model starts from that head.
        features = Features(features.g.mul_(scale), features.weight, features.intercept * scale + shift)
    notes = {"calibration": {"scale": scale, "intercepts": intercepts.tolist()}}
    return replace(bias, logits=bias.logits * scale + shift, features=features, notes=bias.notes | notes)
