"""A run from end to end: tokens, bias, training, scores, results."""

import platform
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

import torch

from unshortcut import console
from unshortcut.bias.calibration import calibrate
from unshortcut.bias.source import assess
from unshortcut.encoder import loading, tokens
from unshortcut.encoder.classifier import Classifier
from unshortcut.encoder.hardware import Hardware, explaining_memory
from unshortcut.errors import InputError
from unshortcut.methods.method import Method
from unshortcut.runs import results
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import Inputs
from unshortcut.runs.predictor import Predictor
from unshortcut.scoring.metrics import score
from unshortcut.settings import Training
from unshortcut.training import cache, signals
from unshortcut.training.estimate import PASS_COST, Estimate
from unshortcut.training.job import Job
from unshortcut.training.loop import Loop
from unshortcut.training.objective import Objective

_LESS_MEMORY = (
    "Run the same command with a larger --accumulation to go on, or start again with a smaller --max-length."
)


def train(
    inputs: Inputs, folder: RunFolder, method: Method, settings: Training, warnings: list[str]
) -> dict[str, Any]:
    """Returns the run's record."""
    hardware = Hardware.choose(settings, together=True)
    identity = settings.shaping_result(), inputs.fingerprints() | method.fingerprints(settings)
    with ExitStack() as stack:
        hardware.first_does(lambda: stack.enter_context(folder.claimed(*identity, settings.overwrite)))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        try:
            with signals.interruptible(), explaining_memory(_LESS_MEMORY):
                return _run(inputs, folder, method, settings, hardware, warnings)
        except KeyboardInterrupt as stop:
            advice = f"Stopped. Run the same command again to go on from the state saved in {folder.path}."
            raise signals.Interrupted(getattr(stop, "number", 2), advice) from None


def _run(
    inputs: Inputs,
    folder: RunFolder,
    method: Method,
    settings: Training,
    hardware: Hardware,
    warnings: list[str],
) -> dict[str, Any]:
    started = time.monotonic()
    classifier, job = _prepare(inputs, folder, method, settings, hardware)
    settings, dev = job.settings, inputs.scored["dev"]
    objective, bias_notes, bias_model = _objective(job, method)
    predictor = Predictor(classifier)
    dev_tokens = predictor.tokenize(dev.rows.texts, dev.rows.pairs, "Tokenising")
    last_dev = []

    def after_epoch(entry: dict[str, Any]) -> None:
        last_dev[:] = [predictor.probabilities(dev_tokens, "Scoring dev")]
        entry["dev"] = scores = score(dev.answers(last_dev[0]))
        console.notice(
            f"Epoch {entry['epoch']}: loss {entry['loss']:.4f}, dev accuracy {scores['accuracy']:.1%}, "
            f"macro-F1 {scores['macro_f1']:.1%}."
        )

    with inputs.train.parked():
        loop = Loop(
            classifier, objective, job.plan("Training", classifier, job.tokens), job.checkpoints("main")
        )
        epochs = loop.run(job.estimate.step, after_epoch)
        diagnostics = objective.after_training(classifier)
        del loop, objective

    outcomes = {}
    for name, table in inputs.scored.items():
        known = (dev_tokens, last_dev[0]) if name == "dev" and last_dev else None
        outcomes[name] = predictor.assess(table, known)
    with_bias = bias_model and Predictor(classifier, bias_model, bias_notes.get("calibration")).assess(dev)
    record = {
        "settings": asdict(settings),
        "classes": list(inputs.train.classes),
        "columns": asdict(inputs.train.columns),
        "data": {
            "train": results.describe(inputs.train, job.tokens.truncated),
            **{
                name: results.describe(table.rows, outcomes[name].truncated)
                for name, table in inputs.scored.items()
            },
        },
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("unshortcut", "torch", "transformers")},
        "hardware": hardware.summary() | {"path": classifier.path},
        "bias": bias_notes or None,
        "epochs": epochs,
        "diagnostics": diagnostics,
        "metrics": {name: outcome.scores for name, outcome in outcomes.items()},
        "metrics_with_bias": with_bias and {"dev": with_bias.scores},
        "warnings": warnings,
        "reused": job.reused,
        "seconds": round(time.monotonic() - started, 1),
    }
    kept = outcomes | ({"dev +bias": with_bias} if with_bias else {})
    return hardware.first_does(lambda: results.write(folder, record, classifier, bias_model, kept))


def _prepare(
    inputs: Inputs, folder: RunFolder, method: Method, settings: Training, hardware: Hardware
) -> tuple[Classifier, Job]:
    """Load the encoder, and settle what depends on it: the rate, the length and the tokens."""
    rows = inputs.train
    console.notice(f"Loading {settings.model}.")
    classifier = loading.load_encoder(settings.model, rows.classes, hardware, settings, settings.seed)
    if loading.is_fine_tuned(base := settings.bias_model or settings.model) and method.source:
        console.warn(
            f"{base} is already fine-tuned, so a bias model made from it may know the task and not just its "
            "shortcuts. Give --bias-model the pretrained encoder that it came from."
        )
    limit = loading.position_limit(classifier.model)
    if settings.max_length and settings.max_length > limit:
        raise InputError(
            f"--max-length must lie in [8, {limit}] for {settings.model}, not {settings.max_length}."
        )
    length = settings.max_length or tokens.choose_length(classifier.tokenizer, rows, limit)
    classifier.tokenizer.model_max_length = length
    settings = replace(
        settings,
        max_length=length,
        lr=settings.lr or loading.default_rate(classifier),
        retrospection=method.retrospection,
    )
    console.notice(
        "{method} on {device} ({precision}, {threads} threads{others}), {path} path; rate {lr:g}.".format(
            **hardware.summary(),
            others=f", {hardware.processes} processes" if hardware.processes > 1 else "",
            method=settings.method,
            path=classifier.path,
            lr=settings.lr,
        )
    )
    if method.retrospection and settings.epochs == 1:
        console.warn("Retrospection runs between epochs, so with --epochs 1 it never does. Give 2 or more.")
    tokens.warn_of_shredding(classifier.tokenizer, rows, settings.model)
    encoded = tokens.tokenize(classifier.tokenizer, rows.texts, rows.pairs, "Tokenising")
    fix = "Raise --max-length." if length < limit else "Shorten them, or use a long-context --model."
    tokens.report_truncation(rows.name, encoded.truncated, len(rows), length, fix)
    scored = sum(len(table.rows) for table in inputs.scored.values()) + (settings.epochs - 1) * len(
        inputs.scored["dev"].rows
    )
    estimate = Estimate(len(rows) * method.cost(len(rows), settings) + 2 * PASS_COST * scored, hardware)
    store = cache.Cache(folder.resume, cache.shared_folder() if settings.cache else None)
    return classifier, Job(rows, encoded, classifier.head.in_features, settings, hardware, store, estimate)


def _objective(job: Job, method: Method) -> tuple[Objective, dict[str, Any], Classifier | None]:
    """The objective, what to record of its bias model, and that model if the run is to keep it."""
    job.hardware.seed(job.settings.seed)
    if method.source is None:
        return method.objective(), {}, None
    bias = method.source(job).checked(job)
    if job.settings.calibrate or method.source.always_calibrated:
        bias = calibrate(bias, job.labels)
    notes = assess(bias, job.labels)
    job.hardware.seed(job.settings.seed)
    return method.objective(job, bias), notes, bias.model if job.settings.keep_bias_model else None
