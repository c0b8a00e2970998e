"""Load the encoder, and settle what depends on it: the rate, the length and the tokens."""

from dataclasses import replace

import numpy as np

from unshortcut import console
from unshortcut.bias.one_text import OneText
from unshortcut.bias.shallow import Shallow
from unshortcut.encoder import loading, tokens
from unshortcut.encoder.classifier import Classifier
from unshortcut.encoder.hardware import Hardware
from unshortcut.errors import InputError
from unshortcut.methods.method import Method
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import Inputs
from unshortcut.settings import Training
from unshortcut.training import cache
from unshortcut.training.estimate import PASS_COST, Estimate
from unshortcut.training.job import Job


def prepare(
    inputs: Inputs, folder: RunFolder, method: Method, settings: Training, hardware: Hardware
) -> tuple[Classifier, Job]:
    rows = inputs.train
    console.notice(f"Loading {settings.model}.")
    classifier = loading.load_encoder(settings.model, rows.classes, hardware, settings, settings.seed)
    limit = loading.position_limit(classifier.model)
    if settings.max_length and settings.max_length > limit:
        raise InputError(f"--max-length must lie in [8, {limit}] for {settings.model}, not {settings.max_length}.")
    length = settings.max_length or tokens.choose_length(classifier.tokenizer, rows, limit)
    classifier.tokenizer.model_max_length = length
    rate = settings.lr or loading.default_rate(classifier)
    settings = replace(settings, max_length=length, lr=rate, retrospection=method.retrospection)
    machine = hardware.summary()
    processes = f", {hardware.processes} processes" if hardware.processes > 1 else ""
    console.notice(
        f"{settings.method} on {machine['device']} ({machine['precision']}, threads: {machine['threads']}{processes}), "
        f"{classifier.path} path; learning rate {rate:g}."
    )
    _warn_of_method(method, settings)
    tokens.warn_of_shredding(classifier.tokenizer, rows, settings.model)
    encoded = classifier.tokens_of(rows)
    fix = "Raise --max-length." if length < limit else "Shorten them, or use a long-context --model."
    tokens.report_truncation(rows.name, encoded.truncated, len(rows), length, fix)
    store = cache.Cache(folder.resume, cache.shared_folder() if settings.cache else None)
    estimate = Estimate(_work(inputs, method, settings), hardware)
    # Balanced weights take the prior away themselves.
    prior = np.bincount(rows.labels) / len(rows) if settings.class_weight == "balanced" else inputs.dev_prior()
    width = classifier.head.in_features
    return classifier, Job(rows, encoded, classifier.tokenizer, width, prior, settings, hardware, store, estimate)


def _warn_of_method(method: Method, settings: Training) -> None:
    base = settings.bias_model or settings.model
    if isinstance(method.source, Shallow | OneText) and loading.is_fine_tuned(base):
        console.warn(
            f"{base} is already fine-tuned, so a bias model made from it may know the task and not just its "
            "shortcuts. Give --bias-model the pretrained encoder that it came from."
        )
    if method.retrospection and settings.epochs == 1:
        console.warn("Retrospection runs between epochs, so with --epochs 1 it never does. Give 2 or more.")


def _work(inputs: Inputs, method: Method, settings: Training) -> float:
    """The run's cost, in training rows."""
    size, with_plain = len(inputs.train), settings.baseline == "plain"
    scored = sum(len(table.rows) for table in inputs.scored.values()) * (1 + with_plain)
    scored += (settings.epochs - 1) * len(inputs.scored["dev"].rows)
    return size * (method.cost(size, settings) + with_plain * settings.epochs) + 1.5 * PASS_COST * scored
