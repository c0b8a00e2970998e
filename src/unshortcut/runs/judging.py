"""Score any predictor on a set, and compare it with a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from unshortcut import log
from unshortcut.arrays import Floats
from unshortcut.cues.cue import Cue
from unshortcut.data import Examples, labels
from unshortcut.edits.stress import stress_set
from unshortcut.errors import InputError, listed
from unshortcut.evaluation.metrics import renumbering_warnings, score
from unshortcut.evaluation.predictions import EvalSet, Predictor
from unshortcut.evaluation.slices import score_groups
from unshortcut.evaluation.verdict import Both, Comparison
from unshortcut.records import Scores, Verdict
from unshortcut.tasks import Predictions, task_of


class SetResult(NamedTuple):
    examples: Examples
    predictions: Predictions
    scores: Scores
    truncated: int


Results = Mapping[str, SetResult]


def score_set(model: Predictor, table: EvalSet, known: Floats | None = None) -> SetResult:
    """`known` saves the forward pass where it has just been made."""
    examples, predictions = table.examples, table.predict(model, known)
    model.report_truncation(examples.name, truncated := model.truncated(examples), len(examples))
    log.warning(*renumbering_warnings(examples.name, predictions))
    scores = score(predictions)
    if table.slices:
        scores["slices"] = {name: score_groups(predictions, groups) for name, groups in table.slices.items()}
    return SetResult(examples, predictions, scores, truncated)


def in_classes_of(name: str, baseline: Predictor, classes: Sequence[str], table: EvalSet) -> EvalSet:
    """A set whose labels are mapped to `classes`, mapped to those of another model instead."""
    positions = [labels.by_name(label, baseline.classes) for label in classes]
    if not all(positions):
        raise InputError(
            f"`baseline` {name} has no class {classes[positions.index([])]!r}, only {listed(baseline.classes)}. "
            "Give its classes the table's names (id2label in its config.json)."
        )
    return replace(table, class_map=[sorted({at for one in ours for at in positions[one]}) for ours in table.class_map])


def make_stress_set(dev: EvalSet, cues: Sequence[Cue], classes: int) -> EvalSet | None:
    if not (made := stress_set(dev.examples, dev.class_map, cues, classes)):
        return None
    same_rows = made[0].classes == dev.examples.classes and len(made[0]) == len(dev.examples)
    return EvalSet(
        *made, {name: own for name, own in dev.slices.items() if same_rows and name not in ("difficulty", "groups")}
    )


def judge(
    name: str,
    table: EvalSet,
    ours: Results,
    theirs: Results,
    baseline: str,
    metric: str | None,
    dev: str | None,
    *,
    is_made: bool = False,
) -> Verdict:
    """By the set `name`, with the cost on the set `dev`. Where they are one, its easy and hard rows weigh the same."""

    def both(key: str) -> Both:
        return Both(ours[key].predictions, theirs[key].predictions)

    metric = metric or task_of(table.examples).metric
    groups = next((own for by, own in reversed(table.slices.items()) if by != "difficulty"), None)
    hard = table.slices.get("difficulty", {}).get("hard") if name == dev else None
    return Comparison(name, both(name), baseline, both(dev) if dev else None, metric, groups, hard, is_made).verdict()
