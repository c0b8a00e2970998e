"""Training on the table with counter pairs added, as a method of its own."""

from dataclasses import dataclass

from unshortcut.data import Examples
from unshortcut.edits.pairs.make import MOST_MADE
from unshortcut.edits.pairs.table import check_match_class
from unshortcut.edits.registry import with_counter_pairs
from unshortcut.methods.base import Method
from unshortcut.methods.job import Job
from unshortcut.methods.result import Stages
from unshortcut.training import Stage


@dataclass(frozen=True)
class CounterPairs(Method):
    about: str = "ours: adds synthetic rows that look alike and differ in label"

    needs = "pairs with a match class"
    suits_any_table = False

    def stages(self, job: Job) -> Stages:
        yield Stage(with_counter_pairs(job.rows, job.settings.seed, job.settings.epochs))
        return None

    def check(self, train: Examples) -> None:
        super().check(train)
        check_match_class(train)

    def cost(self, rows: int) -> float:
        return (1 + MOST_MADE) * self.settings.epochs
