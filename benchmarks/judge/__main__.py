"""python -m benchmarks.judge [--seed N]"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import results
from benchmarks.judge import comparisons, run, runs
from benchmarks.judge.models import models
from unshortcut.report.tables import markdown

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=0, help="of the probe's texts and edits")
parser.add_argument("--only", choices=["probe", "verdict", "runs"])
options = parser.parse_args()
folder = tempfile.TemporaryDirectory()
draws = {kind: 100 if kind == "coin-flip answers" else 10 for kind in runs.KINDS}
parts = {
    "runs": (
        (run.trained(kind, seed, Path(folder.name)) for kind in runs.KINDS for seed in range(draws[kind])),
        ["table", 'runs called "better"'],
    ),
    "verdict": (
        (run.judged(*case) for case in comparisons.cases(20)),
        ["table", "worse models that pass", 'equal models called "better" or "worse"'],
    ),
    "probe": (
        (run.probed(model, options.seed) for model in models()),
        ["model", "leaning models that pass", "honest models that fail"],
    ),
}
for name in [options.only] if options.only else parts:
    outcomes = []
    for outcome in parts[name][0]:
        outcomes.append(outcome)
        if outcome.is_wrong:
            print(f"wrong, {outcome.group}: {outcome.said}", flush=True)
    print(markdown(cells := run.table(outcomes, parts[name][1])), flush=True)
    results.record(f"judge-{name}", cells, f"python -m benchmarks.judge --seed {options.seed}")
