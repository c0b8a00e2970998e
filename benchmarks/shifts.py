"""What traffic and a few answers from it are worth on another source, beside appending the answers and training again.

python -m benchmarks.shifts --data FOLDER [--seeds 2] [--cells mail-sms,...] [--ways plain,...] [--model sentences]

It resumes, and several copies can share --out. It tabulates the scores in results/shifts/, which it adds to.
The traffic's labels only answer the review's questions.
"""

import random
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from statistics import mean

import unshortcut
from benchmarks import results
from benchmarks.common import MODELS, read_examples, records, seeded_parser, stored, table_file
from unshortcut.report.tables import Cells, markdown, percent

CELLS = ["maze-word", "maze-category", "maze-register", "stormfront-hatexplain", "davidson-olid", "sms-mail"]
CELLS += ["mail-sms", "books-airline", "crisis-alberta", "machine-text", "no-shift"]
SCORES = results.FOLDER / "shifts"
Rows = list[dict[str, str]]


@dataclass
class Cell:
    data: Path
    folder: Path
    model: str
    seed: int

    @property
    def settings(self) -> dict[str, object]:
        return {"model": self.model, "epochs": 2, "max_length": 96, "seed": self.seed, "quiet": True}

    @cached_property
    def truth(self) -> dict[str, str]:
        return {row["text"]: row["label"] for row in records(read_examples(self.data, "traffic"))}

    def trained(self, name: str, table: object = None, **options: object) -> unshortcut.Run:
        out, table = self.folder / name, table or table_file(self.data, "train")
        if not (out / "run.json").exists():
            unshortcut.train(table, dev=table_file(self.data, "dev"), out=out, **self.settings, **options)
        return unshortcut.Run(out)

    def plain(self) -> unshortcut.Run:
        return self.trained("plain", method="plain")

    def auto(self) -> unshortcut.Run:
        """Where it changes no row, it trains the same weights as plain does."""
        treated = unshortcut.treat(table_file(self.data, "train"), model=self.model, quiet=True)
        is_plain = any("this is plain fine-tuning" in finding for finding in treated.findings)
        return self.plain() if is_plain else self.trained("auto")

    def without_answers(self) -> unshortcut.Run:
        return self.trained("no-answers", method="plain", traffic=list(self.truth))

    def answers(self, count: int, wrong_share: float = 0.0) -> Path:
        def ask(texts: list[str]) -> list[str]:
            draws = [random.Random(f"{self.seed} {text}") for text in texts]
            return [self._answer(text, draw, wrong_share) for text, draw in zip(texts, draws, strict=True)]

        out = self.folder / f"review-{count}-{wrong_share}"
        if not (out / "answers.csv").exists():
            unshortcut.review(self.plain(), list(self.truth), ask=ask, rows=count, seed=self.seed, out=out, quiet=True)
        return out / "answers.csv"

    def _answer(self, text: str, draw: random.Random, wrong_share: float) -> str:
        others = sorted(set(self.truth.values()) - {self.truth[text]})
        return draw.choice(others) if draw.random() < wrong_share else self.truth[text]

    def repaired(self, count: int, wrong_share: float = 0.0) -> unshortcut.Run:
        out = self.folder / f"repair-{count}-{wrong_share}"
        if not (out / "run.json").exists():
            answers = self.answers(count, wrong_share)
            unshortcut.repair(self.plain(), list(self.truth), answers=answers, seed=self.seed, out=out, quiet=True)
        return unshortcut.Run(out)

    def appended(self, count: int, times: int) -> unshortcut.Run:
        """The peer gets the same answers as the repair."""
        path = self.answers(count)
        rows = records(read_examples(self.data, "train")) + times * records(read_examples(path.parent, "answers"))
        return self.trained(f"appended-{count}-{times}", rows, method="plain")


WAYS: dict[str, Callable[[Cell], unshortcut.Run]] = {
    "plain": Cell.plain,
    "auto": Cell.auto,
    "repair-100": partial(Cell.repaired, count=100),
    "append-100-x5": partial(Cell.appended, count=100, times=5),
    "append-100-x1": partial(Cell.appended, count=100, times=1),
    "no-answers": Cell.without_answers,
    "repair-50": partial(Cell.repaired, count=50),
    "repair-100-wrong": partial(Cell.repaired, count=100, wrong_share=0.1),
    "append-200-x5": partial(Cell.appended, count=200, times=5),
    "append-200-x1": partial(Cell.appended, count=200, times=1),
}
TITLES = {
    "plain": "plain",
    "auto": "auto",
    "no-answers": "traffic, no answers",
    "append-100-x1": "100 answers, appended",
    "append-100-x5": "appended five times",
    "repair-100": "repair, 100 answers",
    "repair-100-wrong": "a tenth of them wrong",
    "repair-50": "repair, 50 answers",
    "append-200-x1": "200 answers, appended",
    "append-200-x5": "200, five times",
}


def scored(cell: Cell, way: str) -> dict[str, object]:
    started = time.process_time()
    run = WAYS[way](cell)
    seconds = min(run.record["seconds"], round(time.process_time() - started, 1))  # less any wait for a busy core
    test = run.evaluate(table_file(cell.data, "test"), quiet=True)[0]
    scores = {"auroc": test["auroc"], "balanced_accuracy": test["balanced_accuracy"]}
    scores |= {"dev_auroc": run.metrics["dev"]["auroc"], "seconds": seconds}
    scores |= {"verdict": run.record["verdict"]["outcome"]} | results.made_by("")
    if run.path.name != "plain":
        shutil.rmtree(run.path)
    return {name: value for name, value in scores.items() if name != "command"}


def tabulated(model: str) -> Cells:
    """Means over the seeds that have been run. The last rows are over the cells, for the ways that have them all."""
    found = {
        (cell, way): [stored(path, dict) for path in sorted((SCORES / model).glob(f"{cell}.{way}.seed*.json"))]
        for cell, way in product(CELLS, TITLES)
    }
    cells = [cell for cell in CELLS if found[cell, "plain"]]
    ways = [way for way in TITLES if all(found[cell, way] for cell in cells)]

    def average(some_cells: list[str], way: str, key: str) -> float:
        return mean(mean(run[key] for run in found[cell, way]) for cell in some_cells)

    table = [["AUROC on the new source", *(TITLES[way] for way in ways)]]
    table += [[cell, *(percent(average([cell], way, "auroc")) for way in ways)] for cell in cells]
    means = {"mean": "auroc", "mean balanced accuracy": "balanced_accuracy", "mean AUROC on the old dev": "dev_auroc"}
    table += [[title, *(percent(average(cells, way, key)) for way in ways)] for title, key in means.items()]
    table.append(["mean seconds", *(f"{average(cells, way, 'seconds'):.0f}" for way in ways)])
    return [*table, ["seeds", *(str(min(len(found[cell, way]) for cell in cells)) for way in ways)]]


def main() -> None:
    parser = seeded_parser(__doc__, "build/shifts")
    parser.set_defaults(seeds=2)
    parser.add_argument("--cells", default=",".join(CELLS))
    parser.add_argument("--ways", default=",".join(WAYS))
    parser.add_argument("--model", default="sentences")
    options = parser.parse_args()
    for seed, way, name in product(range(options.seeds), options.ways.split(","), options.cells.split(",")):
        folder = options.out / options.model / name / f"seed{seed}"
        cell = Cell(options.data / "shifts" / name, folder, MODELS[options.model], seed)
        scores = stored(SCORES / options.model / f"{name}.{way}.seed{seed}.json", scored, cell, way)
        print(name, way, f"seed {seed}:", percent(scores["auroc"]), percent(scores["balanced_accuracy"]), flush=True)
    print(markdown(table := tabulated(options.model)))
    results.record(f"shifts-{options.model}", table, f'make shifts DATA=data OPTIONS="--model {options.model}"')


if __name__ == "__main__":
    main()
