"""Step 1 of CI-sNLU: the shallow model (Utama et al. 2020b), trained on so few rows that it learns only shortcuts."""

from dataclasses import dataclass, replace
from typing import Self

from unshortcut import log
from unshortcut.config import TrainConfig
from unshortcut.data import Examples, splits
from unshortcut.errors import InputError
from unshortcut.methods.bias import Bias, BiasSource, load_untuned
from unshortcut.methods.options import MethodOptions
from unshortcut.training import PASS_COST, Engine, Stage, Treatment

_PAPERS_ROWS = 2000


@dataclass(frozen=True)
class Shallow(BiasSource):
    uses = ("bias_model", "shallow_rows", "shallow_epochs", "keep_bias_model")
    tuning_advice = "Change `shallow_rows` or `shallow_epochs`."
    spare: Examples | None = None  # to train on, in place of some of the main model's rows

    def fit(self, train: Examples, engine: Engine, options: MethodOptions) -> Bias:
        source, epochs = self.spare or train, options.shallow_epochs
        size = (options.shallow_rows or _PAPERS_ROWS) if self.spare else _size(len(train), options)
        rows = splits.sample(source.labels, size, engine.config.seed)
        log.info(f"Shallow model: {len(rows):,} rows, {epochs} epochs.")
        model = load_untuned(train, engine, options)
        engine.fit_cached(model, Stage(Treatment(source), name="shallow", rows=rows, epochs=epochs))
        g = engine.features("shallow", model, model.tokenize(train))
        notes = {"shallow_rows": len(rows), "shallow_epochs": epochs}
        return replace(Bias.of_encoder(train, model, g, rows[:0] if self.spare else rows, notes), model=model)

    def with_spare_rows(self, spare: Examples) -> Self:
        return replace(self, spare=spare)

    def fingerprints(self, options: MethodOptions) -> dict[str, str]:
        return {"spare rows": self.spare.fingerprint()} if self.spare else {}

    def check(self, train: Examples, options: MethodOptions) -> None:
        if options.shallow_rows and not self.spare and not len(train.classes) <= options.shallow_rows < len(train):
            raise InputError(
                f"`shallow_rows` must lie in [{len(train.classes)}, {len(train) - 1}] here (a row for every class, "
                f"and not every training row), not {options.shallow_rows}."
            )

    def cost(self, rows: int, config: TrainConfig, options: MethodOptions) -> float:
        return _size(rows, options) * options.shallow_epochs / rows + PASS_COST


def _size(rows: int, options: MethodOptions) -> int:
    return options.shallow_rows or min(_PAPERS_ROWS, rows // 10)
