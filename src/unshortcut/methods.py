"""The table of methods: each name is a bias source and an objective, with or without retrospection."""

from dataclasses import dataclass, replace

from unshortcut.bias.one_text import OneText
from unshortcut.bias.overlap import Overlap
from unshortcut.bias.shallow import Shallow
from unshortcut.bias.source import Source
from unshortcut.bias.weak import Weak
from unshortcut.data.rows import Rows
from unshortcut.errors import InputError, shown, suggestion
from unshortcut.objectives.add import Add
from unshortcut.objectives.conf_reg import ConfidenceRegularisation
from unshortcut.objectives.debiased import Debiased
from unshortcut.objectives.learned_mixin import LearnedMixin
from unshortcut.objectives.poe import ProductAndPlain, ProductOfExperts, ProductOfFeatures
from unshortcut.objectives.reweight import Reweight
from unshortcut.settings import Training


@dataclass(frozen=True)
class Method:
    source: Source | None = None  # None for plain training
    objective: type[Debiased] = ProductOfExperts
    retrospection: bool = False
    about: str = ""

    def check(self, rows: Rows, settings: Training) -> None:
        if settings.keep_bias_model and not (isinstance(self.source, Shallow) and self.objective is Add):
            raise InputError(
                f"--keep-bias-model is for ci-snlu and shallow-add, not {settings.method}. Leave it out."
            )
        if self.source:
            self.source.check(rows, settings)

    def fingerprints(self, settings: Training) -> dict[str, str]:
        return self.source.fingerprints(settings) if self.source else {}

    def cost(self, rows: int, settings: Training) -> float:
        """Roughly, in epochs of the main model."""
        if self.source is None:
            return settings.epochs
        settings = replace(settings, retrospection=self.retrospection)
        return settings.epochs + self.source.cost(rows, settings) + self.objective.cost(settings)


SOURCES: dict[str, Source] = {
    "shallow": Shallow(),
    "weak": Weak(),
    "overlap": Overlap(),
    "one-text": OneText(),
}

OBJECTIVES: dict[str, type[Debiased]] = {
    "reweight": Reweight,
    "poe": ProductOfExperts,
    "conf-reg": ConfidenceRegularisation,
    "learned-mixin": LearnedMixin,
    "add": Add,
}

NAMED = {
    "plain": Method(about="ordinary fine-tuning"),
    "ci-snlu": Method(Shallow(), Add, True, "shallow features, ADD and retrospection"),
    "ci-snlu-no-retrospection": Method(Shallow(), Add, False, "ablation: ADD alone"),
    "ci-snlu-poe": Method(Shallow(), ProductOfFeatures, True, "ablation: PoE in place of ADD"),
    "ci-snlu-poe-no-retrospection": Method(Shallow(), ProductOfFeatures, False, "ablation: both"),
    "weak-learner": Method(Weak(), ProductAndPlain, False, "PoE with a weak encoder, plus cross-entropy"),
}

METHODS = NAMED | {
    f"{first}-{second}": Method(source, objective)
    for first, source in SOURCES.items()
    for second, objective in OBJECTIVES.items()
}


def resolve(settings: Training) -> Method:
    if (method := METHODS.get(settings.method)) is None:
        raise InputError(
            f"There is no method {shown(settings.method)}. {suggestion(settings.method, METHODS)}"
        )
    if not settings.retrospection or method.retrospection:
        return method
    objective = ProductOfFeatures if method.objective is ProductOfExperts else method.objective
    if method.source is None or not issubclass(objective, Add):
        raise InputError(
            f"--retrospection works with add and poe methods, not with {settings.method}. Leave it out."
        )
    return replace(method, objective=objective, retrospection=True)
