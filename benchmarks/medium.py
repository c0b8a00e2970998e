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
from unshortcut.report.study import tables_of
from unshortcut.runs.folder import save_predictions
from unshortcut.studies.paper import experiments
from unshortcut.studies.runner import PlannedRun, PlannedTable
from unshortcut.studies.summary import summarise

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
    for run in (run for runs in planned.runs.values() for run in runs):
        stem = kept / run.folder.path.name
        if run.is_done != stem.with_suffix(".json").exists():
            (keep if run.is_done else restore)(run, stem)


def record_tables(planned: PlannedTable, out: Path, kept: Path) -> None:
    main, first, second, heuristics = tables_of(summarise(planned, out))
    others = [left + right[1:] for left, right in zip(first, second, strict=True)]
    untimed = [row[:-1] for row in main]  # the runs are from different machines
    tables = {"medium": untimed, "medium-others": others, "medium-heuristics": heuristics}
    stems = [kept / run.folder.path.name for (run,) in planned.runs.values() if run.is_done]
    sources = [json.loads(stem.with_suffix(".json").read_text())["made"] for stem in stems]
    made = {key: " and ".join(dict.fromkeys(source[key] for source in sources)) for key in ("hardware", "commit")}
    for name, cells in tables.items():
        results.write(name, sources[0] | made, cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=Path("build/medium"))
    options = parser.parse_args()
    (planned,) = experiments.comparisons("mnli", "medium", [0], options.data, options.out, experiments.SCALES["medium"])
    exchange(planned, kept := results.FOLDER / "medium")
    if planned.runs["plain"][0].is_done:
        record_tables(planned, options.out, kept)


if __name__ == "__main__":
    main()
