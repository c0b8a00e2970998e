"""The finished runs as tables. A seed counts in a cell once all of the cell's methods have it."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import mean

from benchmarks.robustness.cells import Cell
from unshortcut.report.tables import Cells, percent
from unshortcut.scoring.answers import Answers
from unshortcut.scoring.intervals import difference
from unshortcut.scoring.measures import Measure, accuracy, auroc, balanced_accuracy, measure
from unshortcut.studies.runner import Entry
from unshortcut.studies.summary import LEAST_GAP, PRIOR_CORRECTED, Finished, finished, prior_corrected

Planned = dict[Cell, list[dict[str, Entry]]]  # for each seed, by method
Runs = dict[str, list[Finished]]  # by method, for each seed


def of(planned: Planned) -> Iterator[Cells]:
    planted = [["cell", "method", "seeds", "dev", "score", "chance", "recovery", "worst group", "seconds"]]
    natural = [["cell", "set", "method", "seeds", "accuracy", "vs plain", "AUROC", "vs plain", "seconds"]]
    scores = defaultdict(list)
    for cell, seeds in planned.items():
        done = [entries for entries in seeds if all(entry.is_done for entry in entries.values())]
        if not done:
            continue
        runs = {label: list(finished([entries[label] for entries in done]).values()) for label in cell.methods}
        if cell.is_planted:
            planted += [[cell.name, *row] for row in _planted(runs)]
            for label, own in runs.items():
                scores[label].append(_mean(balanced_accuracy, _worse(own)))
        else:
            counts = list(done[0]["plain"].inputs.train.counts().values())
            natural += [[cell.name, *row] for row in _natural(runs, counts)]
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
            ends = (100 + 100 * end / gap for end in (short.mean, short.low, short.high))
            recovery = "{:z.0f} [{:z.0f}, {:z.0f}]".format(*ends)
        dev, classes = [run.answers["dev"] for run in own], len(set(oracle[0].gold.tolist()))
        shares = _mean(accuracy, dev), _mean(balanced_accuracy, _worse(own)), 1 / classes
        worst = mean(run.worst_group() for run in own)
        yield [label, str(len(own)), *map(percent, shares), recovery, percent(worst), _seconds(own)]


def _natural(runs: Runs, counts: list[int]) -> Iterator[list[str]]:
    """Where the classes are imbalanced, the differences are from plain corrected for the prior."""
    corrected = prior_corrected(dict(enumerate(runs["plain"])), counts)
    runs = {"plain": runs["plain"]} | ({PRIOR_CORRECTED: list(corrected.values())} if corrected else {}) | runs
    base = runs.get(PRIOR_CORRECTED, runs["plain"])
    for name in base[0].answers:
        for label, own in runs.items():
            ours, theirs = ([run.answers[name] for run in side] for side in (own, base))
            cells = [
                cell
                for how in (accuracy, auroc)
                for cell in (percent(_mean(how, ours)), "" if own is base else str(difference(ours, theirs, how)))
            ]
            yield [name, label, str(len(own)), *cells, _seconds(own)]


def _worse(runs: list[Finished]) -> list[Answers]:
    return [run.worse_side() for run in runs]


def _mean(how: Measure, answers: list[Answers]) -> float:
    return mean(measure(how, own) for own in answers)


def _seconds(runs: list[Finished]) -> str:
    return f"{mean(run.record['seconds'] for run in runs):.0f}"
