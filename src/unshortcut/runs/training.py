"""`Training`: the steps of a run, from loading the encoder to saving. `train` and `repair` are made of them."""

import copy
import platform
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import cast

import torch

from unshortcut import files, log, signals
from unshortcut.config import HardwareConfig, TrainConfig
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import parse_cues
from unshortcut.data import Examples, ParsedTable, copies, writing
from unshortcut.data.copies import SeenRows
from unshortcut.errors import InputError, Interrupted
from unshortcut.evaluation.detection import Positive
from unshortcut.evaluation.metrics import ignored_class_warnings
from unshortcut.evaluation.predictions import Predictor
from unshortcut.evaluation.verdict import NO_BASELINE, worst_first
from unshortcut.methods import registry
from unshortcut.methods.adapt import Adapt, work
from unshortcut.methods.base import Method
from unshortcut.methods.job import Job
from unshortcut.models import loading, saving, sources, tokens
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import Hardware, explaining_memory
from unshortcut.models.predictor import ModelPredictor
from unshortcut.records import Notes, RepairRecord, RunRecord, Scores, TableSummary, Verdict
from unshortcut.report import pages, redact
from unshortcut.report.findings import describe
from unshortcut.report.verdicts import by_twins, conditional
from unshortcut.runs import synthetic_rows
from unshortcut.runs.folder import FORMAT, Identity, RunFolder, save_predictions, save_trained_rows
from unshortcut.runs.inputs import Inputs
from unshortcut.runs.judging import Results, SetResult, in_classes_of, judge, make_stress_set, score_sets
from unshortcut.runs.stages import Trained, train_stages, with_groups
from unshortcut.runs.tracking import Tracker
from unshortcut.traffic.rows import ANSWERS
from unshortcut.training import PASS_COST, Engine
from unshortcut.training.engine import TimeEstimate
from unshortcut.training.storage import Cache, cache_folder, fingerprint

_PACKAGES = ("unshortcut", "torch", "transformers")
_LESS_MEMORY = (
    "What was saved is whole: run it again with a larger `accumulation` to go on, "
    "or start again with a smaller `max_length` or `model`."
)


def model_fingerprints(method: Method, *, has_traffic: bool = False) -> dict[str, str]:
    models = {"model's": method.settings.model}
    if has_traffic and method.settings.word_model != "none":
        models["word model's"] = method.settings.word_model
    if method.settings.bias_model and "bias_model" in method.used_options():
        models["bias model's"] = method.settings.bias_model
    return {role: sources.model_fingerprint(name) for role, name in models.items()}


@contextmanager
def started(inputs: Inputs, folder: RunFolder, method: Method, named: Sequence[str]) -> Iterator["Training"]:
    """Claim the folder, and begin or resume the run. `named` are the cues that the user gave, and not found ones."""
    settings = method.settings
    if settings.positive:
        Positive.named(settings.positive, inputs.train.classes)
    hardware = replace(
        Hardware.choose(HardwareConfig.of(settings), distributed=True), accumulation=settings.accumulation
    )
    data = inputs.fingerprints() | method.fingerprints() | model_fingerprints(method, has_traffic=bool(inputs.traffic))
    if tuple(named) != settings.avoid:  # found cues are words of the texts, so they are not written out
        data["found cues'"] = fingerprint(settings.avoid)
    stored = replace(settings, avoid=tuple(named)).affecting_result()
    identity = Identity(settings=stored, data=data, method_version=method.version)
    with ExitStack() as stack:
        tracker = Tracker(settings.report_to if log.is_main_process() else (), folder.path)
        implied = hardware.on_main_process(lambda: stack.enter_context(folder.claimed(identity, settings.overwrite)))
        needed = {name: value for name, value in implied.items() if name in method.used_options()}
        method = replace(method, settings=replace(settings, **needed))
        try:
            with torch.random.fork_rng(devices=[]), signals.interruptible(), explaining_memory(_LESS_MEMORY):
                hardware.on_main_process(lambda: stack.enter_context(tracker.running()))
                with torch.inference_mode(False):  # this also turns gradients on, whatever the caller's mode
                    yield Training(inputs, folder, method, named, identity, hardware, tracker)
        except KeyboardInterrupt as stop:
            advice = f"Stopped. Run the same command again to go on from what is saved in {folder.path}."
            raise Interrupted(getattr(stop, "number", 2), advice) from None


class Training:
    def __init__(
        self,
        inputs: Inputs,
        folder: RunFolder,
        method: Method,
        named: Sequence[str],
        identity: Identity,
        hardware: Hardware,
        tracker: Tracker,
    ) -> None:
        self._started = time.monotonic()
        self.inputs = inputs
        self.folder = folder
        self.method = method
        self.named = named
        self._identity = identity
        self._tracker = tracker
        job = prepare(inputs, folder, method, hardware)
        job.engine.track = tracker.log
        self.sets = with_groups(inputs.audited[0], method, inputs.train)
        self.job, self.predictor = replace(job, dev=self.sets["dev"]), ModelPredictor(job.model)
        self.trained = Trained(inputs.train)
        self.ours: dict[str, SetResult] = {}
        self.theirs: dict[str, SetResult] = {}
        self.verdicts: list[Verdict] = [{"outcome": None, "sentence": log.wording.get()(NO_BASELINE)}]
        self._stress_cues: Sequence[Cue] = ()

    def train(self, adapting_epochs: int | None = None) -> None:
        shown = partial(redact.finding, named=self.named) if self.job.settings.redact else copy.copy
        self.trained = train_stages(self.method, self.job, shown=shown)
        traffic = self.inputs.traffic
        if not traffic:
            return
        if self.trained.is_plain and self.job.settings.baseline == "plain":
            self.trained.result = replace(self.trained.result, plain_model=self._copy_of_model())
        measured = self.sets[ANSWERS].examples if traffic.answers and ANSWERS in self.sets else None
        adapt = Adapt(traffic=traffic, measured=measured, epochs=adapting_epochs)
        self.trained = self.trained.followed_by(train_stages(adapt, self.job, "traffic", shown))

    def _copy_of_model(self) -> Classifier:
        model = self.job.model
        twin = self.job.load()
        twin.load_learned(model.learned())
        twin.model.config.update(model.task.stored())
        return twin

    def score(self) -> None:
        """Dev and the challenge sets. Without any of those, a comparison gets a stress set."""
        rows = self.job.rows
        settings = self.job.settings
        result = self.trained.result
        if settings.baseline and len(self.sets) == 1:
            self._stress_cues = result.cues or parse_cues(settings.avoid, rows, must_occur=False)
            stress = make_stress_set(self.job.dev, self._stress_cues, len(rows.classes))
            if stress:
                self.sets["stress"] = stress
        known = {"dev": self.trained.on_dev.probabilities} if self.trained.on_dev else {}
        if result.held_out_answers is not None:
            known[ANSWERS] = result.held_out_answers
        tuned_on = None if self.method.keeps_head else "dev"
        self.ours = score_sets(self.predictor, self.sets, settings, known, tuned_on=tuned_on)
        log.warning(*ignored_class_warnings(rows, self.ours["dev"].scores, settings.class_weight))

    def compare(self, baseline: Predictor, title: str, *, cues_are_named: bool) -> None:
        """Every set but dev gets a verdict, or else dev does."""
        settings = self.job.settings
        classes = self.job.rows.classes
        sets = {name: in_classes_of(title, baseline, classes, table) for name, table in self.sets.items()}
        tuned_on = "dev" if settings.baseline == "plain" else None
        if baseline is self.predictor:
            self.theirs = self.ours
        else:
            self.theirs = score_sets(baseline, sets, settings, tuned_on=tuned_on)
        verdicts = []
        for name in [name for name in self.sets if name != "dev"] or ["dev"]:
            is_stress_set = name not in self.inputs.sets
            verdict = judge(
                name, self.sets[name], self.ours, self.theirs, title, settings, "dev", is_stress_set=is_stress_set
            )
            if is_stress_set and not cues_are_named:
                plan = self.trained.result.plan
                specs = (plan and plan.unasked) or [cue.spec for cue in self._stress_cues]
                verdict = conditional(verdict, redact.cues(specs) if settings.redact else specs)
            if name == ANSWERS and self.trained.result.held_out_answers is not None:
                verdict = by_twins(verdict)
            verdicts.append(verdict)
        self.verdicts = worst_first(verdicts)

    def save(
        self,
        baseline_model: Classifier | None = None,
        repair: RepairRecord | None = None,
        seen_before: SeenRows | None = None,
    ) -> RunRecord:
        """`seen_before` are the rows that the model was trained on before this run."""
        result = self.trained.result
        with_bias = {}
        if result.bias_model:
            variant = registry.load(registry.WITH_BIAS)(self.job.model, result.bias_model, result.bias)
            with_bias = score_sets(variant, {"dev": self.job.dev}, self.job.settings)
        record = self._record(with_bias)
        if repair:
            record["repair"] = repair
        if self.job.settings.redact:
            record = redact.run(record, self.named)
        models = {"model": self.job.model, "bias_model": result.bias_model, "baseline_model": baseline_model}
        scored = self.ours | {f"{name} +bias": scores for name, scores in with_bias.items()}
        labelled = [rows for rows in self.inputs.labelled_training_rows() if not copies.is_repetitive(rows)]
        trained_rows = SeenRows.of(*labelled).union(seen_before or SeenRows.of())
        record = self.job.engine.hardware.on_main_process(lambda: self._write(record, models, scored, trained_rows))
        self._tracker.finish(record)
        return record

    def _record(self, with_bias: Results) -> RunRecord:
        job, trained, result = self.job, self.trained, self.trained.result
        tables = {"train": job.rows} | {name: table.examples for name, table in self.sets.items()}
        reasons = [log.wording.get()(describe(finding)) for finding in trained.findings]
        record: RunRecord = {
            "format": FORMAT,
            "settings": dict(vars(job.settings)),
            "method_version": self.method.version,
            "fingerprints": dict(self._identity["data"]),
            "classes": list(job.rows.classes),
            "columns": vars(job.rows.columns),
            "data": {name: self._summary(name, examples) for name, examples in tables.items()},
            "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
            "hardware": job.engine.hardware.summary() | {"path": job.model.path},
            "reused": job.engine.reused,
            "audit": self.inputs.audited[1],
            "bias": (result.bias | {"reasons": reasons} if reasons else result.bias) or None,
            "epochs": trained.epochs,
            "diagnostics": result.diagnostics,
            "metrics": _scores(self.ours),
            "metrics_with_bias": _scores(with_bias) or None,
            "baseline_metrics": _scores(self.theirs) or None,
            "verdict": self.verdicts[0],
            "verdicts": self.verdicts,
            "training_table": self.inputs.training_table,
            "warnings": log.warnings_so_far(),
            "seconds": round(time.monotonic() - self._started, 1),
        }
        if result.plan:
            record["plan"] = result.plan.to_json()
        if result.plan and result.plan.word_model:
            record["fingerprints"]["word model's"] = result.plan.word_model
        if result.causes:
            record["causes"] = list(result.causes)
        if trained.synthetic:
            record["made_rows"] = dict(Counter(filter(None, trained.synthetic[0].edits or ())))
        if trained.chosen_epoch:
            record["chosen_epoch"] = trained.chosen_epoch
        return cast(RunRecord, {**record, **job.model.task.stored()})

    def _summary(self, name: str, examples: Examples) -> TableSummary:
        parsed = ParsedTable(examples, self.inputs.skipped.get(name, ())).summary()
        return {
            **parsed,
            "fingerprint": examples.fingerprint(),
            "truncated": self.job.model.tokenize(examples, whole=name != "train").truncated,
        }

    def _write(
        self, record: RunRecord, models: Mapping[str, Classifier | None], scored: Results, trained_rows: SeenRows
    ) -> RunRecord:
        if self.job.settings.redact:
            pairs: Sequence[Notes] = ()
            synthetic = []
        else:
            pairs = self.trained.result.counter_pairs
            synthetic = self.trained.synthetic
        with self.folder.finishing(record) as staging:
            for name, model in models.items():
                if model:
                    model.to_stock()
                    saving.save(model.model, model.tokenizer, staging / name)
            files.write_text(staging / "model" / "README.md", pages.model_card(record))
            save_predictions(
                staging, {name: (result.predictions, result.examples.lines) for name, result in scored.items()}
            )
            save_trained_rows(staging, trained_rows)
            if pairs:
                writing.write(staging / "counter_pairs.csv", pairs, dict.fromkeys(pairs[0]))
            if synthetic:
                writing.write(staging / "made_rows.jsonl", synthetic_rows.records_of(synthetic), {})
            shown = synthetic_rows.samples(synthetic[0], self.job.rows) if synthetic else {}
            files.write_text(staging / "report.html", pages.run_page(record, pairs, shown))
        return self.folder.read()


def _scores(results: Results) -> dict[str, Scores]:
    return {name: result.scores for name, result in results.items()}


def prepare(inputs: Inputs, folder: RunFolder, method: Method, hardware: Hardware) -> Job:
    """Load the encoder, and settle what depends on it: the rate, the length and the tokens."""
    examples = inputs.train
    settings = method.effective_settings
    log.info(f"Loading {settings.model}.")
    if method.keeps_head:
        model = loading.load_to_repair(settings.model, hardware)
    else:
        model = loading.load_encoder(
            settings.model, examples.classes, hardware, settings.seed, reads_chats=examples.has_chats
        )
        loading.adapt_to_labels(model, examples)
        log.warning(*loading.replaced_head_warnings(settings.model, examples.classes))
    loading.for_training(model, settings)
    limit = loading.position_limit(model.model)
    if settings.max_length and settings.max_length > limit:
        raise InputError(f"`max_length` must lie in [8, {limit}] for {settings.model}, not {settings.max_length}.")
    length = settings.max_length or tokens.choose_length(model.tokenizer, examples, limit)
    if method.keeps_head:
        readable = max(length, model.tokenizer.model_max_length)
    else:
        readable = settings.max_length or max(length, min(limit, tokens.LONGEST_CHOSEN))
    model.tokenizer.model_max_length, model.training_length = readable, length
    settings = replace(settings, max_length=length, lr=settings.lr or loading.default_rate(model, settings.lora))
    machine = "{device} ({precision}, threads: {threads}, processes: {processes})".format(**hardware.summary())
    log.info(f"{method.name} on {machine}, {model.path} path; learning rate {settings.lr:g}.")
    tokens.warn_of_poor_vocabulary(model.tokenizer, examples, settings.model)
    if length < limit:
        fix = "Raise `max_length`."
    else:
        fix = "Shorten them, or use a long-context `model`."
    tokens.report_truncation(examples.name, model.tokenize(examples).truncated, len(examples), length, fix)

    epochs = method.cost(len(examples))
    scored = sum(len(table.examples) for table in inputs.sets.values())
    baseline = settings.baseline
    if baseline == "plain":
        epochs = epochs + settings.epochs
        scored = 2 * scored
    scored += (settings.epochs - 1) * len(inputs.sets["dev"].examples)
    rows = epochs * len(examples) + 1.5 * PASS_COST * scored + (work(inputs.traffic, model) if inputs.traffic else 0)
    estimate = TimeEstimate(rows, advises=baseline != settings.model)
    cache = Cache(folder.resume, cache_folder() if settings.cache else None)
    engine = Engine(TrainConfig.of(settings), hardware, cache, readable, estimate)
    return Job(
        model,
        examples,
        inputs.sets["dev"],
        settings,
        engine,
        inputs.traffic.spare_answers() if inputs.traffic else None,
    )
