"""The two ways to build a method from parts: a loss alone, or a bias source with an objective."""

from dataclasses import dataclass, replace

from unshortcut import log
from unshortcut.edits.registry import with_counter_pairs
from unshortcut.edits.treatment import Treatment
from unshortcut.methods.bias import Bias, Objective, Source
from unshortcut.methods.job import Job
from unshortcut.methods.result import MethodResult, Stages
from unshortcut.methods.settings import RunSettings
from unshortcut.tasks import task_of
from unshortcut.training import Loss, Stage


@dataclass(frozen=True)
class Recipe:
    """One stage with a loss that needs no bias model."""

    source: Source  # here an empty one, which costs and needs nothing
    objective: type[Objective]
    settings: RunSettings

    def stages(self, job: Job, *, keeps_head: bool) -> Stages:
        objective = self.objective()
        yield Stage(Treatment(job.rows), Loss() if self.objective is Objective else objective)
        return MethodResult(diagnostics=objective.after_training(job.model))

    @property
    def needs_classes(self) -> bool:
        """Nothing is known of a user's loss."""
        return True


@dataclass(frozen=True)
class DebiasingRecipe(Recipe):
    """A bias model, and then one stage with an objective that uses it."""

    def stages(self, job: Job, *, keeps_head: bool) -> Stages:
        if self.objective.reads_first_token(job.settings) and not keeps_head:
            job.model.read_first_token()
        treatment = Treatment(job.rows)
        if job.settings.counter_pairs:  # one draw serves all epochs, since each row has bias features of its own
            treatment = with_counter_pairs(job.rows, job.settings.seed, 1)
        bias, job = self._bias(replace(job, rows=treatment.examples), keeps_head)
        job.engine.hardware.seed(job.settings.seed)
        objective = self.objective(job, bias)  # type: ignore[call-arg]
        notes = bias.notes
        bias_model = bias.model if job.settings.keep_bias_model else None
        del bias  # it may hold an encoder, and features that the objective does not use
        yield Stage(replace(treatment, examples=job.rows), objective)
        return MethodResult(notes, objective.after_training(job.model), bias_model, objective.counter_pairs())

    @property
    def needs_classes(self) -> bool:
        settings = self.settings
        by_option = settings.calibrate or settings.size_shallow or settings.counter_pairs
        return self.source.needs_classes or self.objective.needs_classes or by_option

    def _bias(self, job: Job, keeps_head: bool) -> tuple[Bias, Job]:
        """With the job for the rows that the bias is about."""
        bias, rows = self.source(job).checked(job)
        if not task_of(rows).exclusive and "calibration" not in bias.notes:
            bias = bias.for_each_label(rows)
        if (job.settings.calibrate or self.source.always_calibrated) and "calibration" not in bias.notes:
            bias = bias.calibrated(rows.labels, balanced=job.settings.class_weight == "balanced")
        if keeps_head:
            bias = bias.read_by(job.model.head)
        if bias.predicts_labels and "accuracy" not in bias.notes:
            bias = replace(bias, notes=bias.notes | _reported(bias.scores(rows.labels), self.source, job.settings))
        return bias, replace(job, rows=rows)


def _reported(scores: dict[str, float], source: Source, settings: RunSettings) -> dict[str, float]:
    """Say how good the bias model is, since that decides what debiasing can do."""
    accuracy = scores["accuracy"]
    confidence = scores["mean_confidence"]
    if scores["unseen_rows"]:
        rows = f"{scores['unseen_rows']:,} rows that it has not seen"
    else:
        rows = "its training rows"
    log.info(
        f"Bias model, on {rows}: accuracy {accuracy:.1%} (the most common class: {scores['majority']:.1%}), "
        f"mean confidence {confidence:.1%}, {scores['share_above_0.9']:.0%} of rows above 90%."
    )
    advice = source.tuning_advice
    if confidence > accuracy + 0.1:
        untried = " or ".join(f"`{name}=True`" for name in source.overconfidence_fixes if not getattr(settings, name))
        fix = f"Try {untried}. {advice}" if untried else advice
        log.warning(f"The bias model is overconfident, which can cost accuracy. {fix}".strip())
    elif advice and accuracy < scores["majority"] + 0.02:
        log.warning(f"The bias model does no better than the most common class, so it holds little to remove. {advice}")
    return scores
