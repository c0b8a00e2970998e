"""Repair a trained model: choose the cues, label the rows with its own answers, train briefly, and probe it again."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
from scipy import stats

from unshortcut import log
from unshortcut.arrays import Floats
from unshortcut.commands.repair.inputs import RepairRows, RepairTables, read_repair_rows
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Length, Misspellings, Style, Words, parse_cues
from unshortcut.cues.kinds.terms import LISTS
from unshortcut.data import Examples, ParsedTable, labels, splits
from unshortcut.data.copies import SeenRows
from unshortcut.discovery.decision import Action
from unshortcut.discovery.probe import Probe
from unshortcut.discovery.probe.advice import cues_to
from unshortcut.edits.registry import edits_against
from unshortcut.edits.spans import without_cues
from unshortcut.errors import InputError, UnshortcutError, listed
from unshortcut.evaluation.predictions import Predictor
from unshortcut.methods.base import Method
from unshortcut.methods.lookup import find_method
from unshortcut.methods.settings import RunSettings
from unshortcut.models import loading, saving
from unshortcut.models.classifier import Classifier
from unshortcut.models.predictor import ModelPredictor
from unshortcut.records import RepairRecord, RunRecord
from unshortcut.report import redact
from unshortcut.report.probes import findings
from unshortcut.runs import earlier
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import Inputs, split, without_trained_rows
from unshortcut.runs.judging import SetResult
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.traffic import map_for_scored_sets, texts_to_learn_from, with_traffic, without_copies
from unshortcut.runs.training import Training, started
from unshortcut.tasks import Task, task_of
from unshortcut.traffic.rows import ANSWERS, Traffic

FEWEST_REPAIR_ROWS = 50
_USUAL_ROWS = 2000
_FEWEST_SPARE_ROWS = 200
_MOST_SPARE_ROWS = 20_000
_LEFT = 0.15  # a repair that keeps less of the original's skill, or of one of its answers, has collapsed
_AGREES = 0.75  # an AUROC


def repair(given: GivenModel, tables: RepairTables, folder: RunFolder, asked: Mapping[str, object]) -> RunRecord:
    """`asked` are the settings that the user gave."""
    has_answers = tables.answers is not None
    old = _repairable(given, tables.table.examples, 1 if has_answers else FEWEST_REPAIR_ROWS)
    with tempfile.TemporaryDirectory() as temporary:
        if not given.stored:
            saving.save(old.model.model, old.model.tokenizer, Path(temporary))
        source = given.stored.name if given.stored else temporary
        defaults = _defaults(old.model, asked, has_answers)
        settings = RunSettings.pick({**defaults, **asked, "model": source, "baseline": source})
        rows = read_repair_rows(given, tables, settings)
        if settings.positive and not old.task.exclusive:  # the rows have it applied
            settings = replace(settings, label_map=None)
        exact_split = folder.was_split_by_exact_copies() and not settings.overwrite
        inputs, method = _prepared(old, rows, settings, exact_split)
        if rows.answers:
            inputs = _with_answers(inputs, rows, given, settings)
        inputs = replace(without_trained_rows(inputs), training_table=earlier.stored_table(given.record))
        with started(inputs, folder, method, settings.avoid) as run:
            run.train(settings.epochs if "epochs" in asked else None)
            run.score()
            run.compare(old, "the original model", cues_are_named=bool(settings.avoid))
            judged = ANSWERS if ANSWERS in run.ours and run.job.dev.examples.has_model_labels else "dev"
            why = collapse(run.ours[judged], run.theirs[judged], old.task)
            if why:
                run.job.engine.hardware.on_main_process(folder.abandon)
                raise UnshortcutError(f"The repair collapsed, so nothing is saved and {given.name} is as it was: {why}")
            record = _before_and_after(given.name, old, run, _origin_of_labels(rows))
            return run.save(repair=record, seen_before=given.trained_rows)


def _repairable(given: GivenModel, examples: Examples, fewest_rows: int) -> ModelPredictor:
    old = given.predictor
    if not isinstance(old, ModelPredictor):
        raise InputError(f"{given.name} is a function, so it has no weights to repair. Give a transformers model.")
    why = _why_not_repairable(old)
    if why:
        raise InputError(f"{given.name} {why}")
    if len(examples) < fewest_rows:
        needed = f"A repair needs {fewest_rows}, and works best with {_USUAL_ROWS:,}."
        raise InputError(f"{examples.name} has {len(examples)} rows. {needed}")
    return old


def repairable_cues(model: Predictor, examples: Examples, specs: Sequence[str]) -> tuple[str, ...]:
    """Those that a repair of this model on these rows would take."""
    if not isinstance(model, ModelPredictor) or _why_not_repairable(model) or len(examples) < FEWEST_REPAIR_ROWS:
        return ()
    return tuple(
        cue.spec for cue in parse_cues(specs, examples, must_occur=False) if edits_against([cue], examples, "repair")
    )


def _why_not_repairable(model: ModelPredictor) -> str | None:
    if len(model.classes) < len(model.model.classes):
        return "has several outputs of one name. Give each its own (id2label in its config.json)."
    if not model.model.stock.head_name:
        return "can be probed, but a repair needs a model whose logits come from one linear layer."
    return None


def _defaults(model: Classifier, asked: Mapping[str, object], has_answers: bool) -> dict[str, object]:
    usual_rate = loading.default_rate(model, RunSettings.pick(asked).lora)
    is_default = asked.get("method", "repair") == "repair"
    defaults = {"method": "repair", "epochs": 1 if is_default else 2, "lr": 0.4 * usual_rate, "batch_size": 16}
    if loading.is_narrow(model):
        defaults |= {"epochs": 3, "lr": usual_rate, "precision": "fp32"}  # half precision only slows a narrow one
    elif has_answers and is_default and not asked.get("avoid"):
        defaults |= {"lr": usual_rate, "batch_size": 32}
    return defaults | {"dev_share": 0.15, "max_length": model.tokenizer.model_max_length}


def _prepared(old: ModelPredictor, rows: RepairRows, settings: RunSettings, exact_split: bool) -> tuple[Inputs, Method]:
    """The table in the model's classes, and the method with the cues to repair."""
    class_map = labels.match(rows.table.examples, old.classes, settings.label_map)
    examples, spare = _used_and_spare(rows, settings)
    scored = rows.scored
    if not old.task.exclusive and 0 < len(class_map) < len(old.classes) and "dev" not in scored:
        # The model's own answers fill in the other labels, and must not count as right ones.
        examples, held = splits.hold_out(examples, settings.dev_share, settings.seed, exact=exact_split)
        scored = {"dev": ParsedTable(held), **scored}
    if settings.method == "repair" and not settings.avoid and not rows.answers:
        settings = replace(settings, avoid=_found_cues(old, examples, settings))
    settings = replace(settings, max_rows=None)
    parsed = ParsedTable(_to_learn(old, examples, class_map, settings), rows.table.skipped)
    label_map = map_for_scored_sets(settings.label_map, [other.examples for other in scored.values()])
    inputs = split(parsed, scored, replace(settings, label_map=label_map), exact=exact_split)
    if settings.avoid and inputs.sets["dev"].examples.has_model_labels:
        inputs = _with_own_answers_on_dev(old, inputs)
    method = find_method(settings.method, settings).for_repair(_usable_spare(spare, class_map, old.classes))
    method.check(inputs.train)
    return inputs, method


def _used_and_spare(rows: RepairRows, settings: RunSettings) -> tuple[Examples, Examples]:
    """A random sample of the table, and the rest."""
    examples = rows.table.examples
    usual_size = texts_to_learn_from(rows.old_rows) if rows.answers else _USUAL_ROWS
    order = np.random.default_rng(settings.seed).permutation(len(examples))
    used, spare = np.split(order, [settings.max_rows or usual_size])
    return examples.take(np.sort(used)), examples.take(np.sort(spare))


def _to_learn(old: Predictor, examples: Examples, class_map: labels.ClassMap, settings: RunSettings) -> Examples:
    """With soft targets for the method `repair`. Every other method is defined on labels."""
    cues = parse_cues(settings.avoid, examples, must_occur=False)
    if settings.method == "repair":
        # Without cues these rows are not trained on, and the model's answers are all that is needed.
        return _with_targets(old if settings.avoid else old.for_answers(), examples, class_map, cues)
    labelled = _in_classes(examples, class_map, old.classes) or _with_targets(old, examples, class_map, cues)
    return replace(labelled, targets=None)


def _with_own_answers_on_dev(old: Predictor, inputs: Inputs) -> Inputs:
    """Agreement is with what the original says of each text as it is, and not with the repair's targets."""
    dev = inputs.sets["dev"]
    answered = old.task.with_teacher_targets(dev.examples, old.predict_proba(dev.examples), [], corrected=False)
    sets = inputs.sets | {"dev": replace(dev, examples=answered)}
    return replace(inputs, sets=sets, as_read={"dev": dev.examples})


def _with_answers(inputs: Inputs, rows: RepairRows, given: GivenModel, settings: RunSettings) -> Inputs:
    """An unlabelled table is the traffic. A labelled one joins the rows that the model was trained on."""
    assert rows.answers
    if rows.old_rows:
        seen_before = given.trained_rows.union(SeenRows.of(rows.old_rows))
    else:
        seen_before = given.trained_rows
    if inputs.train.has_model_labels:
        scored = [table.examples for table in inputs.sets.values()]
    else:
        scored = []
    table = without_copies(inputs.train, [rows.answers.examples, *scored])
    if table is None and (settings.avoid or settings.method != "repair"):
        raise InputError(f"{rows.answers.examples.name} has every text of {inputs.train.name}. Give more texts.")
    texts = None
    old_rows = rows.old_rows
    if table and table.has_model_labels:
        texts = table
    elif table:
        added = without_copies(table, [old_rows] if old_rows else [])
        bare = [replace(part, extra={}, targets=None) for part in (old_rows, added) if part]
        old_rows = reduce(Examples.concat, bare)
    # With no text left, the answers stand for the table in the run's record.
    inputs = replace(inputs, train=table or replace(rows.answers.examples, has_model_labels=True))
    return with_traffic(inputs, Traffic(texts, rows.answers, old_rows), settings, seen_before)


def _origin_of_labels(rows: RepairRows) -> str:
    if rows.answers and rows.answers.examples.labelled_by:
        return f"those of {rows.answers.examples.labelled_by}, a model"
    if rows.answers:
        return "your answers"
    return "the table's" if rows.table.examples.classes else "the model's own answers"


def _before_and_after(name: str, old: Predictor, run: Training, origin_of_labels: str) -> RepairRecord:
    dev = run.job.dev.examples
    settings = run.job.settings
    tests_before = []
    tests_after = []
    if settings.avoid:
        probe = Probe(old, dev, seed=settings.seed)
        probe.plan(parse_cues(settings.avoid, run.job.rows, must_occur=False), only_named=True)
        tests_before = probe.run(name)["tests"]
        tests_after = probe.run("repaired", run.predictor)["tests"]
    before = old.task.decide(run.theirs["dev"].predictions.probabilities)
    after = old.task.decide(run.ours["dev"].predictions.probabilities)
    return {
        "model": name,
        "cues": list(settings.avoid),
        "labels": origin_of_labels,
        "rows": len(dev),
        "changed": float((before != after).any(1).mean()),
        "before": tests_before,
        "after": tests_after,
    }


def collapse(new: SetResult, old: SetResult, task: Task) -> str | None:
    """Why the repaired model is of no use, if it has lost nearly all that the original could tell apart."""
    if not new.examples.has_model_labels and len(new.scores["classes"]) > 1:
        before = old.scores["balanced_accuracy"]
        after = new.scores["balanced_accuracy"]
        chance = new.predictions.chance
        if before > chance + 0.1 and after - chance < _LEFT * (before - chance):
            fix = "The model knows little besides the cue: use train, with `avoid`."
            return f"its balanced accuracy fell from {before:.1%} to {after:.1%}. {fix}"
        return None
    old_counts = task.decide(old.predictions.probabilities).sum(0)
    new_counts = task.decide(new.predictions.probabilities).sum(0)
    was_common = old_counts >= max(5, len(old.examples) / 50)
    old_spread = old.predictions.probabilities.std(0).max()
    new_spread = new.predictions.probabilities.std(0).max()
    if (new_counts < _LEFT * old_counts)[was_common].any() or new_spread < _LEFT * old_spread:
        fix = "Only labels can tell whether that is right: give a labelled table, or a labelled `dev`."
        return f"it gives nearly every text the same answer or score, where the original did not. {fix}"
    return None


def _found_cues(model: Predictor, examples: Examples, settings: RunSettings) -> tuple[str, ...]:
    """The likely artefacts that the model relies on. Lists and styles are treated only when they are named."""
    keep = parse_cues([*settings.keep, *LISTS], examples, "keep", must_occur=False)
    probe = Probe(model, examples.take(np.random.default_rng(0).permutation(len(examples))[:500]), 40, settings.seed)
    probe.plan(keep=[*keep, Style(), Misspellings(), Length(), *Words.audited(examples)])
    cues = cues_to(Action.TREAT, findings(probe.run("")), repairs_artefacts=True)
    if not cues:
        raise InputError(
            f"On {examples.name}, the model relies on no likely artefact. Run `probe`, and name a cue with `avoid`."
        )
    log.info(f"The model relies on {listed(redact.cues(cues) if settings.redact else cues)}. Repairing that.")
    return cues


def _usable_spare(spare: Examples, class_map: labels.ClassMap, classes: Sequence[str]) -> Examples | None:
    """A sample of the rows beyond `max_rows`, if they are labelled and enough to train a bias model on."""
    if len(spare) < _FEWEST_SPARE_ROWS:
        return None
    return _in_classes(spare.take(splits.sample(spare.labels, _MOST_SPARE_ROWS, 0)), class_map, classes)


def _in_classes(examples: Examples, class_map: labels.ClassMap, classes: Sequence[str]) -> Examples | None:
    """The rows in the model's classes, if each of their labels is one of those."""
    if not class_map or any(len(outputs) > 1 for outputs in class_map) or not task_of(examples).exclusive:
        return None
    return replace(examples, classes=tuple(classes), labels=np.ravel(class_map)[examples.labels])


def _with_targets(model: Predictor, examples: Examples, class_map: labels.ClassMap, cues: Sequence[Cue]) -> Examples:
    """The rows in the model's classes, each with the probabilities that the repaired model should give it."""
    targets = model.predict_proba(examples)
    spans = [cue for cue in cues if cue.is_span and len(cue.rows(examples))]
    bare = without_cues(examples, spans)
    has_span = np.array([ours != theirs for ours, theirs in zip(bare.rows(), examples.rows(), strict=True)])
    if has_span.any():
        without = targets.copy()
        without[has_span] = model.predict_proba(bare.take(np.flatnonzero(has_span)))
        if not any(_is_informative(cue.rows(examples), targets, without) for cue in spans):
            targets = without
    # With no span to blame for a mistake, to correct it would change the model.
    taught = model.task.with_teacher_targets(examples, targets, class_map, corrected=bool(has_span.any()))
    return replace(taught, classes=tuple(model.classes), has_model_labels=not examples.classes)


def _is_informative(rows: np.ndarray, with_cue: Floats, without: Floats) -> bool:
    """Whether the rest of each text points to the class that the cue does. Then the cue has not misled the model
    on these rows, and its answers for the whole texts are the better labels."""
    label = with_cue[rows].mean(0).argmax()
    having = without[rows, label]
    others = np.delete(without[:, label], rows)
    return len(others) > 0 and stats.mannwhitneyu(having, others).statistic / len(having) / len(others) >= _AGREES
