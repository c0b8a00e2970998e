"""Repair three models, and score each before and after on sets that the repair never sees.

python -m benchmarks.repair --data FOLDER [--cells sst2,isot,nli] [--seed 0] [--most-rows 6000]

It resumes. Times mean something only on a quiet machine.
"""

import argparse
import time
from pathlib import Path

import unshortcut
from benchmarks import results
from benchmarks.common import read_examples, records, stored
from benchmarks.natural.cells import GROUPS, benchmark_of
from unshortcut.report import probes, tables
from unshortcut.studies import runner

SST2, NLI = "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "cross-encoder/nli-MiniLM2-L6-H768"


def cell(name: str, data: Path, out: Path, most: int | None) -> tuple[object, list, dict, dict[str, list]]:
    """The model, the rows to repair it with, the hints, and the sets to score."""

    def read(file: str, rows: int | None = most, *, labelled: bool = True) -> list[dict[str, str]]:
        return records(read_examples(data, file), rows, labelled=labelled)

    if name == "sst2":
        return (
            SST2,
            read("sst2/train_sentences", 2000, labelled=False),
            {"avoid": "list:countries"},
            {"dev": read("sst2/dev")},
        )
    if name == "nli":
        sets = {
            "dev": read("mnli/dev_matched"),
            "comparisons": read("dasgupta_comparisons/dev"),
            "hans": read("hans/eval"),
        }
        return NLI, read("mnli/train", 2000), {}, sets
    shared = benchmark_of(GROUPS["isot"][0], data)
    runner.execute(plain := runner.plan(shared, "plain", [0], out), (1, 1))
    sets = {key: records(each.examples) for key, each in shared.inputs.sets.items()}
    return plain[0].folder.path, records(shared.inputs.train, labelled=False), {"avoid": "reuters"}, sets


def compared(run: unshortcut.Run, old: object, table: list) -> dict:
    return unshortcut.evaluate(run, table, baseline=old)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cells", default="sst2,isot,nli")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--most-rows", type=int, default=2000, help="score a fixed sample of each larger set")
    parser.add_argument("--out", type=Path, default=Path("build/natural"))
    options = parser.parse_args()
    for name in options.cells.split(","):
        model, rows, hints, sets = cell(name, options.data, options.out, options.most_rows)
        folder = options.out / "repairs" / f"{name}-seed{options.seed}"
        if not (folder / "run.json").exists():
            started = time.monotonic()
            unshortcut.repair(model, rows, out=folder, seed=options.seed, **hints)
            print(f"{name}: repaired in {time.monotonic() - started:.0f} s", flush=True)
        run = unshortcut.Run(folder)
        print(
            tables.markdown(probes.repair_table(run.record["repair"])),
            probes.repair_sentence(run.record["repair"]),
            run.verdict,
            sep="\n\n",
            flush=True,
        )
        cells = [["measure", "rows", "before", "after"]]
        cells += [[f"flips: {row[1]}", *row[2:5]] for row in probes.repair_table(run.record["repair"])[1:4]]
        for key, table in sets.items():
            found = stored(folder.with_name(f"{folder.name}-{key}-{len(table)}.json"), compared, run, model, table)
            for metric in ("accuracy", "auroc"):
                scores = map(tables.percent, (found["baseline"][metric], found[metric]))
                cells.append([f"{key}: {metric}", f"{len(table):,}", *scores])
        print(tables.markdown(cells), flush=True)
        results.record(f"repair-{name}", cells, f'make repairs DATA=data OPTIONS="--cells {name}"')


if __name__ == "__main__":
    main()
