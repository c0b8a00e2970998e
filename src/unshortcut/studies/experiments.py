"""The paper's experiments, as lists of runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unshortcut.data.rows import Rows
from unshortcut.settings import TINY_MODEL
from unshortcut.studies import arena, paper, runner
from unshortcut.studies.arena import Arena
from unshortcut.studies.runner import Entry

SCALES: dict[str, dict[str, Any]] = {
    "paper": {},
    "small": {"model": TINY_MODEL, "max_rows": 20_000, "gradient_steps": 2},
}
SEEDS = {"paper": 5, "small": 1}
TASKS = {
    "table1": ["mnli", "fever", "qqp"],
    "table2": ["mnli"],
    "table3": ["mnli"],
    "sensitivity": ["mnli"],
    "size": ["mnli"],
}

_MAIN = [
    "plain",
    *(f"{s}-{o}" for s in ("known", "shallow") for o in ("reweight", "poe", "conf-reg")),
    "weak-learner",
    "ltgr",
    "ci-snlu",
]
_ABLATIONS = ["plain", "ci-snlu", "ci-snlu-no-retrospection", "ci-snlu-poe", "ci-snlu-poe-no-retrospection"]
_THREE = ["plain", "shallow-poe", "ci-snlu"]
_SIZES = (50_000, 150_000, 250_000, 350_000)
_SWEEPS: dict[str, dict[str, tuple[float, ...]]] = {
    "paper": {
        "tau_p": (0.6, 0.7, 0.8, 0.9, 0.95),
        "tau": (0.7, 0.8, 0.9, 0.95, 0.99),
        "alpha": (0.1, 0.3, 0.5, 0.7, 0.9),
    },
    "small": {"tau_p": (0.6, 0.8, 0.95), "tau": (0.8, 0.9, 0.99), "alpha": (0.1, 0.5, 0.9)},
}
# A small encoder is hardly ever 95% sure, so at the paper's tau_p its tau and alpha would change nothing.
_SMALL_TAU_P = 0.6


@dataclass(frozen=True)
class Block:
    """One table of a study."""

    title: str
    arena: Arena
    entries: dict[str, list[Entry]]
    sets: Sequence[str] | None = None
    x: dict[str, float] | None = None  # for a figure: where each label lies on the axis


def blocks(
    experiment: str, scale: str, seeds: Sequence[int], data_dir: Path | None, out: Path, given: dict[str, Any]
) -> list[Block]:
    def planned(where: Arena, method: str, **changes: Any) -> list[Entry]:
        return runner.plan(where, method, seeds, out, keep_bias_model=method == "ci-snlu", **changes)

    found = []
    for task in TASKS[experiment]:
        settings = arena.task_settings(task, SCALES[scale] | given)
        tables = arena.read_task(task, data_dir, settings)
        if experiment == "size":
            return _sizes(tables, settings, scale, planned)
        where = arena.of_task(task, tables, settings)
        anli = [name for name in tables if name.startswith("ANLI")]
        if experiment == "sensitivity":
            return _sweeps(where, scale, planned)
        methods = {"table1": _MAIN, "table2": _ABLATIONS, "table3": _THREE}[experiment]
        entries = {method: planned(where, method) for method in methods if (method, task, "dev") in paper.FIGURES}
        sets = {"table1": [name for name in tables if name not in anli], "table2": ["dev", "HANS"], "table3": anli}[
            experiment
        ]
        found.append(Block(task, where, entries, sets))
    return found


def _sweeps(where: Arena, scale: str, planned: Callable[..., list[Entry]]) -> list[Block]:
    found = []
    for setting, values in _SWEEPS[scale].items():
        held = {"tau_p": _SMALL_TAU_P} if scale == "small" and setting != "tau_p" else {}
        x = {f"{setting} {value:g}": value for value in values}
        entries = {label: planned(where, "ci-snlu", **held, **{setting: value}) for label, value in x.items()}
        title = setting + (f" (tau_p {_SMALL_TAU_P})" if held else "")
        found.append(Block(title, where, {"plain": planned(where, "plain")} | entries, ["dev", "HANS"], x))
    return found


def _sizes(tables: dict[str, Rows], settings: Any, scale: str, planned: Callable[..., list[Entry]]) -> list[Block]:
    # The paper's sizes, in proportion to the rows at hand: it had about 400,000.
    at_hand = min(settings.max_rows or len(tables["train"]), len(tables["train"]))
    sizes = _SIZES if at_hand >= _SIZES[-1] else [size * at_hand // 400_000 for size in _SIZES]
    found = []
    for size in sizes:
        where = arena.of_task("mnli", tables, replace(settings, max_rows=size))
        found.append(
            Block(f"{size:,} rows", where, {method: planned(where, method) for method in _THREE}, ["dev", "HANS"])
        )
    return found
