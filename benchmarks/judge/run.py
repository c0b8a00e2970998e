"""Put the models through the two gates, and count the wrong outcomes."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import unshortcut
from benchmarks.judge import comparisons, runs
from benchmarks.judge.models import Model
from unshortcut.report.tables import Cells


class Outcome(NamedTuple):
    group: str
    should_fail: bool
    is_wrong: bool
    said: str


def probed(model: Model, seed: int) -> Outcome:
    try:
        result, failed = (
            unshortcut.probe(
                model, model.texts(seed), cue=model.cue.named or (), max_flips=0.05, seed=seed, quiet=True
            ),
            False,
        )
    except unshortcut.GateFailed as failure:
        result, failed = failure.result, True
    return Outcome(model.kind.name, model.leans, failed != model.leans, f"{model.cue.name}: {result['sentence']}")


def judged(table: comparisons.Table, logits: comparisons.Logits, seed: int) -> Outcome:
    rows, ours, theirs = comparisons.comparison(table, logits, seed)
    if table.is_second:
        rows, ours, theirs = comparisons.after_a_better_set(rows, ours, theirs)
    is_worse = logits is not comparisons.baseline
    try:
        result, failed = unshortcut.evaluate(ours, rows, baseline=theirs, fail_on="worse", quiet=True), False
    except unshortcut.GateFailed as failure:
        result, failed = failure.result, True
    verdict = result[-1]["verdict"]
    is_wrong = not failed if is_worse else verdict["outcome"] in ("better", "worse")
    return Outcome(table.name, is_worse, is_wrong, verdict["sentence"])


def trained(kind: str, seed: int, folder: Path) -> Outcome:
    verdict = runs.KINDS[kind](seed, folder)
    return Outcome(kind, True, verdict["outcome"] == "better", verdict["sentence"])


def table(outcomes: Iterable[Outcome], heading: list[str]) -> Cells:
    groups = defaultdict(list)
    for outcome in (outcomes := list(outcomes)):
        groups[outcome.group].append(outcome)
    cells = [heading]
    for name, own in (*groups.items(), ("all", outcomes)):
        sides = ([one.is_wrong for one in own if one.should_fail == side] for side in (True, False)[: len(heading) - 1])
        cells.append([name, *(f"{sum(wrong)} of {len(wrong)}" for wrong in sides)])
    return cells
