"""The ways to make a model for one cell: a training table from one source, and traffic from another."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import unshortcut
from benchmarks.common import read_examples, records, table_file

Row = str | tuple[str, ...]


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
    def truth(self) -> dict[Row, str]:
        """The traffic's labels only answer the review's questions."""
        traffic = read_examples(self.data, "traffic")
        rows = traffic.texts if traffic.pairs is None else traffic.rows()
        return {row: traffic.classes[label] for row, label in zip(rows, traffic.labels, strict=True)}

    @property
    def traffic(self) -> list[Row]:
        return list(self.truth)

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
        return self.trained("no-answers", method="plain", traffic=self.traffic)

    def answers(self, count: int, wrong_share: float = 0.0) -> Path:
        def ask(rows: list[Row]) -> list[str]:
            return [self._answer(row, wrong_share) for row in rows]

        out = self.folder / f"review-{count}-{wrong_share}"
        if not (out / "answers.csv").exists():
            unshortcut.review(self.plain(), self.traffic, ask=ask, rows=count, seed=self.seed, out=out, quiet=True)
        return out / "answers.csv"

    def _answer(self, row: Row, wrong_share: float) -> str:
        draw = random.Random(f"{self.seed} {row}")
        others = sorted(set(self.truth.values()) - {self.truth[row]})
        return draw.choice(others) if draw.random() < wrong_share else self.truth[row]

    def repaired(self, count: int, wrong_share: float = 0.0) -> unshortcut.Run:
        out = self.folder / f"repair-{count}-{wrong_share}"
        if not (out / "run.json").exists():
            answers = self.answers(count, wrong_share)
            unshortcut.repair(self.plain(), self.traffic, answers=answers, seed=self.seed, out=out, quiet=True)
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
