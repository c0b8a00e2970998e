"""How the methods fare against the shortcuts that real data has, and what they cost where it has none.

python -m benchmarks.natural --data FOLDER [--groups single,no-harm,...] [--seeds 3]

It resumes, and several copies can share --out.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import results
from benchmarks.natural import tables
from benchmarks.natural.cells import GROUPS, Cell, benchmark_of
from unshortcut.edits.registry import EDITS
from unshortcut.edits.treatment import Treatment
from unshortcut.methods.base import Method, Stages
from unshortcut.methods.job import Job
from unshortcut.report.tables import markdown
from unshortcut.runs.folder import RunFolder
from unshortcut.studies import runner
from unshortcut.training import Stage


@dataclass(frozen=True)
class SameSteps(Method):
    """Plain training, with real rows repeated in place of those that another method made."""

    name: str = "same-steps"
    added: int = 0

    def stages(self, job: Job) -> Stages:
        order = np.random.default_rng(job.settings.seed).permutation(len(job.rows))
        yield Stage(Treatment(job.rows), rows=np.resize(order, len(job.rows) + self.added))
        return None


def planned_runs(cell: Cell, shared: runner.Benchmark, seed: int, out: Path) -> Iterator[tuple[str, runner.PlannedRun]]:
    """Each run with its label. The last is planned from `auto`'s result, so make each before asking for the next."""
    yield "plain", (plain := runner.plan(shared, "plain", [seed], out)[0])
    runs = [runner.plan(shared, method, [seed], out, avoid=[avoid] if avoid else [])[0] for method, avoid in cell.runs]
    yield from zip((", ".join(filter(None, run)) for run in cell.runs), runs, strict=True)
    made = runs[0].folder.read().get("made_rows", {}) if runs[0].is_done else {}
    if added := sum(made.get(kind.name, 0) for kind in EDITS if not kind.keeps_label and "training" in kind.uses):
        folder = RunFolder(plain.folder.path.with_name(f"{plain.folder.path.name}-plus-{added}-rows"))
        yield (
            "plain, same steps",
            plain._replace(method=SameSteps(added=added, settings=plain.method.settings), folder=folder),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with the tables that cells.py names")
    parser.add_argument("--groups", default=",".join(GROUPS), help=f"among {', '.join(GROUPS)}")
    parser.add_argument("--seeds", type=int, default=3, help="at most; a MiniLM cell has 2")
    parser.add_argument("--out", type=Path, default=Path("build/natural"))
    parser.add_argument("--dry-run", action="store_true", help="train nothing, and print the runs that are done")
    options = parser.parse_args()
    groups = {name: GROUPS[name] for name in options.groups.split(",")}
    shared = {cell.name: benchmark_of(cell, options.data) for cells in groups.values() for cell in cells}
    runs: dict[str, tables.Runs] = {name: {} for name in shared}
    for seed in range(options.seeds):  # outermost, so that a benchmark that is cut short covers every cell
        for cell in (cell for cells in groups.values() for cell in cells if seed < cell.seeds):
            for label, run in planned_runs(cell, shared[cell.name], seed, options.out):
                runner.execute([run], (1, 1), dry_run=options.dry_run)
                runs[cell.name].setdefault(label, []).append(run)
    for name, cells in groups.items():
        rows = [row for cell in cells for row in tables.rows(cell, runs[cell.name])]
        print(f"## {name}", markdown([tables.HEADER, *rows]), "", sep="\n\n")
        command = f'make natural DATA=data OPTIONS="--groups {name} --seeds {options.seeds}"'
        results.record(f"natural-{name}", [tables.HEADER, *rows], command)


if __name__ == "__main__":
    main()
