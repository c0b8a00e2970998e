"""The finished runs as rows of a table: means over seeds, and the difference from plain on the same seeds."""

from collections.abc import Iterator
from statistics import mean

from benchmarks.natural.cells import WHOLE_DEV, Cell
from unshortcut.cues.cue import group_rows
from unshortcut.cues.kinds import Column
from unshortcut.evaluation.intervals import difference
from unshortcut.evaluation.metrics import accuracy, auroc, f1_of, measure
from unshortcut.evaluation.slices import worst_accuracy
from unshortcut.report.study import format_interval
from unshortcut.report.tables import percent
from unshortcut.studies.runner import PlannedRun
from unshortcut.studies.summary import read_predictions

Runs = dict[str, list[PlannedRun]]  # by label, one for each seed
HEADER = ["cell", "set", "method", "seeds", "accuracy", "vs plain", "AUROC", "vs plain", "F1", "worst group", "seconds"]


def rows(cell: Cell, runs: Runs) -> Iterator[list[str]]:
    done = {label: read_predictions(own) for label, own in runs.items()}
    sets = runs["plain"][0].inputs.sets
    for name, table in sets.items():
        if name == "dev" and WHOLE_DEV in sets:
            continue
        groups = group_rows(table.examples, [Column(cell.group)] if cell.group else [])
        for label, own in done.items():
            if not (seeds := [seed for seed in own if seed in done["plain"]]):
                continue
            ours, plain = ([side[seed][name] for seed in seeds] for side in (own, done["plain"]))
            row = [cell.name, name, label, str(len(seeds))]
            for metric in (accuracy, auroc):
                row.append(percent(mean(measure(metric, each) for each in ours)))
                row.append("" if label == "plain" else format_interval(difference(ours, plain, metric)))
            row.append(percent(mean(measure(f1_of(cell.positive), each) for each in ours)) if cell.positive else "")
            row.append(percent(mean(worst_accuracy(each, groups) for each in ours)) if groups else "")
            yield [*row, f"{mean(run.folder.read()['seconds'] for run in runs[label] if run.is_done):.0f}"]
