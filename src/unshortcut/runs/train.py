"""A run from start to finish: load the encoder, train the method's stages, score, compare with a baseline, save."""

import platform
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import version

import torch

from unshortcut import files, log
from unshortcut.cues.treatment import Treatment
from unshortcut.data import Examples, ParsedTable, labels, writing
from unshortcut.errors import InputError, Interrupted, listed
from unshortcut.evaluation.metrics import ignored_class_warnings
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.evaluation.verdict import NO_BASELINE, verdict
from unshortcut.methods import registry
from unshortcut.methods.base import Method
from unshortcut.models import Classifier, Hardware, loading, saving, tokens
from unshortcut.models.hardware import explaining_memory
from unshortcut.models.predictor import ModelPredictor, SetResult
from unshortcut.records import RunRecord, TableSummary, Verdict
from unshortcut.report import pages
from unshortcut.report.findings import describe
from unshortcut.runs import made
from unshortcut.runs.folder import FORMAT, RunFolder, TrainedModel, save_predictions
from unshortcut.runs.inputs import Inputs
from unshortcut.runs.settings import RunSettings
from unshortcut.runs.stages import Trained, train_stages, with_groups
from unshortcut.training import PASS_COST, Engine, Stage
from unshortcut.training.engine import TimeEstimate
from unshortcut.training.loop import interruptible
from unshortcut.training.storage import Cache, cache_folder

Results = dict[str, SetResult]

_PACKAGES = ("unshortcut", "torch", "transformers")
_LESS_MEMORY = (
    "What was saved is whole: run it again with a larger `accumulation` to go on, "
    "or start again with a smaller `max_length` or `model`."
)


@torch.inference_mode(False)  # this also turns gradients on, whatever the caller's mode
def train(inputs: Inputs, folder: RunFolder, method: Method, settings: RunSettings, warnings: list[str]) -> RunRecord:
    """Make the run, or resume it. `warnings` is the list that `log.reporting` fills."""
    hardware = Hardware.choose(settings.hardware, distributed=True)
    if not settings.run.overwrite and (stored := hardware.on_main_process(folder.unfinished_data)) is not None:
        method = method.resuming(stored)
    identity = settings.affecting_result(), inputs.fingerprints() | method.fingerprints()
    with ExitStack() as stack:
        hardware.on_main_process(lambda: stack.enter_context(folder.claimed(*identity, settings.run.overwrite)))
        try:
            with torch.random.fork_rng(devices=[]), interruptible(), explaining_memory(_LESS_MEMORY):
                return _run(inputs, folder, method, settings, hardware, warnings)
        except KeyboardInterrupt as stop:
            advice = f"Stopped. Run the same command again to go on from what is saved in {folder.path}."
            raise Interrupted(getattr(stop, "number", 2), advice) from None


def _run(
    inputs: Inputs, folder: RunFolder, method: Method, settings: RunSettings, hardware: Hardware, warnings: list[str]
) -> RunRecord:
    started, examples, baseline_name = time.monotonic(), inputs.train, settings.run.baseline
    model, engine = prepare(inputs, folder, method, settings, hardware)
    sets, audit = inputs.audited
    sets = with_groups(sets, method, examples)
    baseline = {}
    if baseline_name and baseline_name != "plain":  # first, so that a model that does not fit is refused at once
        baseline = _evaluate_other_model(baseline_name, examples, sets, hardware)

    trained = train_stages(model, method, examples, sets["dev"], engine)
    result, on_dev = trained.result, trained.on_dev

    predictor = ModelPredictor(model)
    ours = {name: predictor.evaluate(each, on_dev if name == "dev" else None) for name, each in sets.items()}
    with_bias = {}
    if result.bias_model:
        variant = registry.load(registry.WITH_BIAS)(model, result.bias_model, result.bias)
        with_bias["dev"] = variant.evaluate(sets["dev"])
    log.warning(*ignored_class_warnings(examples, ours["dev"].scores, engine.config.class_weight))
    if baseline_name == "plain" and trained.is_plain:  # trained again, it could only differ by a GPU's rounding
        baseline = ours
    elif baseline_name == "plain":
        plain = engine.load(examples.classes)
        if method.selects_by_worst_group:  # the baseline gets the same help
            train_stages(plain, Method(selects_by_worst_group=True), examples, sets["dev"], engine, "baseline")
        else:
            engine.fit_cached(plain, Stage(Treatment(examples), name="plain"))
        baseline = {name: ModelPredictor(plain).evaluate(each) for name, each in sets.items()}
    judged: Verdict = {"outcome": None, "sentence": log.wording.get()(NO_BASELINE)}
    if baseline_name:
        mine, other = ({name: each.predictions for name, each in results.items()} for results in (ours, baseline))
        judged = verdict(mine, other, sets["dev"].slices["difficulty"]["hard"], baseline_name)

    def summary(name: str, table: Examples) -> TableSummary:
        parsed = ParsedTable(table, inputs.skipped[name]).summary()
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
    if trained.chosen_epoch:
        record["chosen_epoch"] = trained.chosen_epoch
    scored = ours | {f"{name} +bias": each for name, each in with_bias.items()}
    return hardware.on_main_process(lambda: _save(folder, record, model, trained, scored))


def prepare(
    inputs: Inputs, folder: RunFolder, method: Method, settings: RunSettings, hardware: Hardware
) -> tuple[Classifier, Engine]:
    """Load the encoder, and settle what depends on it: the rate, the length and the tokens."""
    examples, config = inputs.train, settings.train
    log.info(f"Loading {config.model}.")
    model = loading.load_encoder(config.model, examples.classes, hardware, config.seed)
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
    if settings.run.baseline == "plain":
        epochs, scored = epochs + config.epochs, 2 * scored
    scored += (config.epochs - 1) * len(inputs.sets["dev"].examples)
    estimate = TimeEstimate(epochs * len(examples) + 1.5 * PASS_COST * scored)
    return model, Engine(config, hardware, Cache(folder.resume, cache_folder() if config.cache else None), estimate)


def _evaluate_other_model(name: str, train: Examples, sets: dict[str, EvalSet], hardware: Hardware) -> Results:
    predictor = ModelPredictor(loading.load_trained(TrainedModel.find(name).name, hardware))
    positions = [labels.by_name(label, predictor.classes) for label in train.classes]
    if not all(positions):
        raise InputError(
            f"`baseline` {name} has no class {train.classes[positions.index([])]!r}, only {listed(predictor.classes)}. "
            "Give its classes the table's names (id2label in its config.json)."
        )

    def translated(table: EvalSet) -> EvalSet:
        class_map = [sorted({at for one in ours for at in positions[one]}) for ours in table.class_map]
        return replace(table, class_map=class_map)

    return {key: predictor.evaluate(translated(each)) for key, each in sets.items()}


def _save(folder: RunFolder, record: RunRecord, model: Classifier, trained: Trained, scored: Results) -> RunRecord:
    result = trained.result
    with folder.finishing(record) as staging:
        saving.save(model.model, model.tokenizer, staging / "model")
        files.write_text(staging / "model" / "README.md", pages.model_card(record))
        if result.bias_model:
            saving.save(result.bias_model.model, result.bias_model.tokenizer, staging / "bias_model")
        save_predictions(staging, {name: (each.predictions, each.examples.lines) for name, each in scored.items()})
        if pairs := result.counter_pairs:
            writing.write(staging / "counter_pairs.csv", pairs, dict.fromkeys(pairs[0]))
        if trained.made:
            writing.write(staging / "made_rows.jsonl", made.made_rows(trained.made), {})
        shown = made.samples(trained.made[0], trained.examples) if trained.made else {}
        files.write_text(staging / "report.html", pages.run_page(record, pairs, shown))
    return folder.read()
