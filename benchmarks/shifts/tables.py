"""The tables of the scores in results/shifts/. Each cell's score is the mean over the seeds that have every way."""

from functools import cache
from statistics import mean
from typing import Any

from benchmarks import results
from benchmarks.common import TITLES
from benchmarks.shifts.suites import SUITES, Suite
from unshortcut import log
from unshortcut.report.tables import Cells, markdown, percent

COMMAND = "make shifts DATA=data"
_WAYS = {
    "plain": "plain",
    "auto": "auto, no traffic",
    "no-answers": "traffic, no answers",
    "repair-50": "50 answers: repair",
    "append-100-x1": "100 answers: appended",
    "append-100-x5": "100 answers: appended five times",
    "repair-100": "100 answers: repair",
    "repair-100-wrong": "100 answers, a tenth wrong: repair",
    "append-200-x1": "200 answers: appended",
    "append-200-x5": "200 answers: appended five times",
}
_COLUMNS = {"plain": "plain", "append-100-x1": "appended", "append-100-x5": "five times", "repair-100": "repair"}


def record() -> None:
    kept = [file for suite in SUITES.values() for cell in suite.cells for file in _seeds(suite, cell)]
    if not kept:
        return
    made = results.made_by_all(COMMAND, kept)
    for name, table in (("shifts-ways", _by_way(SUITES["main"])), ("shifts-cells", _by_cell())):
        print(markdown(table), "\n")
        results.write(name, made, table)


@cache
def _seeds(suite: Suite, cell: str) -> list[dict[str, Any]]:
    kept = results.read_all(suite.scores_file(cell, "*"))
    return [seed for seed in kept if set(suite.ways) <= set(seed["ways"])]


def _score(suite: Suite, cell: str, way: str, key: str = "auroc") -> float:
    return mean(seed["ways"][way][key] for seed in _seeds(suite, cell))


def _by_way(suite: Suite) -> Cells:
    cells = [cell for cell in suite.cells if _seeds(suite, cell)]
    runs = sum(len(_seeds(suite, cell)) for cell in cells)
    table = [[f"mean of {runs} runs", "AUROC", "balanced accuracy", "AUROC on the old dev", "least gain"]]
    for way, title in _WAYS.items() if cells else ():
        keys = ("auroc", "balanced_accuracy", "dev_auroc")
        means = [mean(_score(suite, cell, way, key) for cell in cells) for key in keys]
        least_gain = min(_score(suite, cell, way) - _score(suite, cell, "plain") for cell in cells)
        table.append([title, *map(percent, means), log.points(least_gain)])
    return table


def _by_cell() -> Cells:
    table = [["AUROC with 100 answers", *_COLUMNS.values()]]
    for suite in SUITES.values():
        for cell in suite.cells:
            title = cell if suite is SUITES["main"] else f"{cell}, {TITLES[suite.model]}"
            if _seeds(suite, cell):
                table.append([title, *(percent(_score(suite, cell, way)) for way in _COLUMNS)])
    return table
