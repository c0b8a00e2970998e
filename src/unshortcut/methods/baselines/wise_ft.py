"""WiSE-FT (Wortsman et al. 2022): after training, move the weights back towards those that it started from."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from unshortcut.arrays import Floats, Indices
from unshortcut.data import splits
from unshortcut.edits.treatment import Finding, Treatment
from unshortcut.evaluation.metrics import accuracy, auroc, balanced_accuracy, measure
from unshortcut.methods.base import Method
from unshortcut.methods.job import Job
from unshortcut.methods.result import MethodResult, Stages
from unshortcut.models.classifier import Classifier
from unshortcut.models.predictor import ModelPredictor
from unshortcut.tasks import Predictions, task_of
from unshortcut.training import PASS_COST, Stage

_SHARES = (0.5, 0.75)  # of the way from the first weights to the fine-tuned ones
_MOST_COST = {"auroc": 0.005, "accuracy": 0.01, "balanced_accuracy": 0.02}  # on dev
_HEAD_ROWS = 2000

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class WiseFt(Method):
    """Theirs also averages the head, and so does a repair. An encoder has no head to start from, so it is refitted."""

    about: str = "WiSE-FT: averages the trained and the pretrained weights"

    def stages(self, job: Job) -> Stages:
        start = _copied(job.model, "model." if self.keeps_head else f"model.{job.model.model.base_model_prefix}.")
        yield Stage(Treatment(job.rows))
        return _averaged(job, start, refits_head=not self.keeps_head)

    @property
    def needs_classes(self) -> bool:
        return False

    def cost(self, rows: int) -> float:
        return self.settings.epochs + len(_SHARES) * PASS_COST * min(1, _HEAD_ROWS / rows)


def _copied(model: Classifier, prefix: str = "") -> Weights:
    return {name: weight.clone() for name, weight in model.learned().items() if name.startswith(prefix)}


@torch.no_grad()
def _averaged(job: Job, start: Weights, *, refits_head: bool) -> MethodResult:
    """Leave `job.model` at the smallest share that costs next to nothing on dev, or else as it is."""
    model, trained = job.model, _copied(job.model)
    # An adapter adds the product B A, and B starts at zero. So B alone moves, or the share would count twice.
    moved = [name for name, weight in start.items() if "lora_A" not in name and weight.is_floating_point()]
    on_dev = job.dev.predict(ModelPredictor(model))
    tried = {"1": (before := _scores(on_dev))}
    for share in _SHARES:
        model.load_learned(trained | {name: start[name].lerp(trained[name], share) for name in moved})
        if refits_head:
            _refit_head(job)
        after = tried[f"{share:g}"] = _scores(job.dev.predict(ModelPredictor(model)))
        if all(before[name] - after[name] <= _MOST_COST[name] for name in before):
            notes = {"weight_share": share, "dev_by_share": tried}
            found = Finding("averaged", share=1 - share)
            plain = _plain(job, trained, on_dev) if job.settings.baseline == "plain" else None
            return MethodResult(diagnostics=notes, findings=[found], changed_model=True, plain_model=plain)
    model.load_learned(trained)
    return MethodResult(diagnostics={"weight_share": 1.0, "dev_by_share": tried}, findings=[Finding("not_averaged")])


def _scores(on_dev: Predictions) -> dict[str, float]:
    metrics = {"auroc": auroc, "accuracy": accuracy, "balanced_accuracy": balanced_accuracy}
    return {name: found for name, metric in metrics.items() if not np.isnan(found := measure(metric, on_dev))}


def _plain(job: Job, trained: Weights, on_dev: Predictions) -> Classifier:
    plain = job.load()
    plain.load_learned(trained)
    plain.model.config.update(plain.task.tuned(lambda: on_dev).stored())
    return plain


def _refit_head(job: Job) -> None:
    model, rows, task = job.model, job.rows, task_of(job.rows)
    answers = [question.labels for question in task.single_label_tables(rows)]
    # A sample can miss a rare class, so each class's first row is added.
    firsts = np.concatenate([np.unique(table_labels, return_index=True)[1] for table_labels in answers])
    chosen = np.union1d(splits.sample(rows.labels, _HEAD_ROWS, job.settings.seed), firsts)
    h = model.features(job.tokens.take(chosen), "Fitting the head again").cpu().double().numpy()
    head = np.concatenate([_logistic_regression(h, table_labels[chosen], job) for table_labels in answers])
    model.load_head(np.r_[-head, head] / 2 if len(head) < len(rows.classes) else head)


def _logistic_regression(h: Floats, labels: Indices, job: Job) -> Floats:
    """Its weights, with the intercept last. Two classes have one row of them."""
    has_bias = job.model.head.bias is not None
    if len(set(labels)) == 1:  # a label that every row has, or none
        return np.append(np.zeros(h.shape[1]), np.log(2 * len(h)) * (2 * labels[0] - 1)).reshape(1, -1)
    centre = h.mean(0) * has_bias
    scale = np.sqrt(h.var(0).sum())
    weighting = "balanced" if job.settings.class_weight == "balanced" else None
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(C=10, class_weight=weighting, fit_intercept=has_bias, max_iter=300)
        fitted.fit((h - centre) / scale, labels)
    return np.column_stack([fitted.coef_ / scale, fitted.intercept_ - fitted.coef_ @ centre / scale])
