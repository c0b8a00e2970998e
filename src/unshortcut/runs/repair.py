"""Repair a trained model: choose the cues, label the rows with its own answers, train briefly, and probe it again."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from unshortcut import log
from unshortcut.arrays import Floats
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Length, Misspellings, Style, parse_cues
from unshortcut.cues.kinds.terms import LISTS
from unshortcut.data import Examples, ParsedTable, TableLike, labels, splits
from unshortcut.discovery.probe import Probe
from unshortcut.edits.registry import edits_against
from unshortcut.edits.spans import Remove
from unshortcut.errors import InputError, UnshortcutError, listed
from unshortcut.evaluation.detection import Positive, as_one_label
from unshortcut.evaluation.predictions import Predictor, check_same_task
from unshortcut.methods.base import Method
from unshortcut.methods.lookup import find_method
from unshortcut.models import Classifier, loading, saving
from unshortcut.models.predictor import ModelPredictor
from unshortcut.records import RepairRecord, RunRecord
from unshortcut.report import redact
from unshortcut.report.probes import findings
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import Inputs, assemble_with_answers, read_answers, read_scored
from unshortcut.runs.judging import SetResult
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.training import Training, started
from unshortcut.settings import RunSettings
from unshortcut.tasks import Task, task_of

FEWEST_REPAIR_ROWS = 50
_FEWEST_SPARE_ROWS, _MOST_SPARE_ROWS = 200, 20_000
_LEFT = 0.15  # a repair that keeps less of the original's skill, or of one of its answers, has collapsed
_AGREES = 0.75  # an AUROC


def repair(
    given: GivenModel,
    table: ParsedTable,
    dev: TableLike | None,
    challenge: TableLike | None,
    answered: TableLike | None,
    folder: RunFolder,
    asked: Mapping[str, object],
) -> RunRecord:
    """`asked` are the settings that the user gave."""
    old = _repairable(given, table.examples)
    with tempfile.TemporaryDirectory() as temporary:
        if not given.stored:
            saving.save(old.model.model, old.model.tokenizer, Path(temporary))
        source = given.stored.name if given.stored else temporary
        settings = RunSettings.pick({**_defaults(old.model, asked), **asked, "model": source, "baseline": source})
        table, others, answers = _tables(old, table, dev, challenge, answered, settings)
        if settings.positive and not old.task.exclusive:  # `_tables` has applied it
            settings = replace(settings, label_map=None)
        inputs, method = _prepared(old, table, others, answers, settings)
        with started(inputs, folder, method, settings.avoid) as run:
            run.train()
            run.score()
            run.compare(old, "the original model")
            judged = "answers" if answers and run.job.dev.examples.has_model_labels else "dev"
            if why := collapse(run.ours[judged], run.theirs[judged], old.task):
                run.job.engine.hardware.on_main_process(folder.abandon)
                raise UnshortcutError(f"The repair collapsed, so nothing is saved and {given.name} is as it was: {why}")
            labelled = bool(table.examples.classes)
            return run.save(repair=_before_and_after(given.name, old, run, labelled=labelled))


def _repairable(given: GivenModel, examples: Examples) -> ModelPredictor:
    old = given.predictor
    if not isinstance(old, ModelPredictor):
        raise InputError(f"{given.name} is a function, so it has no weights to repair. Give a transformers model.")
    if why := _why_not_repairable(old):
        raise InputError(f"{given.name} {why}")
    if len(examples) < FEWEST_REPAIR_ROWS:
        needed = f"A repair needs {FEWEST_REPAIR_ROWS}, and works best with 2,000."
        raise InputError(f"{examples.name} has {len(examples)} rows. {needed}")
    return old


def _tables(
    old: Predictor, table: ParsedTable, dev: TableLike, challenge: TableLike, answers: TableLike, settings: RunSettings
) -> tuple[ParsedTable, dict[str, ParsedTable], Examples | None]:
    """With `positive`, a model that gives several labels is repaired and scored on tables of any kind."""
    like, positive = old.task.expected(table.examples.columns, table.examples.classes, strict=False), None
    if settings.positive and not old.task.exclusive:
        like, positive = like._replace(multi_label=None), Positive.named(settings.positive, old.classes).name
    tables = {"train": table} | read_scored(dev, challenge, like, settings)
    answered = read_answers(answers, like, settings)
    if positive and answered:
        answered = as_one_label(answered, positive, settings.label_map)
    for name, (examples, skipped) in tables.items():
        if positive and examples.classes:
            tables[name] = ParsedTable(as_one_label(examples, positive, settings.label_map), skipped)
    if (examples := tables["train"].examples).classes and not old.task.exclusive and task_of(examples).exclusive:
        fix = "Name the label that the table gives with `positive`, or give `multi_label=True`."
        raise InputError(f"{examples.name} has one class per row, and the model gives several labels. {fix}")
    if examples.classes:
        check_same_task(examples, old)
    return tables.pop("train"), tables, answered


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


def _defaults(model: Classifier, asked: Mapping[str, object]) -> dict[str, object]:
    usual = loading.default_rate(model, RunSettings.pick(asked).lora)
    epochs, rate = 1 if asked.get("method", "repair") == "repair" else 2, 0.4 * usual
    if model.model.config.get_text_config().hidden_size <= 256:
        epochs, rate = 3, usual
    sizes = {"batch_size": 16, "dev_share": 0.15, "max_length": model.tokenizer.model_max_length}
    return {"method": "repair", "epochs": epochs, "lr": rate, **sizes}


def _prepared(
    old: ModelPredictor,
    table: ParsedTable,
    others: dict[str, ParsedTable],
    answers: Examples | None,
    settings: RunSettings,
) -> tuple[Inputs, Method]:
    """The rows in the model's classes, and the method with the cues to repair."""
    class_map = labels.match(table.examples, old.classes, settings.label_map)
    order = np.random.default_rng(settings.seed).permutation(len(table.examples))
    examples, spare = (table.examples.take(np.sort(rows)) for rows in np.split(order, [settings.max_rows or 2000]))
    if not old.task.exclusive and 0 < len(class_map) < len(old.classes) and "dev" not in others:
        # The model's own answers fill in the other labels, and must not count as right ones.
        examples, held = splits.hold_out(examples, settings.dev_share, settings.seed)
        others = {"dev": ParsedTable(held), **others}
    is_default = settings.method == "repair"
    avoid = settings.avoid or (_found_cues(old, examples, settings) if is_default and answers is None else ())
    if is_default or not (labelled := _in_classes(examples, class_map, old.classes)):
        labelled = _with_targets(old, examples, class_map, parse_cues(avoid, examples, must_occur=False))
    if not is_default:  # every other method is defined on labels
        labelled = replace(labelled, targets=None)
    settings = replace(settings, avoid=avoid, max_rows=None)
    scored = {labels.key(label) for other in others.values() for label in other.examples.classes}
    scored |= set(map(labels.key, answers.classes if answers else ()))
    label_map = {theirs: ours for theirs, ours in (settings.label_map or {}).items() if labels.key(theirs) in scored}
    inputs = assemble_with_answers(
        ParsedTable(labelled, table.skipped), others, answers, replace(settings, label_map=label_map), old
    )
    # Its own answers to like texts would undo the real ones.
    if answers and inputs.train.has_model_labels and not avoid:
        inputs = replace(inputs, train=inputs.train.take(np.flatnonzero(inputs.train.origin >= labelled.table_rows)))
    method = find_method(settings.method, settings).for_repair(_usable_spare(spare, class_map, old.classes))
    method.check(inputs.train)
    return inputs, method


def _before_and_after(name: str, old: Predictor, run: Training, *, labelled: bool) -> RepairRecord:
    dev, settings = run.job.dev.examples, run.job.settings
    probe = Probe(old, dev, seed=settings.seed)
    probe.plan(parse_cues(settings.avoid, run.job.rows, must_occur=False), only_named=True)
    before, after = (old.task.decide(results["dev"].predictions.probabilities) for results in (run.theirs, run.ours))
    return {
        "model": name,
        "cues": list(settings.avoid),
        "labels": "the table's" if labelled else "the model's own answers",
        "rows": len(dev),
        "changed": float((before != after).any(1).mean()),
        "before": probe.run(name)["tests"],
        "after": probe.run("repaired", run.predictor)["tests"],
    }


def collapse(new: SetResult, old: SetResult, task: Task) -> str | None:
    """Why the repaired model is of no use, if it has lost nearly all that the original could tell apart."""
    if not new.examples.has_model_labels and len(new.scores["classes"]) > 1:
        before, after = (result.scores["balanced_accuracy"] for result in (old, new))
        chance = new.predictions.chance
        if before > chance + 0.1 and after - chance < _LEFT * (before - chance):
            fix = "The model knows little besides the cue: use train, with `avoid`."
            return f"its balanced accuracy fell from {before:.1%} to {after:.1%}. {fix}"
        return None
    old_counts, new_counts = (task.decide(result.predictions.probabilities).sum(0) for result in (old, new))
    was_common = old_counts >= max(5, len(old.examples) / 50)
    old_spread, new_spread = (result.predictions.probabilities.std(0).max() for result in (old, new))
    if (new_counts < _LEFT * old_counts)[was_common].any() or new_spread < _LEFT * old_spread:
        fix = "Only labels can tell whether that is right: give a labelled table, or a labelled `dev`."
        return f"it gives nearly every text the same answer or score, where the original did not. {fix}"
    return None


def _found_cues(model: Predictor, examples: Examples, settings: RunSettings) -> tuple[str, ...]:
    """The likely artefacts that the model relies on. Lists and styles are treated only when they are named."""
    keep = parse_cues([*settings.keep, *LISTS], examples, "keep", must_occur=False)
    probe = Probe(model, examples.take(np.random.default_rng(0).permutation(len(examples))[:500]), 40, settings.seed)
    probe.plan(keep=[*keep, Style(), Misspellings(), Length()])
    if not (cues := tuple(dict.fromkeys(test["cue"] for test in findings(probe.run(""))))):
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
    if not class_map or any(len(own) > 1 for own in class_map) or not task_of(examples).exclusive:
        return None
    return replace(examples, classes=tuple(classes), labels=np.ravel(class_map)[examples.labels])


def _with_targets(model: Predictor, examples: Examples, class_map: labels.ClassMap, cues: Sequence[Cue]) -> Examples:
    """The rows in the model's classes, each with the probabilities that the repaired model should give it."""
    targets, bare = model.predict_proba(examples), examples
    spans = [cue for cue in cues if cue.is_span and len(cue.rows(examples))]
    for edit in Remove.against(spans, examples):
        bare = edit(bare)
    has_span = np.array([ours != theirs for ours, theirs in zip(bare.rows(), examples.rows(), strict=True)])
    if has_span.any():
        without = targets.copy()
        without[has_span] = model.predict_proba(bare.take(np.flatnonzero(has_span)))
        if not any(_is_informative(cue.rows(examples), targets, without) for cue in spans):
            targets = without
    # With no span to blame for a mistake, to correct it would change the model.
    taught = model.task.taught(examples, targets, class_map, corrected=bool(has_span.any()))
    return replace(taught, classes=tuple(model.classes), has_model_labels=not examples.classes)


def _is_informative(rows: np.ndarray, with_cue: Floats, without: Floats) -> bool:
    """Whether the rest of each text points to the class that the cue does. Then the cue has not misled the model
    on these rows, and its answers for the whole texts are the better labels."""
    label = with_cue[rows].mean(0).argmax()
    having, others = without[rows, label], np.delete(without[:, label], rows)
    return len(others) > 0 and stats.mannwhitneyu(having, others).statistic / len(having) / len(others) >= _AGREES
