"""Step 1 of CI-sNLU: the shallow model (Utama et al. 2020b), trained on so few rows that it learns only shortcuts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unshortcut import log
from unshortcut.config import TrainConfig
from unshortcut.data import Examples, Indices, splits
from unshortcut.errors import InputError
from unshortcut.methods.bias import Bias, BiasSource, load_untuned
from unshortcut.methods.ci_snlu import sizing
from unshortcut.methods.options import MethodOptions
from unshortcut.models import Classifier
from unshortcut.training import PASS_COST, Engine, Stage, Treatment

_PAPERS_ROWS = 2000
_HELD_OUT_ROWS = 2000


@dataclass(frozen=True)
class Shallow(BiasSource):
    uses = ("bias_model", "shallow_rows", "shallow_epochs", "size_shallow", "keep_bias_model")
    tuning_advice = "Change `shallow_rows` or `shallow_epochs`."
    overconfidence_fixes = ("size_shallow", "calibrate")
    spare: Examples | None = None  # to train on, in place of some of the main model's rows

    def fit(self, train: Examples, engine: Engine, options: MethodOptions) -> Bias:
        source, epochs = self.spare or train, options.shallow_epochs
        size = (options.shallow_rows or _PAPERS_ROWS) if self.spare else _size(len(train), options)
        surface = sizing.surface_accuracy(source)
        if options.size_shallow:
            size = self._fitting_size(train, min(size, len(source)), surface, engine, options)
        model, rows = self._trained(train, size, engine, options)
        g = engine.features("shallow", model, model.tokenize(train))
        notes = {"shallow_rows": len(rows), "shallow_epochs": epochs, "surface_accuracy": surface}
        bias = Bias.of_encoder(train, model, g, rows[:0] if self.spare else rows, notes)
        if sizing.knows_task(accuracy := bias.scores()["accuracy"], surface):
            log.warning(
                f"The shallow model scores {accuracy:.1%}, where a linear model on surface features scores "
                f"{surface:.1%}. It may have learned the task, and the main model would then lose accuracy. "
                + ("Lower `shallow_epochs`." if options.size_shallow else "Try `size_shallow=True`.")
            )
        return replace(bias, model=model)

    def _trained(
        self, train: Examples, size: int, engine: Engine, options: MethodOptions
    ) -> tuple[Classifier, Indices]:
        source, epochs = self.spare or train, options.shallow_epochs
        rows = splits.sample(source.labels, size, engine.config.seed)
        log.info(f"Shallow model: {len(rows):,} rows, {epochs} epochs.")
        model = load_untuned(train, engine, options)
        engine.fit_cached(model, Stage(Treatment(source), name="shallow", rows=rows, epochs=epochs))
        return model, rows

    def _fitting_size(self, train: Examples, most: int, surface: float, engine: Engine, options: MethodOptions) -> int:
        # A smaller sample is part of a larger one, so no size has seen the rows that the largest leaves.
        seen = np.arange(0) if self.spare else splits.sample(train.labels, most, engine.config.seed)
        unseen = np.random.default_rng(engine.config.seed).permutation(np.setdiff1d(np.arange(len(train)), seen))
        held_out = train.take(np.sort(unseen[:_HELD_OUT_ROWS]))

        def scores_at(size: int) -> dict[str, float]:
            model, _ = self._trained(train, size, engine, options)
            scores = Bias(held_out, engine.logits("shallow", model, model.tokenize(held_out))).scores()
            log.info("On other rows: accuracy {accuracy:.1%}, mean confidence {mean_confidence:.1%}.".format(**scores))
            return scores

        return sizing.largest_shallow_size(most, surface, scores_at)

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
        sizes = 2 if options.size_shallow else 1  # the smaller sizes add up to the largest, at most
        return sizes * _size(rows, options) * options.shallow_epochs / rows + PASS_COST


def _size(rows: int, options: MethodOptions) -> int:
    return options.shallow_rows or min(_PAPERS_ROWS, rows // 10)
