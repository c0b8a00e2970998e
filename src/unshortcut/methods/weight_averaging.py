"""Keep what the encoder knew: move its weights back towards the pretrained ones (WiSE-FT, Wortsman et al. 2022)."""

import warnings
from dataclasses import replace

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from unshortcut.data import splits
from unshortcut.discovery import thresholds
from unshortcut.edits.treatment import Finding
from unshortcut.evaluation.metrics import accuracy, auroc, balanced_accuracy, measure
from unshortcut.methods.base import MethodResult
from unshortcut.methods.job import Job
from unshortcut.models import Classifier
from unshortcut.models.predictor import ModelPredictor
from unshortcut.tasks import task_of

_SHARES = (0.5, 0.75)  # of the way from the pretrained weights to the fine-tuned ones
_MOST_COST = {auroc: 0.005, accuracy: 0.01, balanced_accuracy: 0.02}  # on dev
_FEWEST_DEV_ROWS = 150  # with fewer, that cost can't be seen
_HEAD_ROWS = 2000


def can_average(job: Job) -> bool:
    rows, layers = job.rows, getattr(job.model.model.config, "num_hidden_layers", 0)
    is_single = rows.pairs is None and task_of(rows).exclusive and rows.targets is None
    has_rows = len(job.dev.examples) >= _FEWEST_DEV_ROWS and min(rows.class_counts().values()) > 0
    return is_single and has_rows and layers >= thresholds.FEWEST_LAYERS and not job.settings.lora


@torch.no_grad()
def average_weights(job: Job, result: MethodResult) -> MethodResult:
    """Leave `job.model` at the smallest share that costs nothing on dev, or else as it is."""
    model, spare = job.model, job.load()
    pretrained = [weight.clone() for weight in spare.model.base_model.parameters()]
    spare.load_state_dict(model.state_dict())
    before = job.dev.predict(ModelPredictor(model))
    tried = {"1": {metric.__name__: measure(metric, before) for metric in _MOST_COST}}
    for share in _SHARES:
        for weight, old, new in zip(_body(model), pretrained, _body(spare), strict=True):
            weight.copy_(old.lerp(new, share))
        _refit_head(job)
        after = job.dev.predict(ModelPredictor(model))
        scores = tried[f"{share:g}"] = {metric.__name__: measure(metric, after) for metric in _MOST_COST}
        if all(measure(metric, before) - scores[metric.__name__] <= most for metric, most in _MOST_COST.items()):
            found, plain = Finding("averaged", explained=1 - share), spare if job.settings.baseline else None
            notes = {"weight_share": share, "dev_by_share": tried}
            return replace(result, diagnostics=notes, findings=[found], changed_model=True, plain_model=plain)
    model.load_state_dict(spare.state_dict())
    return replace(result, diagnostics={"weight_share": 1.0, "dev_by_share": tried}, findings=[Finding("not_averaged")])


def _body(model: Classifier) -> list[torch.nn.Parameter]:
    return list(model.model.base_model.parameters())


def _refit_head(job: Job) -> None:
    model, rows = job.model, job.rows
    # A sample can miss a rare class, so each class's first row is added.
    chosen = np.union1d(
        splits.sample(rows.labels, _HEAD_ROWS, job.settings.seed), np.unique(rows.labels, return_index=True)[1]
    )
    h = model.features(job.tokens.take(chosen), "Fitting the head again").cpu().double().numpy()
    has_bias = model.head.bias is not None
    centre, scale = h.mean(0) * has_bias, np.sqrt(h.var(0).sum())
    weighting = "balanced" if job.settings.class_weight == "balanced" else None
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(C=10, class_weight=weighting, fit_intercept=has_bias, max_iter=300)
        fitted.fit((h - centre) / scale, rows.labels[chosen])
    head = np.column_stack([fitted.coef_ / scale, fitted.intercept_ - fitted.coef_ @ centre / scale])
    head = np.r_[-head, head] / 2 if len(head) == 1 else head
    weights = {"weight": head[:, :-1], "bias": head[:, -1]}
    model.head.load_state_dict({name: torch.from_numpy(weights[name]) for name in model.head.state_dict()})
