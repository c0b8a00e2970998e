"""Sum a study's finished runs up by method: scores over seeds, and differences from plain."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import NamedTuple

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
_LEAST_GAP = 0.1  # between the oracle and plain, for recovery to mean something
_IMBALANCE = 1.2  # the largest class against the smallest

BySeed = dict[int, dict[str, Predictions]]  # a method's predictions, by seed and set


def read_predictions(runs: Sequence[PlannedRun]) -> BySeed:
    return {run.method.settings.seed: run.folder.read_predictions() for run in runs if run.is_done}


def prior_corrected(plain: BySeed, counts: list[int]) -> BySeed:
    """Empty where the classes are about balanced."""
    if max(counts) <= _IMBALANCE * min(counts):
        return {}
    return {
        seed: {name: predictions.without_prior(counts) for name, predictions in sets.items()}
        for seed, sets in plain.items()
    }


def summarise(comparison: PlannedTable, out: Path) -> StudyTable:
    """Each method's scores by set, with its differences from plain."""
    benchmark = comparison.benchmark
    names = [name for name in benchmark.inputs.sets if comparison.sets is None or name in comparison.sets]
    rows = _rows(comparison)
    plain = rows["plain"].predictions if "plain" in rows else {}
    methods = []
    for label, row in rows.items():
        planned = comparison.runs[row.run_label]
        folders = [run.folder for run in planned if run.method.settings.seed in row.predictions]
        records = [folder.read() for folder in folders]
        has_own_runs = row.run_label == label
        summary: MethodSummary = {
            "method": label,
            "seeds": list(row.predictions),
            "seconds": mean(record["seconds"] for record in records),
            "reused": sorted({stage for record in records for stage in record["reused"]}),
            "pairs": _pairs(records),
            "runs": [folder.path.relative_to(out).as_posix() for folder in folders if has_own_runs],
            "sets": _sets(comparison, names, label, row.predictions, plain),
        }
        if benchmark.oracle and "against" in next(iter(row.predictions.values())):
            summary["planted"] = planted_summary(row.predictions, len(benchmark.inputs.train.classes))
        methods.append(summary)
    _add_recovery({summary["method"]: summary["planted"] for summary in methods if "planted" in summary})
    return {
        "name": benchmark.name,
        "model": benchmark.settings.model,
        "rows": len(benchmark.inputs.train),
        "score": "F1" if benchmark.positive else "accuracy",
        "sets": names,
        "methods": methods,
        "missing": sum(not run.is_done for run in comparison.all_runs),
        "title": comparison.title,
        "x": comparison.x,
    }


class _Row(NamedTuple):
    predictions: BySeed
    run_label: str  # of the runs that they come from


def _rows(comparison: PlannedTable) -> dict[str, _Row]:
    """One for each method that has a finished run, and for each variant that needs no run of its own."""
    rows = {}
    for label, runs in comparison.runs.items():
        predictions = read_predictions(runs)
        if predictions:
            rows[label] = _Row(predictions, label)
    class_sizes = list(comparison.benchmark.inputs.train.class_counts().values())
    corrected = prior_corrected(rows["plain"].predictions, class_sizes) if "plain" in rows else {}
    if corrected:
        rows = {"plain": rows["plain"], PRIOR_CORRECTED: _Row(corrected, "plain")} | rows
    for label, row in list(rows.items()):
        if all("dev +bias" in sets for sets in row.predictions.values()):
            with_bias = {seed: {"dev": sets["dev +bias"]} for seed, sets in row.predictions.items()}
            rows[f"{label} +bias"] = _Row(with_bias, label)
    return rows


def _sets(
    comparison: PlannedTable, names: list[str], label: str, by_seed: BySeed, plain: BySeed
) -> dict[str, SetSummary]:
    benchmark = comparison.benchmark
    metric = metrics.f1_of(benchmark.positive) if benchmark.positive else metrics.accuracy
    first_challenge = next((name for name in names if name != "dev"), None)
    summaries = {}
    for name in names:
        if name not in next(iter(by_seed.values())):
            continue
        scores = _scores(name, by_seed, {} if label == "plain" else plain, metric)
        seeds = [sets[name] for sets in by_seed.values()]
        slices = benchmark.inputs.sets[name].slices
        if slices and not benchmark.settings.redact:  # a group is named by a value of the table
            scores["slices"] = {title: _by_group(seeds, groups) for title, groups in slices.items()}
        shifted = _with_best_threshold(seeds, metric) if label == "plain" and name == first_challenge else None
        if shifted:
            scores["threshold_alone"] = shifted
        if comparison.has_paper_figures:
            scores["paper"] = FIGURES.get((label, benchmark.name, name))
        summaries[name] = scores
    return summaries


def _scores(name: str, ours: BySeed, plain: BySeed, metric: Metric) -> SetSummary:
    def by_seed(kind: Metric) -> list[float]:
        return [measure(kind, sets[name]) for sets in ours.values()]

    scores = SetSummary(
        score=_spread(by_seed(metric)),
        accuracy=_spread(by_seed(metrics.accuracy)),
        auroc=_spread_if_known(by_seed(metrics.auroc)),
    )
    shared_seeds = [seed for seed in ours if seed in plain]
    if not shared_seeds:
        return scores

    def both(set_name: str) -> Both:
        return Both([ours[seed][set_name] for seed in shared_seeds], [plain[seed][set_name] for seed in shared_seeds])

    comparison = Comparison(both(name), None if name == "dev" else both("dev"), metric)
    scores["difference"] = comparison.gain
    scores["outcome"], scores["reason"], scores["only_shift"] = comparison.ruling()
    if comparison.auroc_gain:
        scores["auroc_difference"] = comparison.auroc_gain
    return scores


def _by_group(seeds: list[Predictions], groups: Mapping[str, Indices]) -> dict[str, GroupSummary]:
    found = {}
    for name, rows in groups.items():
        if len(rows):
            members = [seed.take(rows) for seed in seeds]
            kinds = metrics.accuracy, metrics.auroc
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
    found = [
        [epoch["retrospection"]["pairs"] for epoch in record["epochs"] if "retrospection" in epoch]
        for record in records
    ]
    return mean(map(sum, found)) if any(found) else None


def planted_summary(by_seed: BySeed, classes: int) -> PlantedSummary:
    """The score is that of the worse of the two sets, so that a model cannot win by inverting the cue."""
    scores = []
    worst_recalls = []
    for sets in by_seed.values():
        sides = [sets["against"], sets["with"]]
        scores.append(min(measure(metrics.balanced_accuracy, side) for side in sides))
        recalls = [side.correct[side.gold == label].mean() for side in sides for label in set(side.gold)]
        worst_recalls.append(min(recalls))
    worst_group = float(mean(worst_recalls))
    return {"score": _spread(scores), "chance": 1 / classes, "worst_group": worst_group, "recovery": None}


def recovery(score: float, plain: float, oracle: float) -> float | None:
    """The share of a planted cue's harm that is undone. None where the cue does too little harm to tell."""
    return (score - plain) / (oracle - plain) if oracle - plain >= _LEAST_GAP else None


def _add_recovery(planted: dict[str, PlantedSummary]) -> None:
    score = {label: row["score"]["mean"] for label, row in planted.items()}
    if {"plain", "oracle"} <= score.keys():
        for label, row in planted.items():
            row["recovery"] = recovery(score[label], score["plain"], score["oracle"])
