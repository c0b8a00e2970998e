"""A study's runs, summed up by method."""

import math
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, stdev

from unshortcut.evaluation import metrics
from unshortcut.evaluation.intervals import difference
from unshortcut.evaluation.metrics import Metric, measure
from unshortcut.evaluation.predictions import Predictions
from unshortcut.records import MethodSummary, PlantedSummary, RunRecord, SetSummary, Spread, StudyTable
from unshortcut.studies.runner import Comparison, PlannedRun

PRIOR_CORRECTED = "plain, prior-corrected"
LEAST_GAP = 0.1  # between the oracle and plain, for recovery to mean something
_IMBALANCE = 1.2  # the largest class against the smallest

BySeed = dict[int, dict[str, Predictions]]  # a method's predictions, by seed and set


def read_predictions(runs: Sequence[PlannedRun]) -> BySeed:
    return {run.settings.train.seed: run.folder.read_predictions() for run in runs if run.is_done}


def prior_corrected(plain: BySeed, counts: list[int]) -> BySeed:
    """Empty where the classes are about balanced."""
    if max(counts) <= _IMBALANCE * min(counts):
        return {}
    return {seed: {name: own.without_prior(counts) for name, own in sets.items()} for seed, sets in plain.items()}


def summarise(comparison: Comparison, out: Path) -> StudyTable:
    """Each method's scores by set, with its differences from plain."""
    benchmark, planned = comparison.benchmark, comparison.runs
    # Each row of the table has predictions, and the label of the runs that they come from.
    rows = {label: (found, label) for label, runs in planned.items() if (found := read_predictions(runs))}
    counts, plain = list(benchmark.inputs.train.class_counts().values()), rows["plain"][0] if "plain" in rows else {}
    if corrected := prior_corrected(plain, counts):
        rows = {"plain": rows["plain"], PRIOR_CORRECTED: (corrected, "plain")} | rows
    for label, (own, _) in list(rows.items()):
        if all("dev +bias" in sets for sets in own.values()):
            rows[f"{label} +bias"] = {seed: {"dev": sets["dev +bias"]} for seed, sets in own.items()}, label
    metric = metrics.f1_of(benchmark.positive) if benchmark.positive else metrics.accuracy
    names = [name for name in benchmark.inputs.sets if comparison.sets is None or name in comparison.sets]
    methods: list[MethodSummary] = []
    for label, (own, source) in rows.items():
        folders = [run.folder for run in planned[source] if run.settings.train.seed in own]
        records, scored = [folder.read() for folder in folders], next(iter(own.values()))
        row: MethodSummary = {
            "method": label,
            "seeds": list(own),
            "seconds": mean(record["seconds"] for record in records),
            "reused": sorted({stage for record in records for stage in record["reused"]}),
            "pairs": _pairs(records),
            "runs": [folder.path.relative_to(out).as_posix() for folder in folders] if source == label else [],
            "sets": {
                name: _scores(name, own, {} if own is plain else plain, metric) for name in names if name in scored
            },
        }
        if benchmark.oracle and "against" in scored:
            row["planted"] = planted_summary(own, len(counts))
        methods.append(row)
    _add_recovery({row["method"]: row["planted"] for row in methods if "planted" in row})
    return {
        "name": benchmark.name,
        "model": benchmark.settings.train.model,
        "rows": len(benchmark.inputs.train),
        "score": "F1" if benchmark.positive else "accuracy",
        "sets": names,
        "methods": methods,
        "missing": sum(not run.is_done for runs in planned.values() for run in runs),
        "title": comparison.title,
        "x": comparison.x,
    }


def _scores(name: str, own: BySeed, plain: BySeed, metric: Metric) -> SetSummary:
    score, accuracy, auroc = (
        [measure(by, sets[name]) for sets in own.values()] for by in (metric, metrics.accuracy, metrics.auroc)
    )
    has_auroc = not any(map(math.isnan, auroc))  # a set with one class has none
    scores = SetSummary(score=_spread(score), accuracy=_spread(accuracy), auroc=_spread(auroc) if has_auroc else None)
    if seeds := [seed for seed in own if seed in plain]:
        ours, theirs = ([runs[seed][name] for seed in seeds] for runs in (own, plain))
        scores["difference"] = difference(ours, theirs, metric)
        if has_auroc:
            scores["auroc_difference"] = difference(ours, theirs, metrics.auroc)
    return scores


def _spread(values: list[float]) -> Spread:
    return {"mean": mean(values), "spread": stdev(values) if len(values) > 1 else None, "by_seed": values}


def _pairs(records: list[RunRecord]) -> float | None:
    found = [
        [epoch["retrospection"]["pairs"] for epoch in each["epochs"] if "retrospection" in epoch] for each in records
    ]
    return mean(map(sum, found)) if any(found) else None


def planted_summary(own: BySeed, classes: int) -> PlantedSummary:
    """The score is that of the worse of the two sets, so that a model cannot win by inverting the cue."""
    sides = [(sets["against"], sets["with"]) for sets in own.values()]
    scores = [min(measure(metrics.balanced_accuracy, side) for side in both) for both in sides]
    worst = [
        min(side.correct[side.gold == label].mean() for side in both for label in set(side.gold)) for both in sides
    ]
    return {"score": _spread(scores), "chance": 1 / classes, "worst_group": float(mean(worst)), "recovery": None}


def _add_recovery(planted: dict[str, PlantedSummary]) -> None:
    score = {label: row["score"]["mean"] for label, row in planted.items()}
    if {"plain", "oracle"} <= score.keys() and (gap := score["oracle"] - score["plain"]) >= LEAST_GAP:
        for label, row in planted.items():
            row["recovery"] = (score[label] - score["plain"]) / gap
