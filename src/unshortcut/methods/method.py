"""What a method is made of."""

from dataclasses import dataclass, replace

from unshortcut.bias.source import Source
from unshortcut.objectives.debiased import Debiased
from unshortcut.settings import Training
from unshortcut.training.objective import Objective


@dataclass(frozen=True)
class Method:
    """With a source, the objective is a `Debiased`. Without one, it takes no arguments."""

    source: Source | None = None
    objective: type[Objective] = Objective
    retrospection: bool = False
    about: str = ""
    code: str = ""  # for a user's method, a fingerprint of its source code

    def fingerprints(self, settings: Training) -> dict[str, str]:
        return (self.source.fingerprints(settings) if self.source else {}) | (
            {"method's code": self.code} if self.code else {}
        )

    def cost(self, rows: int, settings: Training) -> float:
        """Roughly, in epochs of the main model."""
        if self.source is None or not issubclass(self.objective, Debiased):
            return settings.epochs
        settings = replace(settings, retrospection=self.retrospection)
        return settings.epochs + self.source.cost(rows, settings) + self.objective.cost(settings)
