"""Keep the runs of `unshortcut reproduce mnli` in the repository, and record the table of the paper's claims.

python -m benchmarks.claims --data FOLDER [--scale medium] [--seeds 1] [--out build/claims]

A run takes a GPU or hours, so each is made once, on whatever machine. This copies finished runs both ways between the
study's folder and results/claims/, and trains nothing. It keeps no weights, texts or labels.
"""

import json
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

from safetensors.numpy import load_file, save_file

from benchmarks import results
from benchmarks.common import seeded_parser
from unshortcut import files
from unshortcut.evaluation.predictions import Predictor
from unshortcut.report.tables import percent
from unshortcut.runs.folder import save_predictions
from unshortcut.studies.paper import experiments
from unshortcut.studies.runner import PlannedRun, PlannedTable

COMMAND = 'make claims DATA=data OPTIONS="--precision bf16", and the same with SCALE=paper'
KEPT = results.FOLDER / "claims"
ENCODERS = {"medium": "MiniLM-L12", "paper": "BERT-base"}  # by scale
METHODS = {"plain": "plain", "ci-snlu": "ci-snlu", "ci-snlu-no-retrospection": "no retrospection", "auto": "auto"}
KEPT_KEYS = ("format", "settings", "method_version", "fingerprints", "classes", "columns", "versions", "hardware")
KEPT_KEYS += ("reused", "bias", "epochs", "diagnostics", "metrics", "metrics_with_bias", "seconds")


@dataclass
class Stored(Predictor):
    classes: tuple[str, ...] = ()


def keep(run: PlannedRun, stem: Path) -> None:
    record, sets = run.folder.read(), run.folder.read_predictions()
    probabilities = {name: scored.probabilities.astype("float32") for name, scored in sets.items()}
    stem.parent.mkdir(parents=True, exist_ok=True)
    save_file(probabilities, f"{stem}.safetensors")
    kept = {key: record[key] for key in KEPT_KEYS} | {"made": results.made_by(COMMAND)}
    files.write_json(stem.with_suffix(".json"), kept)


def restore(run: PlannedRun, stem: Path) -> None:
    """A run's name holds a hash of its rows, so the labels at hand are the ones that it was scored on."""
    record, sets = json.loads(stem.with_suffix(".json").read_text()), {}
    for name, probabilities in load_file(f"{stem}.safetensors").items():
        scored = run.inputs.sets[name.removesuffix(" +bias")]
        sets[name] = scored.predict(Stored(record["classes"]), probabilities), scored.examples.lines
    run.folder.path.mkdir(parents=True, exist_ok=True)
    save_predictions(run.folder.path, sets)
    files.write_json(run.folder.record, record)


def exchange(planned: PlannedTable, kept: Path) -> None:
    for run in planned.all_runs:
        stem = kept / run.folder.path.name
        if run.is_done != stem.with_suffix(".json").exists():
            (keep if run.is_done else restore)(run, stem)


def record_table() -> None:
    """Of every kept run, whichever version of its method made it. A cell has a figure for each seed."""
    table = [["encoder and method", "dev", "with +bias", "HANS", "HANS: AUROC", "ANLI", "pairs before epochs 2 and 3"]]
    made = []
    for (scale, encoder), (method, title) in product(ENCODERS.items(), METHODS.items()):
        records = results.read_all(KEPT / scale / f"{method}-seed*.json")
        made += [record["made"] for record in records]
        if records:
            columns = zip(*map(_figures, records), strict=True)
            table.append([f"{encoder}: {title}", *("; ".join(filter(None, by_seed)) for by_seed in columns)])
    results.write("claims", results.made_by_all(COMMAND, made), table)


def _figures(record: dict[str, Any]) -> list[str]:
    metrics = record["metrics"]
    with_bias = percent(record["metrics_with_bias"]["dev"]["accuracy"]) if record["metrics_with_bias"] else ""
    hans = [percent(metrics["HANS"][key]) for key in ("accuracy", "auroc")]
    anli = mean(scores["accuracy"] for name, scores in metrics.items() if name.startswith("ANLI"))
    pairs = [f"{epoch['retrospection']['pairs']:,}" for epoch in record["epochs"] if "retrospection" in epoch]
    return [percent(metrics["dev"]["accuracy"]), with_bias, *hans, percent(anli), " and ".join(pairs)]


def main() -> None:
    parser = seeded_parser(__doc__, "build/claims")
    parser.set_defaults(seeds=1)
    parser.add_argument("--scale", default="medium", choices=ENCODERS)
    options = parser.parse_args()
    settings = experiments.SCALES[options.scale]
    seeds = range(options.seeds)
    (planned,) = experiments.comparisons("mnli", options.scale, seeds, options.data, options.out, settings)
    exchange(planned, KEPT / options.scale)
    record_table()


if __name__ == "__main__":
    main()
