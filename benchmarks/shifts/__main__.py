"""What traffic and a few answers from it are worth on another source, beside appending the answers and training again.

python -m benchmarks.shifts --data FOLDER [--only main,default,pairs] [--cells mail-sms,...] [--seeds 2] [--jobs 1]

It resumes from the scores in results/shifts/, which it adds to. Delete those to measure again.
"""

import json
import shutil
from itertools import product
from pathlib import Path

from joblib import Parallel, delayed

from benchmarks import results
from benchmarks.common import MODELS, seeded_parser, table_file
from benchmarks.shifts import tables
from benchmarks.shifts.suites import SUITES, Suite, tables_of
from benchmarks.shifts.ways import WAYS, Cell
from unshortcut import files
from unshortcut.report.tables import percent


def score_cell(suite: Suite, name: str, seed: int, data: Path, out: Path) -> None:
    path = suite.scores_file(name, seed)
    kept = json.loads(path.read_text())["ways"] if path.exists() else {}
    missing = [way for way in suite.ways if way not in kept]
    if not missing:
        return
    folder = out / suite.model / name / f"seed{seed}"
    cell = Cell(tables_of(name, data, folder / "tables"), folder, MODELS[suite.model], seed)
    for way in missing:
        kept[way] = _scored(cell, way)
        files.write_json(path, results.made_by(tables.COMMAND) | {"ways": kept})
        print(name, way, f"seed {seed}:", percent(kept[way]["auroc"]), flush=True)


def _scored(cell: Cell, way: str) -> dict[str, object]:
    run = WAYS[way](cell)
    test = run.evaluate(table_file(cell.data, "test"), quiet=True)[0]
    scores = {"auroc": test["auroc"], "balanced_accuracy": test["balanced_accuracy"]}
    scores |= {"dev_auroc": run.metrics["dev"]["auroc"], "verdict": run.record["verdict"]["outcome"]}
    if run.path.name != "plain":
        shutil.rmtree(run.path)
    return scores


def main() -> None:
    parser = seeded_parser(__doc__, "build/shifts")
    parser.set_defaults(seeds=2)
    parser.add_argument("--only", default=",".join(SUITES), help="suites, separated by commas")
    parser.add_argument("--cells", help="of those suites, separated by commas")
    parser.add_argument("--jobs", type=int, default=1, help="how many cells to score at once")
    options = parser.parse_args()
    work = []
    for seed, key in product(range(options.seeds), options.only.split(",")):
        cells = [cell for cell in SUITES[key].cells if not options.cells or cell in options.cells.split(",")]
        work += [delayed(score_cell)(SUITES[key], cell, seed, options.data, options.out) for cell in cells]
    Parallel(options.jobs, batch_size=1)(work)
    tables.record()


if __name__ == "__main__":
    main()
