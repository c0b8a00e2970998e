"""The finished runs as tables. A seed counts in a cell once all of the cell's methods have it."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import mean

from benchmarks.robustness.cells import Cell
from unshortcut.evaluation.intervals import difference
from unshortcut.evaluation.metrics import Metric, accuracy, auroc, balanced_accuracy, measure
from unshortcut.report.study import format_interval
from unshortcut.report.tables import Cells, percent
from unshortcut.studies.runner import PlannedRun
from unshortcut.studies.summary import (
    LEAST_GAP,
    PRIOR_CORRECTED,
    BySeed,
    planted_summary,
    prior_corrected,
    read_predictions,
)
from unshortcut.tasks import Predictions

Planned = dict[Cell, list[dict[str, PlannedRun]]]  # for each seed, by method
Runs = dict[str, BySeed]  # by method


def of(planned: Planned) -> Iterator[Cells]:
    planted = [["cell", "method", "seeds", "dev", "score", "chance", "recovery", "worst group", "seconds"]]
    natural = [["cell", "set", "method", "seeds", "accuracy", "vs plain", "AUROC", "vs plain", "seconds"]]
    scores = defaultdict(list)
    for cell, seeds in planned.items():
        done = [entries for entries in seeds if all(entry.is_done for entry in entries.values())]
        if not done:
            continue
        runs = {label: read_predictions([entries[label] for entries in done]) for label in cell.methods}
        seconds = {label: f"{mean(entries[label].folder.read()['seconds'] for entries in done):.0f}" for label in runs}
        seconds[PRIOR_CORRECTED] = seconds["plain"]
        if cell.is_planted:
            planted += [[cell.name, *row, seconds[row[0]]] for row in _planted(runs)]
            for label, own in runs.items():
                scores[label].append(_mean(balanced_accuracy, _worse(own)))
        else:
            counts = list(done[0]["plain"].inputs.train.class_counts().values())
            natural += [[cell.name, *row, seconds[row[1]]] for row in _natural(runs, counts)]
    means = [["mean over planted cells", *scores], ["score", *(percent(mean(own)) for own in scores.values())]]
    yield from [planted, means] if scores else []
    yield from [natural] if natural[1:] else []


def _planted(runs: Runs) -> Iterator[list[str]]:
    oracle = _worse(runs["oracle"])
    gap = _mean(balanced_accuracy, oracle) - _mean(balanced_accuracy, _worse(runs["plain"]))
    for label, own in runs.items():
        recovery = "-"
        if gap >= LEAST_GAP and label not in ("plain", "oracle"):
            short = difference(_worse(own), oracle, balanced_accuracy)  # the interval takes the gap as known
            ends = (100 + 100 * end / gap for end in (short["mean"], short["low"], short["high"]))
            recovery = "{:z.0f} [{:z.0f}, {:z.0f}]".format(*ends)
        planted = planted_summary(own, len(set(oracle[0].gold.tolist())))
        shares = _mean(accuracy, [sets["dev"] for sets in own.values()]), planted["score"]["mean"], planted["chance"]
        yield [label, str(len(own)), *map(percent, shares), recovery, percent(planted["worst_group"])]


def _natural(runs: Runs, counts: list[int]) -> Iterator[list[str]]:
    """Where the classes are imbalanced, the differences are from plain corrected for the prior."""
    if corrected := prior_corrected(runs["plain"], counts):
        runs = {"plain": runs["plain"], PRIOR_CORRECTED: corrected} | runs
    base = corrected or runs["plain"]
    for name in next(iter(base.values())):
        for label, own in runs.items():
            ours, theirs = ([sets[name] for sets in side.values()] for side in (own, base))
            cells = [name, label, str(len(own))]
            for metric in (accuracy, auroc):
                cells += [
                    percent(_mean(metric, ours)),
                    "" if own is base else format_interval(difference(ours, theirs, metric)),
                ]
            yield cells


def _worse(runs: BySeed) -> list[Predictions]:
    return [
        min(sets["against"], sets["with"], key=lambda side: measure(balanced_accuracy, side)) for sets in runs.values()
    ]


def _mean(metric: Metric, predictions: list[Predictions]) -> float:
    return mean(measure(metric, own) for own in predictions)
