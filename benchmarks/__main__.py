"""Speed, memory and accuracy, each as a ratio to a peer in the same run.

python -m benchmarks --mnli FOLDER [--only training,predict,...]
"""

import argparse
import json
from pathlib import Path

from benchmarks import accuracy, audit, made_rows, memory, pairs, predict, probe, reading, training, whole
from unshortcut.report.tables import markdown

PARTS = {
    "training": training.run,
    "whole": whole.run,
    "predict": predict.run,
    "probe": probe.run,
    "audit": audit.run,
    "made-rows": made_rows.run,
    "pairs": pairs.run,
    "reading": reading.run,
    "memory": memory.run,
    "accuracy": accuracy.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnli", type=Path, required=True, help="a folder with MNLI's train.* and dev_matched.*")
    parser.add_argument("--pairs", type=Path, help="for `whole`: a folder with another train.*, such as QQP's")
    parser.add_argument("--texts", type=Path, help="for `probe`: a table of reviews, such as SST-2's sentences")
    parser.add_argument("--commit", default="d1cb69b", help="for `audit` and `probe`: the commit to compare with")
    parser.add_argument("--only", default=",".join(PARTS), help="parts to run, separated by commas")
    parser.add_argument("--models", default="tiny,minilm,base", help="encoders to time")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the steps and rows that are timed")
    parser.add_argument("--run", type=Path, help="a run trained on MNLI, for real h. Default: train BERT-tiny")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="where the tables are kept")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.only.split(","):
        tables = PARTS[name](options)
        (options.out / f"{name}.json").write_text(json.dumps(tables, indent=1))
        print(f"## {name}", *map(markdown, tables), "", sep="\n\n", flush=True)


if __name__ == "__main__":
    main()
