"""How much of a planted shortcut's harm each method undoes, and what it costs where there is none.

python -m benchmarks.robustness --data FOLDER [--groups design,aside,...] [--seeds 3]

It resumes, and several copies can share --out.
"""

import argparse
from pathlib import Path

from benchmarks import results
from benchmarks.robustness import tables
from benchmarks.robustness.cells import FIRST_TOKEN, GROUPS, POOLER, TOLD, Cell, benchmark_of
from unshortcut.report.tables import markdown
from unshortcut.studies import runner


def plan(cell: Cell, data: Path, seed: int, out: Path) -> dict[str, runner.PlannedRun]:
    shared = benchmark_of(cell, data, seed)
    variants = {
        TOLD: {"given": "auto", "avoid": shared.known_cues},
        FIRST_TOKEN: {"given": "ci-snlu", "features": "cls"},
        POOLER: {"given": "ci-snlu", "features": "pooler"},
    }
    return {
        label: runner.plan(shared, seeds=[seed], out=out, **variants.get(label, {"given": label}))[0]
        for label in cell.methods
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with mnli/, qqp/, fever/, cad/ and hans/")
    parser.add_argument(
        "--groups", default="design,aside,unmovable,natural,shallow,minilm", help=f"among {', '.join(GROUPS)}"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("build/robustness"))
    parser.add_argument("--dry-run", action="store_true", help="train nothing, and print the runs that are done")
    options = parser.parse_args()
    groups = {name: GROUPS[name] for name in options.groups.split(",")}
    planned: tables.Planned = {cell: [] for cells in groups.values() for cell in cells}
    for seed in range(options.seeds):  # outermost, so that a benchmark that is cut short covers every cell
        for cell in (cell for cell in planned if seed < cell.seeds):
            planned[cell].append(plan(cell, options.data, seed, options.out))
            runner.execute(list(planned[cell][-1].values()), (1, 1), dry_run=options.dry_run)
    for name in groups:
        for number, cells in enumerate(tables.of({cell: planned[cell] for cell in groups[name]}), 1):
            print(f"## {name}", markdown(cells), "", sep="\n\n")
            results.record(f"robustness-{name}-{number}", cells, f'make robustness DATA=data OPTIONS="--groups {name}"')


if __name__ == "__main__":
    main()
