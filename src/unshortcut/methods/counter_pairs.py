"""Training on the table with counter pairs added, as a method of its own."""

from dataclasses import dataclass

from unshortcut.config import TrainConfig
from unshortcut.cues.pairs.make import RECIPES, find_match_class, make_counter_pairs
from unshortcut.cues.treatment import Finding
from unshortcut.data import Examples
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.methods.base import Method, Stages
from unshortcut.models import Classifier
from unshortcut.training import Engine, Stage, Treatment


@dataclass(frozen=True, kw_only=True)
class CounterPairs(Method):
    about: str = "ours: adds made rows that look alike and differ in label"

    def stages(self, model: Classifier, train: Examples, dev: EvalSet, engine: Engine) -> Stages:
        yield Stage(with_counter_pairs(train, engine.config.seed, engine.config.epochs))
        return None

    @property
    def needs(self) -> str:
        return "pairs with a match class"

    def check(self, train: Examples) -> None:
        super().check(train)
        match_class(train)

    def cost(self, rows: int, config: TrainConfig) -> float:
        return 1.75 * config.epochs


def with_counter_pairs(train: Examples, seed: int, epochs: int) -> Treatment:
    made = make_counter_pairs(train, match := match_class(train), list(RECIPES), seed, epochs)
    finding = Finding(
        "counter_pairs", tuple(dict.fromkeys(made[0].edits or ())), rows=len(made[0]), label=train.classes[match]
    )
    return Treatment(train, findings=(finding,)).extended(made)


def match_class(train: Examples) -> int:
    if (match := find_match_class(train)) is None:
        raise InputError(
            "Counter pairs need pairs of texts, and a class for those that match, such as entailment or duplicate. "
            f"Word overlap points to no such class in {train.name}. Choose another `method`."
        )
    return match
