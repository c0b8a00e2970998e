"""The report of `evaluate`: for each set, the outcome, four counts and the models' curves."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from unshortcut.evaluation.metrics import operating_points
from unshortcut.records import Detection, Evaluation, Notes, Scores
from unshortcut.report import tables
from unshortcut.report.pages import render
from unshortcut.report.results import Evaluations
from unshortcut.tasks import Predictions

_CURVE_POINTS = 201
_MISTAKES = 20


class Count(NamedTuple):
    title: str
    value: int
    detail: str


def evaluation_page(model: str, results: Evaluations, predictions: Mapping[str, Sequence[Predictions]]) -> str:
    """`predictions` has the model's for each set, and then any baseline's. The worst verdict comes first."""
    records = {record["name"]: cast(Evaluation, record) for record in results}
    judged = [verdict["set"] for verdict in results.verdicts]
    sections = []
    for name in dict.fromkeys([*judged, *records]):
        section = _section(records[name], predictions[name])
        sections.append(section | {"mistakes": results.worst_rows(_MISTAKES, name)})
    return render("evaluate.html", model=model, sections=sections)


def _section(record: Evaluation, predictions: Sequence[Predictions]) -> dict[str, object]:
    name = record["name"]
    by_model: dict[str, Scores] = {"this model": record}
    baseline = {}
    if "baseline" in record:
        by_model["baseline"] = record["baseline"]
        baseline = {name: record["baseline"]}
    return {
        "record": record,
        "counts": _alarm_counts(dict(record)) if "detection" in record else _mistake_counts(predictions),
        "curves": list(map(_curve, predictions)),
        "points": [_point(scores["detection"]) for scores in by_model.values() if "detection" in scores],
        "tables": [tables.scores_table(by_model), tables.detection_table({name: record}, baseline)],
        "slices": tables.slices_table({name: record}, baseline or None),
    }


def _alarm_counts(record: Notes) -> list[Count]:
    if "baseline" in record:
        sides = {" before": record["baseline"], " after": record}
    else:
        sides = {"": record}
    false_alarms = []
    misses = []
    for when, found in ((when, scores["detection"]) for when, scores in sides.items()):
        false_alarms.append(
            Count(f"False alarms{when}", found["false_alarms"], f"of {found['negatives']:,} harmless rows")
        )
        positives = f"of {found['positives']:,} “{found['positive']}” rows"
        if "positives_from" in found:
            positives += f", borrowed from {found['positives_from']}"
        misses.append(Count(f"Misses{when}", found["misses"], positives))
    return [*false_alarms, *misses]


def _mistake_counts(sides: Sequence[Predictions]) -> list[Count]:
    ours = sides[0].correct
    total = f"of {len(sides[0].correct):,} rows"
    if len(sides) == 1:
        return [Count("Right", int(ours.sum()), total), Count("Mistakes", int((~ours).sum()), total)]
    theirs = sides[1].correct
    return [
        Count("Mistakes before", int((~theirs).sum()), total),
        Count("Mistakes after", int((~ours).sum()), total),
        Count("Fixed", int((ours & ~theirs).sum()), "wrong before, right now"),
        Count("Broken", int((theirs & ~ours).sum()), "right before, wrong now"),
    ]


def _curve(predictions: Predictions) -> str:
    """The ROC curve as SVG points in percent: with several classes, the mean of each against the rest."""
    if not predictions.has_scores:
        return ""
    false_alarm_grid = np.linspace(0, 1, _CURVE_POINTS) ** 2  # denser where a detector works
    curves = []
    for question in predictions.questions:
        targets = question.targets[-1:] if len(question.targets) == 2 else question.targets
        for target in targets:
            binary = question.against_rest("", target[0])
            if 0 < binary.gold.mean() < 1:
                _, recalls, false_alarms = operating_points(binary, np.ones((1, len(binary.gold))))
                curves.append(np.interp(false_alarm_grid, np.r_[0, false_alarms[0]], np.r_[0, recalls[0]]))
    if not curves:
        return ""
    points = zip(np.r_[0, false_alarm_grid], np.r_[0, np.mean(curves, axis=0)], strict=True)
    return " ".join(f"{100 * x:.2f},{100 - 100 * y:.2f}" for x, y in points)


def _point(found: Detection) -> tuple[float, float] | None:
    if found["false_alarm_rate"] is None or found["recall"] is None:
        return None
    return round(100 * found["false_alarm_rate"], 2), round(100 - 100 * found["recall"], 2)
