"""CI-sNLU and its ablations as a repair of a model that was trained on all of MNLI.

python -m benchmarks.ci_snlu --data FOLDER [--seeds 3] [--rows 400] [--precision fp32]

It resumes. The sets are fixed samples, and are scored in the training precision.
"""

import json
import shutil
from pathlib import Path
from statistics import mean, stdev

import numpy as np

import unshortcut
from benchmarks.common import MODELS, read_examples, records, sampled, seeded_parser, stored
from benchmarks.repair import NLI
from benchmarks.results import record
from unshortcut import files
from unshortcut.config import HardwareConfig
from unshortcut.data import Examples, labels
from unshortcut.evaluation.metrics import accuracy, auroc
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.report.tables import markdown
from unshortcut.runs.predictors import GivenModel

PARTS = {
    "whole": {"method": "ci-snlu"},
    "without ADD": {"method": "ci-snlu-poe"},
    "without retrospection": {"method": "ci-snlu-no-retrospection"},
    "sized shallow model": {"method": "ci-snlu", "size_shallow": True},
}
SHALLOW = {"bias_model": MODELS["minilm"]}
VARIANTS = {"real rows, plain": {"method": "plain"}, "counter pairs, plain": {"method": "counter-pairs"}} | {
    f"{rows}, {part}": {"counter_pairs": rows == "counter pairs", **settings, **SHALLOW}
    for rows in ("real rows", "counter pairs")
    for part, settings in PARTS.items()
}


def read(data: Path, file: str, rows: int) -> Examples:
    return sampled(read_examples(data, file, extra=["heuristic"]), rows)


def scores(model: object, sets: dict[str, Examples], precision: str) -> dict[str, float]:
    predictor = GivenModel(model, HardwareConfig(precision=precision)).predictor
    found = {}
    for name, examples in sets.items():
        predictions = EvalSet(examples, labels.match(examples, predictor.classes)).predict(predictor)
        heuristics = np.array(examples.extra.get("heuristic", ()))
        groups = {name: np.ones(len(examples))} | {str(each): heuristics == each for each in np.unique(heuristics)}
        for title, weights in groups.items():
            found[title] = float(accuracy(predictions, weights[None].astype(float))[0])
            if name == "HANS":
                found[f"{title} AUROC"] = float(auroc(predictions, weights[None].astype(float))[0])
    return found


def main() -> None:
    parser = seeded_parser(__doc__, "build/ci-snlu")
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--only-report", action="store_true", help="tabulate the runs that are finished")
    options = parser.parse_args()
    data, out, precision = options.data, options.out / options.precision, options.precision
    anli = [read(data, f"anli/test_r{number}", 100) for number in (1, 2, 3)]
    sets = {"dev": read(data, "mnli/dev_matched", 600), "ANLI": anli[0].concat(anli[1]).concat(anli[2])}
    sets["HANS"], table = read(data, "hans/eval", 1200), records(read(data, "mnli/train", 20_000))
    out.mkdir(parents=True, exist_ok=True)
    untouched = stored(out / "untouched.json", scores, NLI, sets, precision)
    results = {"untouched": [untouched]} | {name: [] for name in VARIANTS}
    for seed in range(options.seeds):
        for name, settings in VARIANTS.items():
            path = out / f"{name.replace(',', '').replace(' ', '-')}-{options.rows}-seed{seed}.json"
            if not path.exists() and not options.only_report:
                folder, dev = path.with_suffix(""), records(sets["dev"], 30)  # the scores below replace the run's own
                shared = {"max_rows": options.rows, "seed": seed, "precision": precision}
                shared |= {"as_published": True} if settings["method"].startswith("ci-snlu") else {}
                run = unshortcut.repair(NLI, table, out=folder, dev=dev, **shared, **settings)
                pairs = sum(epoch.get("retrospection", {}).get("pairs", 0) for epoch in run.record["epochs"])
                files.write_json(path, scores(run, sets, precision) | {"pairs": pairs, "bias": run.record["bias"]})
                shutil.rmtree(folder)
            results[name] += [json.loads(path.read_text())] if path.exists() else []
    columns = list(results["untouched"][0])
    cells = [["model", "seeds", *columns, "pairs found"]]
    for name, runs in ((name, runs) for name, runs in results.items() if runs):
        values = ([100 * each[column] for each in runs] for column in columns)
        shown = (f"{mean(own):.1f}" + (f" ±{stdev(own):.1f}" if own[1:] else "") for own in values)
        cells.append([name, str(len(runs)), *shown, f"{mean(each.get('pairs', 0) for each in runs):,.0f}"])
    print(markdown(cells))
    record("ci-snlu", cells, "make ci-snlu DATA=data")


if __name__ == "__main__":
    main()
