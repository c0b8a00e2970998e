"""WiSE-FT (Wortsman et al. 2022): after training, move the weights back towards the pretrained ones."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from unshortcut.data import Examples, splits
from unshortcut.edits.treatment import Finding, Treatment
from unshortcut.errors import InputError
from unshortcut.evaluation.metrics import accuracy, auroc, balanced_accuracy, measure
from unshortcut.methods.base import Method, MethodResult, Stages
from unshortcut.methods.job import Job
from unshortcut.models import Classifier
from unshortcut.models.predictor import ModelPredictor
from unshortcut.training import PASS_COST, Stage

_SHARES = (0.5, 0.75)  # of the way from the pretrained weights to the fine-tuned ones
_MOST_COST = {"auroc": 0.005, "accuracy": 0.01, "balanced_accuracy": 0.02}  # on dev
_HEAD_ROWS = 2000


@dataclass(frozen=True)
class WiseFt(Method):
    """Theirs also averages the head with a zero-shot one. An encoder has none, so ours fits the head again."""

    about: str = "WiSE-FT: averages the trained and the pretrained weights"

    def stages(self, job: Job) -> Stages:
        yield Stage(Treatment(job.rows))
        return _averaged(job)

    def check(self, train: Examples) -> None:
        super().check(train)
        if self.keeps_head or self.settings.lora:
            raise InputError("`method='wise-ft'` needs a pretrained encoder that is trained whole, with no `lora`.")

    def cost(self, rows: int) -> float:
        return self.settings.epochs + len(_SHARES) * PASS_COST * min(1, _HEAD_ROWS / rows)


@torch.no_grad()
def _averaged(job: Job) -> MethodResult:
    """Leave `job.model` at the smallest share that costs next to nothing on dev, or else as it is."""
    model, trained = job.model, job.load()
    pretrained = [weight.clone() for weight in _body(trained)]
    trained.load_state_dict(model.state_dict())
    tried = {"1": (before := _on_dev(job))}
    for share in _SHARES:
        for weight, old, new in zip(_body(model), pretrained, _body(trained), strict=True):
            weight.copy_(old.lerp(new, share))
        _refit_head(job)
        after = tried[f"{share:g}"] = _on_dev(job)
        if all(before[name] - after[name] <= _MOST_COST[name] for name in before):
            notes, found = {"weight_share": share, "dev_by_share": tried}, Finding("averaged", explained=1 - share)
            plain = trained if job.settings.baseline == "plain" else None
            return MethodResult(diagnostics=notes, findings=[found], changed_model=True, plain_model=plain)
    model.load_state_dict(trained.state_dict())
    return MethodResult(diagnostics={"weight_share": 1.0, "dev_by_share": tried}, findings=[Finding("not_averaged")])


def _on_dev(job: Job) -> dict[str, float]:
    predictions = job.dev.predict(ModelPredictor(job.model))
    metrics = {"auroc": auroc, "accuracy": accuracy, "balanced_accuracy": balanced_accuracy}
    return {name: found for name, metric in metrics.items() if not np.isnan(found := measure(metric, predictions))}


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
    model.load_head(np.r_[-head, head] / 2 if len(head) == 1 else head)
