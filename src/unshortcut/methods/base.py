"""`Method`: a way of training. Most published ones are a bias source with an objective."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Self

from unshortcut import log
from unshortcut.arrays import Floats
from unshortcut.config import DEFAULT_MODEL, RETROSPECTION_SETTINGS, SWITCHES, MethodOptions
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds.terms import file_fingerprints
from unshortcut.data import Examples
from unshortcut.discovery.plan import Plan
from unshortcut.edits.pairs.make import MOST_MADE
from unshortcut.edits.pairs.table import check_match_class
from unshortcut.edits.registry import with_counter_pairs
from unshortcut.edits.treatment import Finding, Treatment
from unshortcut.errors import InputError
from unshortcut.methods import registry
from unshortcut.methods.bias import Bias, Objective, Source
from unshortcut.methods.job import Job
from unshortcut.methods.user_sources import Given, Known
from unshortcut.models.classifier import Classifier
from unshortcut.records import Cause, Notes
from unshortcut.settings import RunSettings
from unshortcut.tasks import task_of
from unshortcut.training import Loss, Stage


@dataclass(frozen=True)
class MethodResult:
    """A method's part of the run folder."""

    bias: Notes = field(default_factory=dict)  # these two go into the record
    diagnostics: Notes = field(default_factory=dict)
    bias_model: Classifier | None = None  # to save beside the model
    counter_pairs: Sequence[Notes] = ()
    cues: Sequence[Cue] = ()  # that it treated, from which a stress set can be made
    plan: Plan | None = None
    changed_model: bool = False  # after its last stage, so that dev must be scored again
    findings: Sequence[Finding] = ()  # that it made after its last stage
    plain_model: Classifier | None = None  # what ordinary fine-tuning gave on the way, to serve as the baseline
    held_out_answers: Floats | None = None  # their probabilities, from twins of the model that did not learn them
    causes: Sequence[Cause] = ()


Stages = Generator[Stage, None, MethodResult | None]
_TUNING = {option.name for option in fields(MethodOptions)} - set(SWITCHES)


@dataclass(frozen=True)
class Method:
    """A source with a `Debiased` class, or an `Objective` class alone. For any other recipe, override `stages`."""

    source: Source | None = None
    objective: type[Objective] = Objective
    retrospection: bool = False
    about: str = ""  # for the list of methods
    selects_by_worst_group: bool = False  # keep the epoch whose worst group scores highest on dev, not the last
    keeps_head: bool = False  # of a model that is already trained
    # `find_method` fills these in.
    name: str = ""
    code: str = ""  # a fingerprint of a user's own method
    settings: RunSettings = field(default_factory=RunSettings)

    @property
    def version(self) -> int:
        """It is raised whenever the same settings would train other weights, so that no stored run is reused."""
        return self._source.version(self.settings) + self._objective.revision

    def stages(self, job: Job) -> Stages:
        """Yield the stages that `job.model` goes through. It has been trained on each when the `yield` returns."""
        if self.source is None:
            objective = self.objective()
            yield Stage(Treatment(job.rows), Loss() if self.objective is Objective else objective)
            return MethodResult(diagnostics=objective.after_training(job.model))
        if self.objective.reads_first_token(job.settings) and not self.keeps_head:
            job.model.read_first_token()
        # One draw serves all epochs, since each row has bias features of its own.
        treatment = (
            with_counter_pairs(job.rows, job.settings.seed, 1) if job.settings.counter_pairs else Treatment(job.rows)
        )
        bias, job = self._bias(replace(job, rows=treatment.examples))
        job.engine.hardware.seed(job.settings.seed)
        objective = self._objective(job, bias)  # type: ignore[call-arg]
        notes, bias_model = bias.notes, bias.model if job.settings.keep_bias_model else None
        del bias  # it may hold an encoder, and features that the objective does not use
        yield Stage(replace(treatment, examples=job.rows), objective)
        return MethodResult(notes, objective.after_training(job.model), bias_model, objective.counter_pairs())

    def _bias(self, job: Job) -> tuple[Bias, Job]:
        """With the job for the rows that it is of."""
        source = self._source
        bias, rows = source(job).checked(job)
        if not task_of(rows).exclusive and "calibration" not in bias.notes:
            bias = bias.for_each_label(rows)
        if (job.settings.calibrate or source.always_calibrated) and "calibration" not in bias.notes:
            bias = bias.calibrated(rows.labels, balanced=job.settings.class_weight == "balanced")
        if self.keeps_head:
            bias = bias.read_by(job.model.head)
        if bias.predicts_labels and "accuracy" not in bias.notes:
            bias = replace(bias, notes=bias.notes | _reported(bias.scores(rows.labels), source, job.settings))
        return bias, replace(job, rows=rows)

    @property
    def _source(self) -> Source:
        if self.settings.avoid and self.source:
            return Known()
        return Given() if self.settings.bias_probabilities and self.source else self.source or Source()

    @property
    def _objective(self) -> type[Objective]:
        return (self.settings.retrospection and self.objective.with_retrospection()) or self.objective

    @property
    def effective_settings(self) -> RunSettings:
        """The settings, with any that the method always turns on."""
        return replace(self.settings, retrospection=self.retrospection or self.settings.retrospection)

    @property
    def needs(self) -> str:
        """What the user must provide, for the list of methods."""
        return self.source.needs if self.source else ""

    @property
    def suits_any_table(self) -> bool:
        """Whether a study of all methods includes it."""
        return self._source.suits_any_table

    @property
    def needs_classes(self) -> bool:
        """Whether its mathematics needs one class per row."""
        if type(self) is not Method or self.selects_by_worst_group:
            return True
        if self.source is None:
            return self.objective is not Objective
        options = self.settings.calibrate, self.settings.size_shallow, self.settings.counter_pairs
        return self._source.needs_classes or self.objective.needs_classes or any(options)

    def group_cues(self, train: Examples) -> list[Cue]:
        """The cues whose values, with the label, make the groups that the run is to be scored by."""
        return []

    def used_options(self) -> set[str]:
        """The names of the options that have an effect on this method."""
        source = self._source
        used = {*source.uses, *self.objective.uses} - {"avoid", "bias_probabilities"}
        if self.source and self.source.replaceable:
            used |= {"avoid", "bias_probabilities", "calibrate"}
        if self.objective.with_retrospection():
            used.add("retrospection")
        if self.effective_settings.retrospection:
            used.update(RETROSPECTION_SETTINGS)
        if any("keep_bias_model" not in part.uses for part in (source, self.objective)):
            used.discard("keep_bias_model")
        return used | _TUNING if self.code else used  # a user's code may read any of those

    def ignored_options(self) -> list[str]:
        """The names of the options that were given and have no effect."""
        given = [name for name, default in vars(MethodOptions()).items() if getattr(self.settings, name) != default]
        return [name for name in given if name not in self.used_options()]

    def check(self, train: Examples) -> None:
        """Raise `InputError` if the method cannot run. This is called before any model loads."""
        if self.needs_classes:
            task_of(train).require_classes(
                train.name, f"`method={self.name!r}`", "Use auto, ci-snlu or plain, with their defaults."
            )
        if refused := [name for name in self.ignored_options() if name in SWITCHES]:
            raise InputError(f"`{refused[0]}` does not apply to `method={self.name!r}` here. Leave one of them out.")
        if self.settings.avoid and self.settings.bias_probabilities:
            raise InputError("`avoid` and `bias_probabilities` each set the bias source. Give one of them.")
        self._source.check(train, self.settings)
        if self.settings.counter_pairs:
            check_match_class(train)

    def in_study(self, known_source: str | None, known_cues: tuple[str, ...]) -> Self:
        """The method with only its own part of the options that all of a study's methods share.

        The arguments say what "the known bias" means in that study: the name of a source, or cues to avoid.
        """
        method = self
        if self.source:  # these two options go only to the methods that are named for them
            has_array = isinstance(self.source, Given) and self.source.probabilities is not None
            method = self._without(
                name for name in ("avoid", "bias_probabilities") if has_array or name not in self.source.uses
            )
        if isinstance(self.source, Known) and not self.settings.avoid:
            source = registry.load(registry.SOURCES[known_source])() if known_source else self.source
            method = replace(method, source=source, settings=replace(method.settings, avoid=known_cues))
        return method._without(name for name in method.ignored_options() if name in SWITCHES)

    def for_repair(self, spare: Examples | None) -> Self:
        """The method as it applies to a trained model. `spare` are labelled rows that the repair will not train on."""
        if self.source is None:
            return replace(self, keeps_head=True)
        if self.settings.keep_bias_model:
            raise InputError("`keep_bias_model` does not apply to a repair. Leave it out.")
        method = replace(self, keeps_head=True, source=self.source.with_spare_rows(spare) if spare else self.source)
        if "bias_model" in self.used_options() and not self.settings.bias_model:  # the model itself knows the task
            return replace(method, settings=replace(self.settings, bias_model=DEFAULT_MODEL))
        return method

    def _without(self, names: Iterable[str]) -> Self:
        return replace(self, settings=replace(self.settings, **{name: getattr(MethodOptions, name) for name in names}))

    def fingerprints(self) -> dict[str, str]:
        """Of any files or code that it depends on, so that a run is not resumed or reused once they change."""
        found = file_fingerprints([*self.settings.avoid, *self.settings.keep]) | self._source.fingerprints(
            self.settings
        )
        return found | {"method's code": self.code} if self.code else found

    def cost(self, rows: int) -> float:
        """Its rough cost, in epochs of the main model."""
        settings = self.effective_settings
        epochs = settings.epochs + self._source.cost(rows, settings) + self._objective.cost(settings)
        return epochs * (1 + MOST_MADE * settings.counter_pairs)


PLAIN = Method(about="ordinary fine-tuning")


def _reported(scores: dict[str, float], source: Source, settings: RunSettings) -> dict[str, float]:
    """Say how good the bias model is, since that decides what debiasing can do."""
    accuracy, confidence = scores["accuracy"], scores["mean_confidence"]
    rows = f"{scores['unseen_rows']:,} rows that it has not seen" if scores["unseen_rows"] else "its training rows"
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
