"""Repair two models with no labels, and score each before and after on sets that the repair never sees.

python -m benchmarks.repair --data FOLDER [--only sst2,isot] [--seed 0]

It resumes.
"""

import argparse
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

import unshortcut
from benchmarks import results
from benchmarks.common import read_examples, records, stored
from benchmarks.natural import Dataset, benchmark_of
from unshortcut.report import probes, tables
from unshortcut.studies import runner
from unshortcut.studies.execution import Execution

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ISOT = Dataset("ISOT", "isot", ("isot/test_no_dateline",))
_DATELINE = re.compile(r"^.{0,60}?\(Reuters\) - ")

Rows = list[dict[str, str]]


class Case(NamedTuple):
    model: object
    texts: Rows
    avoid: str
    sets: dict[str, Rows]


def sst2(data: Path, _: Path) -> Case:
    texts = records(read_examples(data, "sst2/train_sentences"), 2000, labelled=False)
    return Case(SST2, texts, "list:countries", {"dev": records(read_examples(data, "sst2/dev"))})


def isot(data: Path, out: Path) -> Case:
    benchmark = benchmark_of(ISOT, data)
    (plain,) = runner.plan(benchmark, "plain", [0], out)
    Execution().make([plain])
    texts = records(benchmark.inputs.train, labelled=False)
    bare = records(benchmark.inputs.sets["test_no_dateline"].examples)
    dev = records(benchmark.inputs.sets["dev"].examples)
    sets = {"dev": dev, "no dateline": bare, "dateline moved": _dateline_moved(texts, bare)}
    return Case(plain.folder.path, texts, "reuters", sets)


def _dateline_moved(train: Rows, bare: Rows) -> Rows:
    """Each fake text is given the dateline of a real training text."""
    matches = [_DATELINE.match(row["text"]) for row in train]
    drawn = np.random.default_rng(0).choice([match[0] for match in matches if match], len(bare))
    moved = []
    for row, dateline in zip(bare, drawn.tolist(), strict=True):
        moved.append(row | {"text": dateline + row["text"]} if row["label"] == "fake" else row)
    return moved


def compared(run: unshortcut.Run, original: object, rows: Rows) -> dict:
    return unshortcut.evaluate(run, rows, baseline=original)[0]


def main() -> None:
    cases = {"sst2": sst2, "isot": isot}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", default=",".join(cases))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("build/repairs"))
    options = parser.parse_args()
    for name in options.only.split(","):
        case = cases[name](options.data, options.out)
        folder = options.out / f"{name}-seed{options.seed}"
        if not (folder / "run.json").exists():
            unshortcut.repair(case.model, case.texts, avoid=case.avoid, out=folder, seed=options.seed)
        run = unshortcut.Run(folder)
        table = [["measure", "before", "after"]]
        for _, edit, _, before, after, *_ in probes.repair_table(run.record["repair"])[1:3]:
            table.append([f"flips: {edit}", before, after])
        for title, rows in case.sets.items():
            scores = stored(folder.with_name(f"{folder.name}-{title}.json"), compared, run, case.model, rows)
            accuracies = (scores["baseline"]["accuracy"], scores["accuracy"])
            table.append([f"accuracy: {title}", *map(tables.percent, accuracies)])
        print(tables.markdown(table), flush=True)
        results.record(f"repair-{name}", table, f'make repairs DATA=data OPTIONS="--only {name}"')


if __name__ == "__main__":
    main()
