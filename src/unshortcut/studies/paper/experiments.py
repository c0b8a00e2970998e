"""The paper's experiments, as lists of runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from unshortcut.config import MEDIUM_MODEL, TINY_MODEL
from unshortcut.data import ParsedTable
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.inputs import assemble
from unshortcut.studies.paper.downloads import Folder, read_task
from unshortcut.studies.paper.tasks import FIGURES, TASKS, task_settings
from unshortcut.studies.runner import Benchmark, PlannedRun, PlannedTable, plan

SCALES: dict[str, dict[str, object]] = {
    "paper": {},
    "medium": {"model": MEDIUM_MODEL, "max_rows": 50_000},  # the smallest size that the paper reports
    "small": {"model": TINY_MODEL, "max_rows": 20_000, "gradient_steps": 2},
}
SEEDS = {"paper": 5, "medium": 1, "small": 1}

_COMBINED = [f"{source}-{loss}" for source in ("known", "shallow") for loss in ("reweight", "poe", "conf-reg")]
_MAIN = ["plain", *_COMBINED, "weak-learner", "ltgr", "ci-snlu"]
_ABLATIONS = ["plain", "ci-snlu", "ci-snlu-no-retrospection", "ci-snlu-poe", "ci-snlu-poe-no-retrospection"]
_THREE = ["plain", "shallow-poe", "ci-snlu"]
_CLAIMS = ["plain", "ci-snlu", "auto", "ci-snlu-no-retrospection"]
_HANS = ["dev", "HANS"]
_SIZES = (50_000, 150_000, 250_000, 350_000)
_SWEEPS: dict[str, dict[str, tuple[float, ...]]] = {  # by setting and scale
    "tau_p": {"paper": (0.6, 0.7, 0.8, 0.9, 0.95), "small": (0.6, 0.8, 0.95)},
    "tau": {"paper": (0.7, 0.8, 0.9, 0.95, 0.99), "small": (0.8, 0.9, 0.99)},
    "alpha": {"paper": (0.1, 0.3, 0.5, 0.7, 0.9), "small": (0.1, 0.5, 0.9)},
}
# A small encoder is hardly ever 95% sure, so at the paper's tau_p its tau and alpha would change nothing.
_SMALL_TAU_P = 0.6


def tasks_of(experiment: str) -> list[str]:
    return list(TASKS) if experiment == "table1" else ["mnli"]


def task_benchmark(task: str, tables: dict[str, ParsedTable], settings: RunSettings) -> Benchmark:
    inputs = assemble(tables["train"], {role: table for role, table in tables.items() if role != "train"}, settings)
    return Benchmark(task, inputs, settings, TASKS[task].known, positive=TASKS[task].positive)


def comparisons(
    experiment: str, scale: str, seeds: Sequence[int], data_dir: Folder, out: Path, given: dict[str, object]
) -> Iterator[PlannedTable]:
    def runs(shared: Benchmark, method: str, **changes: object) -> list[PlannedRun]:
        has_bias_variant = (f"{method} +bias", "mnli", "dev") in FIGURES
        return plan(shared, method, seeds, out, keep_bias_model=has_bias_variant, **changes)

    for task in tasks_of(experiment):
        settings = task_settings(task, given)
        tables = read_task(task, data_dir, settings)
        benchmark = partial(task_benchmark, task, tables)
        if experiment == "size":  # the paper's sizes, in proportion to the rows at hand: it had about 400,000
            at_hand = min(settings.max_rows or _SIZES[-1], len(tables["train"].examples))
            for size in _SIZES if at_hand >= _SIZES[-1] else [size * at_hand // 400_000 for size in _SIZES]:
                shared = benchmark(replace(settings, max_rows=size))
                yield PlannedTable(f"{size:,} rows", shared, {name: runs(shared, name) for name in _THREE}, _HANS)
        elif experiment == "sensitivity":
            shared = benchmark(settings)
            for setting, values in _SWEEPS.items():
                held = {"tau_p": _SMALL_TAU_P} if scale == "small" and setting != "tau_p" else {}
                x = {f"{setting} {value:g}": value for value in values.get(scale, values["small"])}
                swept = {label: runs(shared, "ci-snlu", **held, **{setting: value}) for label, value in x.items()}
                title = setting + (f" (tau_p {_SMALL_TAU_P})" if held else "")
                yield PlannedTable(title, shared, {"plain": runs(shared, "plain")} | swept, _HANS, x)
        elif experiment == "mnli":
            shared = benchmark(settings)
            yield PlannedTable(task, shared, {name: runs(shared, name) for name in _CLAIMS}, has_paper_figures=True)
        else:
            shared = benchmark(settings)
            anli = [name for name in tables if name.startswith("ANLI")]
            by_table = {"table2": (_ABLATIONS, _HANS), "table3": (_THREE, anli)}
            methods, sets = by_table.get(experiment, (_MAIN, [name for name in tables if name not in anli]))
            planned = {name: runs(shared, name) for name in methods if (name, task, "dev") in FIGURES}
            yield PlannedTable(task, shared, planned, sets, has_paper_figures=True)
