"""What an encoder's minutes of training buy: accuracy on dev, and on a set from elsewhere.

python -m benchmarks.encoders --data FOLDER [--seeds 1]

It resumes. MiniLM's larger table takes about as long as DistilRoBERTa's.
"""

import tempfile
from itertools import product
from pathlib import Path
from statistics import mean

import numpy as np

import unshortcut
from benchmarks.common import LENGTH, MODELS, TITLES, read_examples, records, seeded_parser, stored
from benchmarks.results import record
from unshortcut.cli import tune_memory
from unshortcut.report.tables import markdown

TASKS = {
    "SST-2": ("sst2/train_sentences", "sst2/dev", "cad/sentiment_dev"),
    "FEVER": ("fever/train", "fever/dev", "fm2/dev"),
}
RUNS = (("tiny", 500), ("minilm", 500), ("minilm", 1800), ("distilroberta", 500))
SCORED_ROWS = 500


def measure(data: Path, task: str, model: str, rows: int, seed: int) -> dict[str, float]:
    train, *sets = (read_examples(data, file) for file in TASKS[task])
    draw = np.random.default_rng(seed)
    by_class = [draw.permutation(np.flatnonzero(train.labels == label))[: rows // 2] for label in (0, 1)]
    table = records(train.take(np.sort(np.concatenate(by_class))))
    dev, other = (records(each, SCORED_ROWS) for each in sets)
    with tempfile.TemporaryDirectory() as out:
        settings = {"model": MODELS[model], "method": "plain", "max_length": LENGTH, "seed": seed}
        # A small dev set, so that the minutes are those of training.
        run = unshortcut.train(table, dev=dev[:: len(dev) // 20], out=out, **settings)
        found = {"minutes": run.record["seconds"] / 60}
        for name, scored in (("dev", dev), ("elsewhere", other)):
            found[f"accuracy: {name}"] = 100 * run.evaluate(scored)[0]["accuracy"]
    return found


def main() -> None:
    options = seeded_parser(__doc__, "build/encoders").parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    tune_memory()  # as the command does
    table = []
    for task, (model, rows) in product(TASKS, RUNS):
        paths = (options.out / f"{task}-{model}-{rows}-seed{seed}.json" for seed in range(options.seeds))
        runs = [stored(path, measure, options.data, task, model, rows, seed) for seed, path in enumerate(paths)]
        table.append([task, TITLES[model], f"{rows:,}", *(f"{mean(run[key] for run in runs):.1f}" for key in runs[0])])
    print(markdown(cells := [["task", "encoder", "rows", *runs[0]], *table]))
    record("encoders", cells, f"python -m benchmarks.encoders --data data --seeds {options.seeds}")


if __name__ == "__main__":
    main()
