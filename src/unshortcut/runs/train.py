"""A run from start to finish: load the encoder, train the method's stages, score, compare with a baseline, save."""

import platform
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib.metadata import version

import torch

from unshortcut import files, log, signals
from unshortcut.cues.cue import Cue
from unshortcut.cues.treatment import Treatment
from unshortcut.data import Examples, ParsedTable, writing
from unshortcut.errors import InputError, Interrupted
from unshortcut.evaluation.metrics import ignored_class_warnings
from unshortcut.evaluation.predictions import EvalSet, Predictor
from unshortcut.evaluation.verdict import NO_BASELINE
from unshortcut.methods import registry
from unshortcut.methods.base import Method
from unshortcut.models import Classifier, Hardware, loading, saving, tokens
from unshortcut.models.hardware import explaining_memory
from unshortcut.models.predictor import ModelPredictor
from unshortcut.records import RepairRecord, RunRecord, TableSummary, Verdict
from unshortcut.report import pages, redact
from unshortcut.report.findings import describe
from unshortcut.runs import made
from unshortcut.runs.folder import FORMAT, RunFolder, save_predictions
from unshortcut.runs.inputs import Inputs
from unshortcut.runs.judging import Results, in_classes_of, judge, make_stress_set, score_set
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.settings import RunSettings
from unshortcut.runs.stages import Trained, train_stages, with_groups
from unshortcut.runs.tracking import Tracker
from unshortcut.training import PASS_COST, Engine, Stage
from unshortcut.training.engine import TimeEstimate
from unshortcut.training.storage import Cache, cache_folder

Check = Callable[[Predictor, Examples], RepairRecord]  # of the trained model, on dev

_PACKAGES = ("unshortcut", "torch", "transformers")
_LESS_MEMORY = (
    "What was saved is whole: run it again with a larger `accumulation` to go on, "
    "or start again with a smaller `max_length` or `model`."
)


@torch.inference_mode(False)  # this also turns gradients on, whatever the caller's mode
def train(
    inputs: Inputs,
    folder: RunFolder,
    method: Method,
    settings: RunSettings,
    warnings: list[str],
    check: Check | None = None,
    named: Sequence[str] | None = None,
) -> RunRecord:
    """Make the run, or resume it. `warnings` is the list that `log.reporting` fills."""
    hardware = replace(Hardware.choose(settings.hardware, distributed=True), accumulation=settings.train.accumulation)
    if not settings.run.overwrite and (stored := hardware.on_main_process(folder.unfinished_data)) is not None:
        method = method.resuming(stored)
    identity = settings.affecting_result(), inputs.fingerprints() | method.fingerprints()
    with ExitStack() as stack:
        tracker = Tracker(settings.tracking.report_to if log.is_main_process() else (), folder.path)
        hardware.on_main_process(lambda: stack.enter_context(folder.claimed(*identity, settings.run.overwrite)))
        try:
            with torch.random.fork_rng(devices=[]), signals.interruptible(), explaining_memory(_LESS_MEMORY):
                hardware.on_main_process(lambda: stack.enter_context(tracker.running()))
                named = settings.options.avoid if named is None else named
                record = _run(inputs, folder, method, settings, hardware, warnings, check, named, tracker)
                tracker.finish(record)
                return record
        except KeyboardInterrupt as stop:
            advice = f"Stopped. Run the same command again to go on from what is saved in {folder.path}."
            raise Interrupted(getattr(stop, "number", 2), advice) from None


def _run(
    inputs: Inputs,
    folder: RunFolder,
    method: Method,
    settings: RunSettings,
    hardware: Hardware,
    warnings: list[str],
    check: Check | None,
    named: Sequence[str],
    tracker: Tracker,
) -> RunRecord:
    started, examples, baseline_name = time.monotonic(), inputs.train, settings.run.baseline
    model, engine = prepare(inputs, folder, method, settings, hardware)
    engine.track = tracker.log
    sets, audit = inputs.audited
    sets = with_groups(sets, method, examples)
    other = None
    if baseline_name and baseline_name != "plain":  # first, so that a model that does not fit is refused at once
        other = GivenModel(baseline_name, settings.hardware).predictor
        in_classes_of(baseline_name, other, examples.classes, sets["dev"])
        if (other.thresholds is not None) != model.is_multi_label:
            raise InputError(
                f"Only one of `baseline` {baseline_name} and {examples.name} is multi-label. Choose another."
            )

    is_redacted = settings.report.redact
    shown = partial(redact.finding, named=named) if is_redacted else lambda finding: finding
    trained = train_stages(model, method, examples, sets["dev"], engine, shown=shown)
    result, predictor = trained.result, ModelPredictor(model)

    if baseline_name and len(sets) == 1:
        cues = result.cues or [Cue.parse(spec, examples, must_occur=False) for spec in settings.options.avoid]
        sets |= {"stress": stress} if (stress := make_stress_set(sets["dev"], cues, len(examples.classes))) else {}
    ours = {name: score_set(predictor, each, trained.on_dev if name == "dev" else None) for name, each in sets.items()}
    with_bias = {}
    if result.bias_model:
        variant = registry.load(registry.WITH_BIAS)(model, result.bias_model, result.bias)
        with_bias["dev"] = score_set(variant, sets["dev"])
    log.warning(*ignored_class_warnings(examples, ours["dev"].scores, engine.config.class_weight))

    plain, baseline = None, {}
    judged: Verdict = {"outcome": None, "sentence": log.wording.get()(NO_BASELINE)}
    if baseline_name:
        if other is None:  # a plain run that was trained again could only differ by a GPU's rounding
            other = ModelPredictor(
                plain := model if trained.is_plain else _train_plain(method, examples, sets["dev"], engine)
            )
        for name, each in sets.items():
            baseline[name] = (
                ours[name]
                if plain is model
                else score_set(other, in_classes_of(baseline_name, other, examples.classes, each))
            )
        name, title = [*sets, "dev"][1], "the original model" if check else baseline_name
        judged = judge(
            name, sets[name], ours, baseline, title, settings.verdict.metric, "dev", is_made=name not in inputs.sets
        )

    def summary(name: str, table: Examples) -> TableSummary:
        parsed = ParsedTable(table, inputs.skipped.get(name, ())).summary()
        return {**parsed, "fingerprint": table.fingerprint(), "truncated": model.tokenize(table).truncated}

    reasons = [log.wording.get()(describe(finding)) for finding in trained.findings]
    record: RunRecord = {
        "format": FORMAT,
        "settings": settings.flat() | vars(engine.config) | vars(method.effective_options),
        "classes": list(examples.classes),
        "columns": vars(examples.columns),
        "data": {"train": summary("train", examples)} | {name: summary(name, sets[name].examples) for name in sets},
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "hardware": hardware.summary() | {"path": model.path},
        "reused": engine.reused,
        "audit": audit,
        "bias": (result.bias | {"reasons": reasons} if reasons else result.bias) or None,
        "epochs": trained.epochs,
        "diagnostics": result.diagnostics,
        "metrics": {name: each.scores for name, each in ours.items()},
        "metrics_with_bias": {name: each.scores for name, each in with_bias.items()} or None,
        "baseline_metrics": {name: each.scores for name, each in baseline.items()} or None,
        "verdict": judged,
        "warnings": list(dict.fromkeys(warnings)),
        "seconds": round(time.monotonic() - started, 1),
    }
    if trained.made:
        record["made_rows"] = dict(Counter(filter(None, trained.made[0].edits or ())))
    if model.is_multi_label:
        record["thresholds"] = model.model.config.thresholds
    if trained.chosen_epoch:
        record["chosen_epoch"] = trained.chosen_epoch
    if check:
        record["repair"] = check(predictor, sets["dev"].examples)
    if is_redacted:
        record, trained = redact.run(record, named), replace(trained, made=[], result=replace(result, counter_pairs=()))
    models = {"model": model, "bias_model": result.bias_model, "baseline_model": plain}
    scored = ours | {f"{name} +bias": each for name, each in with_bias.items()}
    return hardware.on_main_process(lambda: _save(folder, record, models, trained, scored))


def prepare(
    inputs: Inputs, folder: RunFolder, method: Method, settings: RunSettings, hardware: Hardware
) -> tuple[Classifier, Engine]:
    """Load the encoder, and settle what depends on it: the rate, the length and the tokens."""
    examples, config = inputs.train, settings.train
    log.info(f"Loading {config.model}.")
    model = loading.load_encoder(config.model, examples.classes, hardware, config.seed)
    loading.adapt_to_labels(model, examples)
    log.warning(*loading.replaced_head_warnings(config.model, examples.classes))
    limit = loading.position_limit(model.model)
    if config.max_length and config.max_length > limit:
        raise InputError(f"`max_length` must lie in [8, {limit}] for {config.model}, not {config.max_length}.")
    length = config.max_length or tokens.choose_length(model.tokenizer, examples, limit)
    model.tokenizer.model_max_length = length
    config = replace(config, max_length=length, lr=config.lr or loading.default_rate(model))
    machine = "{device} ({precision}, threads: {threads}, processes: {processes})".format(**hardware.summary())
    log.info(f"{method.name} on {machine}, {model.path} path; learning rate {config.lr:g}.")
    tokens.warn_of_poor_vocabulary(model.tokenizer, examples, config.model)
    fix = "Raise `max_length`." if length < limit else "Shorten them, or use a long-context `model`."
    tokens.report_truncation(examples.name, model.tokenize(examples).truncated, len(examples), length, fix)

    epochs, scored = method.cost(len(examples), config), sum(len(each.examples) for each in inputs.sets.values())
    if (baseline := settings.run.baseline) == "plain":
        epochs, scored = epochs + config.epochs, 2 * scored
    scored += (config.epochs - 1) * len(inputs.sets["dev"].examples)
    estimate = TimeEstimate(epochs * len(examples) + 1.5 * PASS_COST * scored, advises=baseline != config.model)
    return model, Engine(config, hardware, Cache(folder.resume, cache_folder() if config.cache else None), estimate)


def _train_plain(method: Method, examples: Examples, dev: EvalSet, engine: Engine) -> Classifier:
    plain = loading.adapt_to_labels(engine.load(examples.classes), examples)
    if method.selects_by_worst_group or engine.config.keep_best or plain.is_multi_label:  # it gets the same help
        train_stages(
            plain, Method(selects_by_worst_group=method.selects_by_worst_group), examples, dev, engine, "baseline"
        )
    else:
        engine.fit_cached(plain, Stage(Treatment(examples), name="plain"))
    return plain


def _save(
    folder: RunFolder, record: RunRecord, models: dict[str, Classifier | None], trained: Trained, scored: Results
) -> RunRecord:
    result = trained.result
    with folder.finishing(record) as staging:
        for name, model in models.items():
            if model:
                saving.save(model.model, model.tokenizer, staging / name)
        files.write_text(staging / "model" / "README.md", pages.model_card(record))
        save_predictions(staging, {name: (each.predictions, each.examples.lines) for name, each in scored.items()})
        if pairs := result.counter_pairs:
            writing.write(staging / "counter_pairs.csv", pairs, dict.fromkeys(pairs[0]))
        if trained.made:
            writing.write(staging / "made_rows.jsonl", made.made_rows(trained.made), {})
        shown = made.samples(trained.made[0], trained.examples) if trained.made else {}
        files.write_text(staging / "report.html", pages.run_page(record, pairs, shown))
    return folder.read()
