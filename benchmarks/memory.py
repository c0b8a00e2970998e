"""Peak memory of a whole ci-snlu run, and of `predict`, at ten times the rows."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import MODELS, Turns, alone, mnli
from unshortcut.data import writing

LENGTH = 16  # short rows keep this quick, and make the texts' share of the memory as large as it gets
WIDTH = 128


def run(options: Any) -> list[list[list[str]]]:
    rows = mnli(options.mnli)
    table = [["rows", "train, peak MB", "of which tokens, h and g", "predict, peak MB"]]
    with tempfile.TemporaryDirectory() as place:

        def written(name: str, start: int, stop: int) -> Path:
            some = rows.take(np.arange(start, stop))
            columns = zip(*some.sides, (some.classes[label] for label in some.labels), strict=True)
            writing.write(
                path := Path(place) / name,
                (dict(zip(("text", "pair", "label"), row, strict=True)) for row in columns),
                {},
            )
            return path

        dev = written("dev.jsonl", len(rows) - 500, len(rows))
        for size in (round(10_000 * options.scale), round(100_000 * options.scale)):
            train, out = written("train.jsonl", 0, size), Path(place) / f"run-{size}"
            peaks = alone(_train, train, dev, out)["peak"], alone(_predict, out, train)["peak"]
            needed = size * (5 * LENGTH + 16 + 2 * 4 * WIDTH) / 1e6
            table.append([f"{size:,}", f"{peaks[0]:,.0f}", f"{needed:.0f}", f"{peaks[1]:,.0f}"])
    return [table]


def _train(_: Turns, train: Path, dev: Path, out: Path) -> None:
    import unshortcut

    quick = {"epochs": 2, "batch_size": 256, "max_length": LENGTH, "shallow_rows": 1000, "tau_p_share": 0.2}
    unshortcut.train(train, dev=dev, out=out, method="ci-snlu", model=MODELS["tiny"], cache=False, quiet=True, **quick)


def _predict(_: Turns, run: Path, table: Path) -> None:
    import unshortcut

    unshortcut.predict(run, table, out=run / "predictions.csv", quiet=True)
