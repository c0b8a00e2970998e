"""Methods for a cue that splits the rows into groups: each label with each of the cue's values.

As their authors do, they choose by the worst group's accuracy on dev. So does their baseline, `group-selection`.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from unshortcut.arrays import Indices
from unshortcut.cues.cue import Cue, group_rows
from unshortcut.cues.kinds import parse_cues
from unshortcut.data import Examples, splits
from unshortcut.edits.treatment import Treatment
from unshortcut.errors import InputError
from unshortcut.evaluation.slices import worst_accuracy
from unshortcut.methods.base import Method
from unshortcut.methods.baselines.options import JttOptions
from unshortcut.methods.job import Job
from unshortcut.methods.result import MethodResult, Stages
from unshortcut.models.hardware import Hardware
from unshortcut.tasks import Predictions
from unshortcut.training import PASS_COST, Loss, Stage, Step

_DRO_STEP = 0.01
_DFR_SHARE = 0.3  # of the training rows, held out for the last layer
_DFR_STRENGTHS = (1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)
_DFR_REPEATS = 20


@dataclass(frozen=True)
class GroupSelection(Method):
    about: str = "plain, with the epoch chosen by the worst group"
    selects_by_worst_group: bool = True

    needs = "`avoid`, for the groups"
    suits_any_table = False

    def group_cues(self, train: Examples) -> list[Cue]:
        return parse_cues(self.settings.avoid, train)

    def groups(self, train: Examples) -> Indices:
        """Each row's group number."""
        numbers = np.zeros(len(train), np.int64)
        for number, rows in enumerate(group_rows(train, self.group_cues(train)).values()):
            numbers[rows] = number
        return numbers

    def used_options(self) -> set[str]:
        return {"avoid"}

    def check(self, train: Examples) -> None:
        super().check(train)
        if not self.settings.avoid or not all(cue.makes_groups for cue in self.group_cues(train)):
            raise InputError(
                "This method needs `avoid` to name a column or some terms, such as `avoid='column:gender'`."
            )
        self.groups(train)

    def in_study(self, known_source: str | None, known_cues: tuple[str, ...]) -> Self:
        method = replace(self, settings=replace(self.settings, avoid=self.settings.avoid or known_cues))
        return Method.in_study(method, known_source, known_cues)


@dataclass(frozen=True)
class GroupWeights(GroupSelection):
    about: str = "every group weighs the same"

    def stages(self, job: Job) -> Stages:
        groups = self.groups(job.rows)
        yield Stage(Treatment(job.rows, weights=1 / np.bincount(groups)[groups], groups=groups), self.loss(groups))
        return None

    def loss(self, groups: Indices) -> Loss:
        return Loss()


class RobustLoss(Loss):
    """Each step multiplies a group's weight q by exp(0.01 x its loss). Row weights make the groups equal."""

    q: Tensor  # [groups]
    shares: Tensor
    totals: Tensor

    def __init__(self, sizes: Indices) -> None:
        super().__init__()
        self.register_buffer("q", torch.full((len(sizes),), 1 / len(sizes)))
        self.register_buffer("shares", torch.from_numpy(sizes / sizes.sum()).float())
        self.register_buffer("totals", torch.zeros(len(sizes) + 1))  # this step's losses by group, and its rows

    def forward(self, step: Step) -> Tensor:
        losses = super().forward(step)
        self.totals.index_add_(0, step.groups, losses.detach())  # type: ignore[arg-type]
        self.totals[-1] += len(losses)
        return losses * self.q[step.groups] * len(self.q)

    def after_step(self, hardware: Hardware) -> None:
        totals = hardware.all_reduce(self.totals)
        # Over the expected number of a group's rows: a small group is absent from most batches.
        self.q = (self.q.log() + _DRO_STEP * totals[:-1] / (totals[-1] * self.shares)).softmax(0)
        totals.zero_()


@dataclass(frozen=True)
class GroupDro(GroupWeights):
    """Sagawa et al. 2020."""

    about: str = "Group DRO: the groups with the highest loss weigh most"

    def loss(self, groups: Indices) -> Loss:
        return RobustLoss(np.bincount(groups))


@dataclass(frozen=True)
class Jtt(GroupSelection):
    """Just Train Twice (Liu et al. 2021). It needs groups on dev only."""

    about: str = "JTT: repeats the rows that a short first run gets wrong"

    def stages(self, job: Job) -> Stages:
        first = job.load()
        job.train("first", first, job.tokens, epochs=self.settings.jtt_epochs)
        wrong = np.flatnonzero(job.logits("first", first, job.tokens).argmax(1).cpu().numpy() != job.rows.labels)
        del first
        repeats = wrong.repeat(self.settings.jtt_repeats - 1)
        yield Stage(Treatment(job.rows), rows=np.r_[np.arange(len(job.rows)), repeats])
        return MethodResult(diagnostics={"repeated_rows": len(wrong)})

    def used_options(self) -> set[str]:
        return {"avoid", *JttOptions.names()}

    def cost(self, rows: int) -> float:
        return self.settings.jtt_epochs + PASS_COST + self.settings.epochs * (1 + 0.1 * (self.settings.jtt_repeats - 1))


@dataclass(frozen=True)
class Dfr(GroupSelection):
    """Deep feature reweighting (Kirichenko et al. 2023). Their held-out rows are dev's; ours are training rows."""

    about: str = "DFR: refits the last layer on balanced groups"

    def stages(self, job: Job) -> Stages:
        model = job.model
        train = job.rows
        dev = job.dev
        groups = self.groups(train)
        seed = job.settings.seed
        held = np.zeros(len(train), bool)
        for members in (np.flatnonzero(groups == group) for group in np.unique(groups)):
            held[members[splits.sample(groups[members], int(_DFR_SHARE * len(members)), seed)]] = True
        yield Stage(Treatment(train), rows=np.flatnonzero(~held))
        rows = train.take(np.flatnonzero(held))
        groups = groups[held]
        x = model.features(model.tokenize(rows), "Reading the rows").cpu().numpy()
        dev_x = model.features(model.tokenize(dev.examples), "Reading the rows").cpu().numpy()

        def worst_group(head: np.ndarray) -> float:
            p = torch.from_numpy(dev_x @ head[:, :-1].T + head[:, -1]).softmax(1).numpy()
            predictions = Predictions(p, dev.examples.labels, dev.examples.classes, dev.class_map, dev.examples.origin)
            return worst_accuracy(predictions, dev.slices["groups"])

        heads = {strength: _balanced_head(x, rows.labels, groups, strength, seed) for strength in _DFR_STRENGTHS}
        best = max(heads, key=lambda strength: worst_group(heads[strength]))
        model.load_head(heads[best])
        return MethodResult(diagnostics={"C": best, "held_out_rows": len(rows)}, changed_model=True)


def _balanced_head(x: np.ndarray, labels: Indices, groups: Indices, strength: float, seed: int) -> np.ndarray:
    """The mean of L1 logistic regressions on subsets with equal groups: [classes, width + 1], the intercept last."""
    scaler = StandardScaler().fit(x)
    random = np.random.default_rng(seed)
    heads = []
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    for _ in range(_DFR_REPEATS):
        rows = np.concatenate(
            [random.choice(group_members, min(map(len, members)), replace=False) for group_members in members]
        )
        model = OneVsRestClassifier(_lasso(strength, seed)).fit(scaler.transform(x[rows]), labels[rows])
        heads.append([np.r_[estimator.coef_[0], estimator.intercept_] for estimator in model.estimators_])
    head = np.mean(heads, axis=0)
    head = np.r_[-head, head] / 2 if len(head) == 1 else head
    weight = head[:, :-1] / scaler.scale_
    return np.column_stack([weight, head[:, -1] - weight @ scaler.mean_])


def _lasso(strength: float, seed: int) -> LogisticRegression:
    model = LogisticRegression(C=strength, solver="liblinear", random_state=seed)
    # scikit-learn 1.8 replaced `penalty` with `l1_ratio`.
    if model.get_params().get("penalty") == "l2":
        return model.set_params(penalty="l1")
    return model.set_params(l1_ratio=1)
