"""Repair a trained model: choose the cues, label the rows with its own answers, train briefly, and probe it again."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from unshortcut import log
from unshortcut.cues.cue import LISTS, Cue
from unshortcut.cues.edits import Remove
from unshortcut.data import Examples, ParsedTable, labels, splits
from unshortcut.errors import InputError, listed
from unshortcut.evaluation.predictions import Floats, Predictor
from unshortcut.evaluation.probe import Probe, findings
from unshortcut.methods.lookup import find_method
from unshortcut.methods.options import MethodOptions
from unshortcut.models import loading, saving
from unshortcut.models.predictor import ModelPredictor
from unshortcut.records import RepairRecord, RunRecord
from unshortcut.report import redact
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import assemble
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.settings import RunSettings
from unshortcut.runs.train import train

_FEWEST_ROWS = 50
_FEWEST_SPARE_ROWS, _MOST_SPARE_ROWS = 200, 20_000
_AGREES = 0.75  # an AUROC


def repair(
    given: GivenModel,
    table: ParsedTable,
    others: dict[str, ParsedTable],
    folder: RunFolder,
    values: dict[str, Any],
    warnings: list[str],
) -> RunRecord:
    """`values` are the settings that the user gave."""
    old, settings = given.predictor, RunSettings.pick(values)
    if not isinstance(old, ModelPredictor):
        raise InputError(f"{given.name} is a function, so it has no weights to repair. Give a transformers model.")
    if old.thresholds is not None:
        raise InputError(
            f"{given.name} is multi-label, and `repair` has no multi-label form. Train again with `avoid`."
        )
    if old.classes != old.model.classes or not old.model.stock.head_name:
        raise InputError(f"{given.name} can be probed, but a repair needs an encoder with one output for each class.")
    if len(examples := table.examples) < _FEWEST_ROWS:
        raise InputError(
            f"{examples.name} has {len(examples)} rows. A repair needs {_FEWEST_ROWS}, and works best with 2,000."
        )
    class_map = labels.match(examples, old.classes, settings.scoring.label_map)
    order = np.random.default_rng(settings.train.seed).permutation(len(examples))
    examples, spare = (examples.take(np.sort(rows)) for rows in np.split(order, [settings.run.max_rows or 2000]))
    method = values.get("method", "repair")
    avoid = settings.options.avoid or (_found_cues(old, examples, settings) if method == "repair" else ())
    cues = [Cue.parse(spec, examples, must_occur=False) for spec in avoid]
    if method == "repair" or not (labelled := _in_classes(examples, class_map, old.classes)):
        labelled = _with_targets(old, examples, class_map, cues)
    if method != "repair":  # every other method is defined on labels
        labelled = replace(labelled, targets=None)

    def check(new: Predictor, dev: Examples) -> RepairRecord:
        probe = Probe(old, dev, seed=settings.train.seed)
        probe.plan(cues, only_named=True)
        before, after = (model.predict_proba(dev).argmax(1) for model in (old, new))
        return {
            "model": given.name,
            "cues": list(avoid),
            "labels": "the table's" if examples.classes else "the model's own answers",
            "rows": len(dev),
            "changed": float((before != after).mean()),
            "before": probe.run(given.name)["tests"],
            "after": probe.run("repaired", new)["tests"],
        }

    with tempfile.TemporaryDirectory() as temporary:
        if not given.stored:
            saving.save(old.model.model, old.model.tokenizer, Path(temporary))
        source, rate = given.stored.name if given.stored else temporary, loading.default_rate(old.model)
        is_narrow = old.model.model.config.hidden_size <= 256
        defaults = {
            "epochs": 3 if is_narrow else 1 if method == "repair" else 2,
            "lr": rate if is_narrow else 0.4 * rate,
            "batch_size": 16,
        }
        defaults |= {"dev_share": 0.15, "max_length": old.model.tokenizer.model_max_length}
        fixed = {"model": source, "baseline": source, "avoid": avoid, "max_rows": None, "method": method}
        settings = RunSettings.pick(defaults | values | fixed)
        used = {label for other in others.values() for label in map(labels.key, other.examples.classes)}
        label_map = {
            theirs: ours for theirs, ours in (settings.scoring.label_map or {}).items() if labels.key(theirs) in used
        }
        inputs = assemble(ParsedTable(labelled, table.skipped), others, settings.replace(label_map=label_map))
        chosen = find_method(method, settings.flat()).for_repair(_usable_spare(spare, class_map, old.classes))
        chosen.check(inputs.train)
        return train(inputs, folder, chosen, settings, warnings, check, MethodOptions.pick(values).avoid)


def _found_cues(model: Predictor, examples: Examples, settings: RunSettings) -> tuple[str, ...]:
    """The likely artefacts that the model relies on. Lists and styles are treated only when they are named."""
    keep = [Cue.parse(spec, examples, "keep", must_occur=False) for spec in (*settings.options.keep, *LISTS)]
    probe = Probe(
        model, examples.take(np.random.default_rng(0).permutation(len(examples))[:500]), 40, settings.train.seed
    )
    probe.plan(keep=[*keep, Cue("style"), Cue("spelling"), Cue("length")], only_artefacts=True)
    if not (cues := tuple(dict.fromkeys(test["cue"] for test in findings(probe.run(""))))):
        raise InputError(
            f"On {examples.name}, the model relies on no likely artefact. Run `probe`, and name a cue with `avoid`."
        )
    log.info(f"The model relies on {listed(redact.cues(cues) if settings.report.redact else cues)}. Repairing that.")
    return cues


def _usable_spare(spare: Examples, class_map: labels.ClassMap, classes: Sequence[str]) -> Examples | None:
    """A sample of the rows beyond `max_rows`, if they are labelled and enough to train a bias model on."""
    if len(spare) < _FEWEST_SPARE_ROWS:
        return None
    return _in_classes(spare.take(splits.sample(spare.labels, _MOST_SPARE_ROWS, 0)), class_map, classes)


def _in_classes(examples: Examples, class_map: labels.ClassMap, classes: Sequence[str]) -> Examples | None:
    """The rows in the model's classes, if each of their labels is one of those."""
    if not class_map or any(len(own) > 1 for own in class_map):
        return None
    return replace(examples, classes=tuple(classes), labels=np.ravel(class_map)[examples.labels])


def _with_targets(model: Predictor, examples: Examples, class_map: labels.ClassMap, cues: Sequence[Cue]) -> Examples:
    """The rows in the model's classes, each with the probabilities that the repaired model should give it."""
    targets, bare = model.predict_proba(examples), examples
    spans = [cue for cue in cues if cue.is_span and len(cue.rows(examples))]
    for side, texts in enumerate(examples.sides if spans else ()):
        bare = Remove(side, [cue.finder(texts) for cue in spans])(bare)
    has_span = np.array([ours != theirs for ours, theirs in zip(bare.rows(), examples.rows(), strict=True)])
    if has_span.any():
        without = targets.copy()
        without[has_span] = model.predict_proba(bare.take(np.flatnonzero(has_span)))
        if not any(_is_informative(cue.rows(examples), targets, without) for cue in spans):
            targets = without
    answers = targets.argmax(1)
    if examples.classes:
        allowed = np.array([[at in own for at in range(len(model.classes))] for own in class_map])[examples.labels]
        answers = np.where(allowed, targets, -1).argmax(1)
        is_wrong = (answers != targets.argmax(1)) & has_span.any()  # elsewhere, to correct it would change the model
        targets = np.where(is_wrong[:, None], np.eye(len(model.classes))[answers], targets)
    return replace(examples, classes=tuple(model.classes), labels=answers, targets=targets)


def _is_informative(rows: np.ndarray, with_cue: Floats, without: Floats) -> bool:
    """Whether the rest of each text points to the class that the cue does. Then the cue has not misled the model
    on these rows, and its answers for the whole texts are the better labels."""
    label = with_cue[rows].mean(0).argmax()
    having, others = without[rows, label], np.delete(without[:, label], rows)
    return len(others) > 0 and stats.mannwhitneyu(having, others).statistic / len(having) / len(others) >= _AGREES
