"""Train a model through a method's stages, and score dev after each epoch."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import cast

from unshortcut import log
from unshortcut.cues.cue import group_rows
from unshortcut.data import Examples
from unshortcut.edits.treatment import Finding
from unshortcut.errors import InputError, listed
from unshortcut.evaluation.metrics import score
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.evaluation.slices import worst_accuracy
from unshortcut.methods.base import Method
from unshortcut.methods.job import Job
from unshortcut.methods.result import MethodResult
from unshortcut.models.classifier import Classifier
from unshortcut.models.predictor import ModelPredictor
from unshortcut.records import EpochRecord
from unshortcut.report.findings import describe
from unshortcut.runs.tracking import named_scores
from unshortcut.tasks import Predictions
from unshortcut.training import Engine, Stage


@dataclass
class Trained:
    examples: Examples  # that the method was given
    result: MethodResult = field(default_factory=MethodResult)
    epochs: list[EpochRecord] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    synthetic: list[Examples] = field(default_factory=list)  # by epoch, where a stage had made or edited rows
    on_dev: Predictions | None = None  # of the model as it now is, if they are at hand
    chosen_epoch: int | None = None
    is_plain: bool = False  # whether it came to ordinary fine-tuning

    def followed_by(self, later: "Trained") -> "Trained":
        """With the stages in which the same model then learned from its traffic."""
        epochs = [{**epoch, "epoch": len(self.epochs) + epoch["epoch"]} for epoch in later.epochs]
        result = replace(self.result, held_out_answers=later.result.held_out_answers, causes=later.result.causes)
        return replace(
            self,
            result=result,
            epochs=[*self.epochs, *cast(list[EpochRecord], epochs)],
            findings=[*self.findings, *later.findings],
            on_dev=later.on_dev,
            is_plain=False,
        )


def with_groups(sets: dict[str, EvalSet], method: Method, train: Examples) -> dict[str, EvalSet]:
    """The sets, with a slice "groups" where the method names cues that make groups."""
    cues = method.group_cues(train)
    groups = {name: group_rows(table.examples, cues) for name, table in sets.items()}
    if method.selects_by_worst_group and not groups["dev"]:
        raise InputError(
            f"This method chooses by dev's worst group, and dev lacks {listed(cue.spec for cue in cues)}. Add it."
        )
    return {
        name: replace(table, slices=table.slices | {"groups": groups[name]}) if groups[name] else table
        for name, table in sets.items()
    }


def train_stages(
    method: Method, job: Job, name: str = "main", shown: Callable[[Finding], Finding] = copy.copy
) -> Trained:
    """`shown` gives the form in which a finding is reported."""
    model = job.model
    examples = job.rows
    dev = job.dev
    engine = job.engine
    trained = Trained(examples)
    engine.hardware.seed(engine.config.seed)

    def report(findings: Iterable[Finding]) -> None:
        for finding in map(shown, findings):
            trained.findings.append(finding)
            (log.warning if finding.kind == "untreatable" else log.info)(f"{method.name}: {describe(finding)}")

    stages = method.stages(job)
    for number in count(1):
        try:
            stage = replace(next(stages), name=name if number == 1 else f"{name}-{number}")
        except StopIteration as end:
            trained.result = end.value or MethodResult()
            break
        report(stage.treatment.findings)
        if stage.treatment.examples.edits:
            trained.synthetic = [stage.treatment.examples, *stage.treatment.redrawn]
        trained.is_plain = number == 1 and stage.is_plain(examples)
        _train_stage(model, stage, dev, engine, trained, by_group=method.selects_by_worst_group)
    report(trained.result.findings)
    if trained.result.changed_model:
        trained.on_dev = None
        trained.is_plain = False
    if not method.keeps_head:  # its owner has chosen the thresholds
        task = model.task.tuned(lambda: trained.on_dev or dev.predict(ModelPredictor(model)))
        model.model.config.update(task.stored())
    return trained


def _train_stage(
    model: Classifier, stage: Stage, dev: EvalSet, engine: Engine, trained: Trained, *, by_group: bool
) -> None:
    earlier = len(trained.epochs)
    selects = by_group or engine.config.keep_best

    def after_epoch(epoch: EpochRecord) -> None:
        trained.on_dev = dev.predict(ModelPredictor(model))
        scores = epoch["dev"] = score(trained.on_dev)
        figures = f"loss {epoch['loss']:.4f}, dev accuracy {scores['accuracy']:.1%}, macro-F1 {scores['macro_f1']:.1%}"
        if dev.examples.has_model_labels:
            scores["agreement"] = True
            figures = f"loss {epoch['loss']:.4f}, agreement with the original model {scores['accuracy']:.1%}"
        if "groups" in dev.slices:
            epoch["worst_group"] = worst_accuracy(trained.on_dev, dev.slices["groups"])
            figures += f", worst group {epoch['worst_group']:.1%}"
        log.info(f"Epoch {earlier + epoch['epoch']}: {figures}.")
        engine.track(
            named_scores("dev" if stage.name.startswith("main") else f"{stage.name} dev", scores),
            earlier + epoch["epoch"],
        )
        if selects:
            engine.keep_if_best(
                stage.name, model, earlier + epoch["epoch"], epoch["worst_group"] if by_group else scores["macro_f1"]
            )

    trained.epochs += [{**epoch, "epoch": earlier + epoch["epoch"]} for epoch in engine.fit(model, stage, after_epoch)]
    if selects:
        trained.chosen_epoch = engine.restore_best(stage.name, model)
        trained.on_dev = None
