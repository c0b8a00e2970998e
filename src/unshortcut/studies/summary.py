"""Sum a study's finished runs up by method: scores over seeds, and differences from plain."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean, stdev

from unshortcut.arrays import Indices
from unshortcut.evaluation import metrics
from unshortcut.evaluation.metrics import Metric, measure
from unshortcut.evaluation.thresholds import score_with_best_threshold
from unshortcut.evaluation.verdict import Both, Comparison
from unshortcut.records import GroupSummary, MethodSummary, PlantedSummary, RunRecord, SetSummary, Spread, StudyTable
from unshortcut.studies.paper.tasks import FIGURES
from unshortcut.studies.runner import PlannedRun, PlannedTable
from unshortcut.tasks import Predictions

PRIOR_CORRECTED = "plain, prior-corrected"
LEAST_GAP = 0.1  # between the oracle and plain, for recovery to mean something
_IMBALANCE = 1.2  # the largest class against the smallest

BySeed = dict[int, dict[str, Predictions]]  # a method's predictions, by seed and set


def read_predictions(runs: Sequence[PlannedRun]) -> BySeed:
    return {run.method.settings.seed: run.folder.read_predictions() for run in runs if run.is_done}


def prior_corrected(plain: BySeed, counts: list[int]) -> BySeed:
    """Empty where the classes are about balanced."""
    if max(counts) <= _IMBALANCE * min(counts):
        return {}
    return {seed: {name: own.without_prior(counts) for name, own in sets.items()} for seed, sets in plain.items()}


def summarise(comparison: PlannedTable, out: Path) -> StudyTable:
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
    deciding = next((name for name in names if name != "dev"), None)
    methods: list[MethodSummary] = []
    for label, (own, source) in rows.items():
        folders = [run.folder for run in planned[source] if run.method.settings.seed in own]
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
        for name, scores in row["sets"].items():
            seeds, slices = [sets[name] for sets in own.values()], benchmark.inputs.sets[name].slices
            if slices and not benchmark.settings.redact:  # a group is named by a value of the table
                scores["slices"] = {title: _by_group(seeds, groups) for title, groups in slices.items()}
            if label == "plain" and name == deciding and (shifted := _with_best_threshold(seeds, metric)):
                scores["threshold_alone"] = shifted
            if comparison.has_paper_figures:
                scores["paper"] = FIGURES.get((label, benchmark.name, name))
        if benchmark.oracle and "against" in scored:
            row["planted"] = planted_summary(own, len(counts))
        methods.append(row)
    _add_recovery({row["method"]: row["planted"] for row in methods if "planted" in row})
    return {
        "name": benchmark.name,
        "model": benchmark.settings.model,
        "rows": len(benchmark.inputs.train),
        "score": "F1" if benchmark.positive else "accuracy",
        "sets": names,
        "methods": methods,
        "missing": sum(not run.is_done for runs in planned.values() for run in runs),
        "title": comparison.title,
        "x": comparison.x,
    }


def _scores(name: str, own: BySeed, plain: BySeed, metric: Metric) -> SetSummary:
    kinds = (metric, metrics.accuracy, metrics.auroc)
    score, accuracy, auroc = ([measure(kind, sets[name]) for sets in own.values()] for kind in kinds)
    scores = SetSummary(score=_spread(score), accuracy=_spread(accuracy), auroc=_spread_if_known(auroc))
    if seeds := [seed for seed in own if seed in plain]:
        judged, dev = (Both(*([runs[seed][key] for seed in seeds] for runs in (own, plain))) for key in (name, "dev"))
        comparison = Comparison(judged, None if name == "dev" else dev, metric)
        scores["difference"] = comparison.gain
        scores["outcome"], scores["reason"], scores["only_shift"] = comparison.ruling()
        if comparison.auroc_gain:
            scores["auroc_difference"] = comparison.auroc_gain
    return scores


def _by_group(seeds: list[Predictions], groups: Mapping[str, Indices]) -> dict[str, GroupSummary]:
    found = {}
    for name, rows in groups.items():
        if len(rows):
            members, kinds = [seed.take(rows) for seed in seeds], (metrics.accuracy, metrics.auroc)
            accuracy, auroc = ([measure(kind, seed) for seed in members] for kind in kinds)
            found[name] = GroupSummary(rows=len(rows), accuracy=_spread(accuracy), auroc=_spread_if_known(auroc))
    return found


def _with_best_threshold(seeds: list[Predictions], metric: Metric) -> Spread | None:
    scores = (score_with_best_threshold(seed, metric) for seed in seeds)
    return _spread_if_known([math.nan if score is None else score for score in scores])


def _spread_if_known(values: list[float]) -> Spread | None:
    """Rows of one class have no AUROC, and no best threshold."""
    return None if any(map(math.isnan, values)) else _spread(values)


def _spread(values: list[float]) -> Spread:
    return {"mean": mean(values), "spread": stdev(values) if len(values) > 1 else None, "by_seed": values}


def _pairs(records: list[RunRecord]) -> float | None:
    found = [[one["retrospection"]["pairs"] for one in each["epochs"] if "retrospection" in one] for each in records]
    return mean(map(sum, found)) if any(found) else None


def planted_summary(own: BySeed, classes: int) -> PlantedSummary:
    """The score is that of the worse of the two sets, so that a model cannot win by inverting the cue."""
    sides = [(sets["against"], sets["with"]) for sets in own.values()]
    scores = [min(measure(metrics.balanced_accuracy, side) for side in both) for both in sides]
    worst = [min(one.correct[one.gold == label].mean() for one in both for label in set(one.gold)) for both in sides]
    return {"score": _spread(scores), "chance": 1 / classes, "worst_group": float(mean(worst)), "recovery": None}


def _add_recovery(planted: dict[str, PlantedSummary]) -> None:
    score = {label: row["score"]["mean"] for label, row in planted.items()}
    if {"plain", "oracle"} <= score.keys() and (gap := score["oracle"] - score["plain"]) >= LEAST_GAP:
        for label, row in planted.items():
            row["recovery"] = (score[label] - score["plain"]) / gap
