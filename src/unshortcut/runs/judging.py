"""Score any predictor on a command's sets, and compare it with a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from unshortcut import log
from unshortcut.arrays import Floats
from unshortcut.cues.cue import Cue
from unshortcut.data import Examples, labels
from unshortcut.edits.stress import stress_set
from unshortcut.errors import InputError, listed
from unshortcut.evaluation.detection import Positive, detection, usual_positive, with_positives_of
from unshortcut.evaluation.functions import FunctionPredictor
from unshortcut.evaluation.metrics import renumbering_warnings, score
from unshortcut.evaluation.predictions import EvalSet, Predictor
from unshortcut.evaluation.slices import BY_LENGTH, score_groups
from unshortcut.evaluation.verdict import Both, Comparison
from unshortcut.methods.settings import RunSettings
from unshortcut.records import Scores, Verdict
from unshortcut.report.verdicts import verdict_of
from unshortcut.settings import EvaluateSettings
from unshortcut.tasks import Predictions, task_of

Settings = RunSettings | EvaluateSettings


class SetResult(NamedTuple):
    examples: Examples
    predictions: Predictions
    scores: Scores
    truncated: int
    question: Predictions | None = None  # of the positive class, with borrowed positive rows if the set has none


Results = Mapping[str, SetResult]


def score_sets(
    model: Predictor,
    sets: Mapping[str, EvalSet],
    settings: Settings,
    known: Mapping[str, Floats] | None = None,
    *,
    tuned_on: str | None = None,
) -> dict[str, SetResult]:
    """One class is the positive one in all of them.

    `known` are probabilities to use in place of a forward pass. `tuned_on` is the set that gave the model's thresholds.
    """
    name = settings.positive or usual_positive(model.classes, next(iter(sets.values())))
    positive = Positive.named(name, model.classes) if name else None
    results = {}
    for key, table in sets.items():
        predictions = table.predict(model, (known or {}).get(key))
        if key == tuned_on:
            predictions = model.task.cross_fitted(predictions)
        results[key] = _score_set(model, table, positive, predictions)
    if not positive or not settings.positive:
        return results
    questions = {key: positive.question(result.predictions) for key, result in results.items()}
    lender = next((key for key, question in questions.items() if question.gold.any()), None)
    for key, question in questions.items():
        is_borrowing = lender is not None and not question.gold.any()
        question = with_positives_of(question, questions[lender or key]) if is_borrowing else question
        found = detection(question, settings.at_recall, model.threshold_of(positive.output), settings.false_alarms)
        results[key].scores["detection"] = found
        if lender and is_borrowing:
            found["positives_from"] = lender
        results[key] = results[key]._replace(question=question)
    return results


def _score_set(model: Predictor, table: EvalSet, positive: Positive | None, predictions: Predictions) -> SetResult:
    examples = table.examples
    truncated = model.truncated(examples)
    model.report_truncation(examples.name, truncated, len(examples))
    by_position = isinstance(model, FunctionPredictor) and model.is_named_by_position
    log.warning(*renumbering_warnings(examples.name, predictions, by_position=by_position))
    scores = score(predictions)
    if examples.has_model_labels or examples.labelled_by:
        scores["agreement"] = True
    if examples.labelled_by:
        scores["labelled_by"] = examples.labelled_by
    if table.slices:
        scores["slices"] = {name: score_groups(predictions, groups, positive) for name, groups in table.slices.items()}
    return SetResult(examples, predictions, scores, truncated)


def in_classes_of(name: str, baseline: Predictor, classes: Sequence[str], table: EvalSet) -> EvalSet:
    """A set whose labels are mapped to `classes`, mapped to those of another model instead."""
    positions = [labels.by_name(label, baseline.classes) for label in classes]
    if not all(positions):
        raise InputError(
            f"`baseline` {name} has no class {classes[positions.index([])]!r}, only {listed(baseline.classes)}. "
            "Give its classes the table's names (id2label in its config.json)."
        )
    class_map = []
    for outputs in table.class_map:
        baseline_outputs = {position for output in outputs for position in positions[output]}
        class_map.append(sorted(baseline_outputs))
    return replace(table, class_map=class_map)


def make_stress_set(dev: EvalSet, cues: Sequence[Cue], classes: int) -> EvalSet | None:
    stress = stress_set(dev.examples, dev.class_map, cues, classes)
    if not stress:
        return None
    same_rows = stress[0].classes == dev.examples.classes and len(stress[0]) == len(dev.examples)
    return EvalSet(
        *stress,
        {name: groups for name, groups in dev.slices.items() if same_rows and name not in ("difficulty", "groups")},
    )


def judge(
    name: str,
    table: EvalSet,
    ours: Results,
    theirs: Results,
    baseline: str,
    settings: Settings,
    dev: str | None,
    *,
    is_stress_set: bool = False,
) -> Verdict:
    """By the set `name`, with the cost on the set `dev`. Where they are one, its easy and hard rows weigh the same."""

    def both(key: str) -> Both:
        return Both([ours[key].question or ours[key].predictions], [theirs[key].question or theirs[key].predictions])

    if dev and ours[dev].examples.has_model_labels and not table.examples.has_model_labels:
        dev = None  # to differ from the baseline there is no cost
    detection = ours[name].scores.get("detection")
    default_metric = _detector_metric(settings) if detection else task_of(table.examples).metric
    named_slices = [groups for by, groups in table.slices.items() if by not in ("difficulty", BY_LENGTH)]
    hard_rows = table.slices.get("difficulty", {}).get("hard")
    comparison = Comparison(
        both(name),
        both(dev) if dev else None,
        settings.metric or default_metric,
        groups=named_slices[-1] if named_slices else None,
        hard=hard_rows if name == dev and not detection else None,
        positive=detection["positive"] if detection else None,
        at_recall=settings.at_recall,
        at_false_alarms=settings.false_alarms,
        is_agreement=table.examples.has_model_labels,
        labelled_by=table.examples.labelled_by,
    )
    lender = detection.get("positives_from", "") if detection else ""
    return verdict_of(comparison, name, baseline, is_stress_set=is_stress_set, lender=lender)


def _detector_metric(settings: Settings) -> str:
    """Accuracy would hardly notice the misses of a rare class."""
    if settings.false_alarms is not None:
        return "recall"
    return "false_alarm_rate" if settings.at_recall else "balanced_accuracy"
