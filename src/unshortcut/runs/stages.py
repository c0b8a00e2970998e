"""A run from end to end: tokens, bias, training, scores, verdict."""

import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from unshortcut import console
from unshortcut.bias.calibration import calibrate
from unshortcut.bias.source import assess
from unshortcut.encoder.classifier import Classifier
from unshortcut.encoder.hardware import Hardware, explaining_memory
from unshortcut.encoder.tokens import Tokens
from unshortcut.methods.method import Method
from unshortcut.objectives.poe import ProductOfExperts
from unshortcut.runs import baseline, results
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import Inputs, Scored
from unshortcut.runs.predictor import Outcome, Predictor
from unshortcut.runs.preparation import prepare
from unshortcut.scoring.metrics import score
from unshortcut.scoring.verdict import NO_BASELINE, verdict
from unshortcut.settings import Training
from unshortcut.shortcuts.pairs import rank_pairs
from unshortcut.training import signals
from unshortcut.training.job import Job
from unshortcut.training.loop import History, Loop
from unshortcut.training.objective import Objective

_LESS_MEMORY = (
    "What was saved is whole: run the same command with a larger --accumulation to go on, "
    "or start again with a smaller --max-length or --model."
)


def train(inputs: Inputs, folder: RunFolder, method: Method, settings: Training, warnings: list[str]) -> dict[str, Any]:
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
            advice = f"Stopped. Run the same command again to go on from what is saved in {folder.path}."
            raise signals.Interrupted(getattr(stop, "number", 2), advice) from None


def _run(
    inputs: Inputs, folder: RunFolder, method: Method, settings: Training, hardware: Hardware, warnings: list[str]
) -> dict[str, Any]:
    started = time.monotonic()
    classifier, job = prepare(inputs, folder, method, settings, hardware)
    inputs, audit = inputs.surveyed
    dev = inputs.scored["dev"]
    theirs = baseline.of_users_model(inputs, settings, hardware) if settings.baseline not in (None, "plain") else {}

    objective, tokens, bias_notes, bias_model = _objective(classifier, job, method)
    with inputs.train.parked():
        epochs, on_dev = _fit(classifier, objective, replace(job, tokens=tokens), dev)
        diagnostics, candidates = objective.after_training(classifier), objective.found.get("pairs", [])
        del objective  # and g with it

    predictor = Predictor(classifier)
    ours = {name: on_dev if table is dev else predictor.assess(table) for name, table in inputs.scored.items()}
    with_bias = bias_model and Predictor(classifier, bias_model, bias_notes.get("calibration")).assess(dev)
    if settings.baseline == "plain":
        theirs = baseline.of_plain(inputs, job)
    judged = {"outcome": None, "sentence": NO_BASELINE}
    if theirs:
        answers = [{name: outcome.answers for name, outcome in own.items()} for own in (ours, theirs)]
        judged = verdict(answers[0], answers[1], dev.slices["difficulty"]["hard"], str(settings.baseline))

    record = results.describe(job, classifier, ours) | {
        "audit": audit,
        "bias": bias_notes or None,
        "epochs": epochs,
        "diagnostics": diagnostics,
        "metrics": {name: outcome.scores for name, outcome in ours.items()},
        "metrics_with_bias": with_bias and {"dev": with_bias.scores},
        "baseline_metrics": {name: outcome.scores for name, outcome in theirs.items()} or None,
        "verdict": judged,
        "warnings": list(dict.fromkeys(warnings)),
        "seconds": round(time.monotonic() - started, 1),
    }
    kept = ours | ({"dev +bias": with_bias} if with_bias else {})
    pairs = rank_pairs(inputs.train, candidates)
    return hardware.first_does(lambda: results.write(folder, record, classifier, bias_model, kept, pairs))


def _objective(
    classifier: Classifier, job: Job, method: Method
) -> tuple[Objective, Tokens, dict[str, Any], Classifier | None]:
    """The objective, the tokens to train on, notes on the bias model, and that model if the run is to keep it."""
    build: Any = method.objective
    job.hardware.seed(job.settings.seed)
    if method.source is None:
        return build(), job.tokens, {}, None
    bias = method.source(job).checked(job)
    if job.settings.calibrate or method.source.always_calibrated:
        bias = calibrate(bias, job.labels, balanced=job.settings.class_weight == "balanced")
    notes = assess(bias, job.labels)
    if bias.rows:
        job = replace(job, tokens=classifier.tokens_of(bias.rows))
    if build is ProductOfExperts and not bias.logits.any():  # plain training, to the last bit
        return Objective(), job.tokens, notes, None
    job.hardware.seed(job.settings.seed)
    return build(job, bias), job.tokens, notes, bias.model if job.settings.keep_bias_model else None


def _fit(classifier: Classifier, objective: Objective, job: Job, dev: Scored) -> tuple[History, Outcome]:
    """Train the main model, scoring dev after each epoch."""
    if job.checkpoints("main").exist():
        job.reused.append("main")
    predictor = Predictor(classifier)
    last = None

    def after_epoch(entry: dict[str, Any]) -> None:
        nonlocal last
        last = predictor.probabilities([classifier.tokens_of(dev.rows)], "Scoring dev")
        entry["dev"] = scores = score(dev.answers(last))
        console.notice(
            f"Epoch {entry['epoch']}: loss {entry['loss']:.4f}, dev accuracy {scores['accuracy']:.1%}, "
            f"macro-F1 {scores['macro_f1']:.1%}."
        )

    loop = Loop(classifier, objective, job.plan("Training", classifier, job.tokens), job.checkpoints("main"))
    return loop.run(job.estimate.step, after_epoch), predictor.assess(dev, last)
