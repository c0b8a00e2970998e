"""`auto`, the default method: one stage, on the rows that its plan gives. `discovery/planning/` makes the plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unshortcut.arrays import Floats
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds.terms import LISTS
from unshortcut.data import Examples
from unshortcut.discovery.advice import Outside
from unshortcut.discovery.planning.options import PlanOptions
from unshortcut.discovery.planning.plan import Plan
from unshortcut.discovery.planning.planner import make_plan
from unshortcut.discovery.sources import rows_by_source, source_column
from unshortcut.edits.treatment import Treatment
from unshortcut.methods.base import Method
from unshortcut.methods.baselines.losses import ProductOfExperts
from unshortcut.methods.bias import Bias
from unshortcut.methods.ci_snlu.add import ProductOfFeatures
from unshortcut.methods.ci_snlu.options import RetrospectionOptions
from unshortcut.methods.job import Job
from unshortcut.methods.options import CueOptions
from unshortcut.methods.result import MethodResult, Stages
from unshortcut.models.sources import model_fingerprint
from unshortcut.models.word_vectors import embed_words
from unshortcut.records import Notes
from unshortcut.tasks import task_of
from unshortcut.training import Stage

_MOST_GROUP_VALUES = 20


@dataclass(frozen=True)
class Auto(Method):
    about: str = "ours: treats the cues that an audit finds"

    version = 6

    def stages(self, job: Job) -> Stages:
        rows = job.rows
        settings = job.settings
        model = job.model
        options = self._options(rows).for_encoder(model.tokenizer.encode, model.model.config)

        source = source_column(rows, settings.source) if settings.source else None
        options = replace(options, outside=Outside(job.spare_answers, source))

        def planned() -> Notes:
            return _plan(rows, options, settings.word_model).to_json()

        # A plan quotes the texts, so a redacted run makes it again when it resumes.
        plan = Plan.from_json(planned() if settings.redact else job.engine.remembered("plan", planned))
        # Retrospection keeps a vector for each row, so one draw of the edits serves all epochs.
        treatment = plan.apply(rows, settings.seed, 1 if settings.retrospection else settings.epochs)
        job.engine.estimate.add(settings.epochs * (len(treatment.examples) - len(rows)))
        result = MethodResult(self._notes(treatment), plan=plan)
        if options.avoid:
            edited = [cue for cue in plan.edited_cues(rows) if cue.spec not in plan.unasked]
            result = replace(result, cues=[*options.avoid, *edited])
        else:
            result = replace(result, cues=plan.edited_cues(rows))
        offsets = treatment.offsets
        if not settings.retrospection and (offsets is None or not settings.anneal):
            yield Stage(treatment)
            return result
        # Annealing and retrospection change the offsets during training, so an objective has to hold them.
        logits = np.zeros((len(treatment.examples), len(rows.classes))) if offsets is None else offsets
        kind = ProductOfFeatures if settings.retrospection else ProductOfExperts
        bias = Bias(job.engine.hardware.to_device(logits.astype(np.float32)))
        objective = kind(replace(job, rows=treatment.examples), bias)
        yield Stage(replace(treatment, offsets=None), objective)
        return replace(result, diagnostics=objective.after_training(model), counter_pairs=objective.counter_pairs())

    @property
    def needs_classes(self) -> bool:
        return self.settings.anneal or self.settings.retrospection

    def group_cues(self, train: Examples) -> list[Cue]:
        """Those that name a kind of person or source, and not a column of many values."""
        cues = [cue for cue in self._options(train).avoid if cue.spec in LISTS or not cue.is_in_texts]
        few_values = [cue for cue in cues if len(set(cue.values(train) or ())) <= _MOST_GROUP_VALUES]
        return few_values if task_of(train).exclusive else []

    def used_options(self) -> set[str]:
        tuning = RetrospectionOptions.names() if self.settings.retrospection else ()
        return {*CueOptions.names(), "anneal", "retrospection", *tuning}

    def check(self, train: Examples) -> None:
        super().check(train)
        self._options(train)
        if self.settings.source:
            rows_by_source(train, source_column(train, self.settings.source))

    def _options(self, train: Examples) -> PlanOptions:
        return PlanOptions.read(self.settings.avoid, self.settings.keep, train, self.settings.seed)

    def _notes(self, treatment: Treatment) -> Notes:
        return {
            "version": self.version,
            "shuffled": treatment.cues("shuffled", "spans"),
            "offset": treatment.cues("offset_named", "stand_ins", "offset", "offset_rare_words"),
            "swapped": treatment.cues("swapped"),
            "untreated": treatment.cues("untreatable"),
            "suspects": treatment.cues("suspects"),
        }


def _plan(rows: Examples, options: PlanOptions, word_model: str) -> Plan:
    """Few tables need the word model, so it becomes part of a plan only once it has been asked."""
    if word_model == "none":
        return make_plan(rows, options)
    fingerprint = ""

    def embed(words: Sequence[str]) -> Floats:
        nonlocal fingerprint
        vectors = embed_words(words, word_model)
        fingerprint = model_fingerprint(word_model)
        return vectors

    plan = make_plan(rows, replace(options, embed=embed))
    return replace(plan, word_model=fingerprint)
