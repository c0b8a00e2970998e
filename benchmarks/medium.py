"""Keep the runs of `unshortcut reproduce mnli --scale medium` in the repository, and record their tables.

python -m benchmarks.medium --data FOLDER [--out build/medium]

A run takes hours, so each is made once, on whatever machine. This copies finished runs both ways between the study's
folder and results/medium/, and trains nothing. Only scores and probabilities are kept: no weights, texts or labels.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

from safetensors.numpy import load_file, save_file

from benchmarks import results
from unshortcut import files
from unshortcut.evaluation.predictions import Predictor
from unshortcut.report.tables import Cells, percent
from unshortcut.runs.folder import save_predictions
from unshortcut.studies.paper import experiments
from unshortcut.studies.runner import PlannedRun, PlannedTable

COMMAND = "unshortcut reproduce mnli --scale medium --data-dir data --out study/"
KEPT_KEYS = ("format", "settings", "method_version", "fingerprints", "classes", "columns", "versions", "hardware")
KEPT_KEYS += ("reused", "bias", "epochs", "diagnostics", "metrics", "seconds")


@dataclass
class Stored(Predictor):
    classes: tuple[str, ...] = ()


def keep(run: PlannedRun, stem: Path) -> None:
    record, sets = run.folder.read(), run.folder.read_predictions()
    stem.parent.mkdir(parents=True, exist_ok=True)
    save_file({name: own.probabilities.astype("float32") for name, own in sets.items()}, f"{stem}.safetensors")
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


def record_table(kept: Path) -> None:
    """Of every kept run, whichever version of its method made it."""
    records = [json.loads(path.read_text()) for path in sorted(kept.glob("*.json"))]
    records.sort(key=lambda record: record["settings"]["method"] != "plain")
    table = [["accuracy (AUROC)", *(record["settings"]["method"] for record in records)]]
    for name in records[0]["metrics"]:
        scores = [record["metrics"][name] for record in records]
        table.append([name, *(f"{percent(score['accuracy'])} ({percent(score['auroc'])})" for score in scores)])
        if name == "HANS":
            table += _by_heuristic([score["slices"]["heuristic"]["groups"] for score in scores])
    made = results.made_by_all("make medium DATA=data", [record["made"] for record in records])
    results.write("medium", made, table)


def _by_heuristic(runs: list[dict[str, dict[str, float]]]) -> Cells:
    rows = []
    for heuristic in runs[0]:
        accuracies = [percent(groups[heuristic]["accuracy"]) for groups in runs]
        rows.append([f"HANS: {heuristic.replace('_', ' ')}", *accuracies])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("build/medium"))
    options = parser.parse_args()
    (planned,) = experiments.comparisons("mnli", "medium", [0], options.data, options.out, experiments.SCALES["medium"])
    kept = results.FOLDER / "medium"
    exchange(planned, kept)
    record_table(kept)


if __name__ == "__main__":
    main()
