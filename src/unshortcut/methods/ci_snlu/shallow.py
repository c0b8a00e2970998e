"""Step 1 of CI-sNLU: the shallow model (Utama et al. 2020b), trained on so few rows that it learns only shortcuts."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unshortcut import log
from unshortcut.arrays import Indices
from unshortcut.data import Examples, splits
from unshortcut.edits.treatment import Treatment
from unshortcut.errors import InputError
from unshortcut.methods.bias import Bias, Source, load_untuned
from unshortcut.methods.ci_snlu import sizing
from unshortcut.methods.ci_snlu.options import ShallowOptions
from unshortcut.methods.ci_snlu.strength import weakened, weakened_for_each_label
from unshortcut.methods.job import Job
from unshortcut.methods.settings import RunSettings
from unshortcut.models.classifier import Classifier
from unshortcut.records import Notes
from unshortcut.tasks import task_of
from unshortcut.training import PASS_COST, Stage

_PAPERS_ROWS = 2000
_HELD_OUT_ROWS = 2000


@dataclass(frozen=True)
class Shallow(Source):
    uses = ("bias_model", *ShallowOptions.names(), "keep_bias_model")
    tuning_advice = "Change `shallow_rows` or `shallow_epochs`."
    overconfidence_fixes = ("size_shallow", "calibrate")
    needs_classes = False
    spare: Examples | None = None  # to train on, in place of some of the main model's rows

    def __call__(self, job: Job) -> Bias:
        train = job.rows
        engine = job.engine
        settings = job.settings
        source = self.spare or train
        epochs = settings.shallow_epochs
        size = (settings.shallow_rows or _PAPERS_ROWS) if self.spare else _size(len(train), settings)
        has_classes = task_of(train).exclusive
        surface = sizing.surface_accuracy(source) if has_classes else 0.0
        if settings.size_shallow:
            size = self._fitting_size(job, min(size, len(source)), surface)
        model, rows = self._trained(job, size)
        g = engine.features("shallow", model, model.tokenize(train))
        notes: Notes = {"shallow_rows": len(rows), "shallow_epochs": epochs}
        bias = Bias.of_encoder(model, g, rows[:0] if self.spare else rows, notes)
        if not has_classes:
            bias = bias.for_each_label(train) if settings.as_published else weakened_for_each_label(bias, train)
            return replace(bias, model=model)
        notes["surface_accuracy"] = surface
        if not settings.as_published:
            return replace(weakened(bias, train), model=model)
        accuracy = bias.scores(train.labels)["accuracy"]
        if sizing.knows_task(accuracy, surface):
            log.warning(
                f"The shallow model scores {accuracy:.1%}, where a linear model on surface features scores "
                f"{surface:.1%}. It may have learned the task, and the main model would then lose accuracy. "
                + ("Lower `shallow_epochs`." if settings.size_shallow else "Try `size_shallow=True`.")
            )
        return replace(bias, model=model)

    def _trained(self, job: Job, size: int) -> tuple[Classifier, Indices]:
        source = self.spare or job.rows
        epochs = job.settings.shallow_epochs
        rows = splits.sample(source.labels, size, job.settings.seed)
        log.info(f"Shallow model: {len(rows):,} rows, {epochs} epochs.")
        model = load_untuned(job)
        if job.model.reads_first_token:
            model.read_first_token()
        job.engine.fit_cached(model, Stage(Treatment(source), name="shallow", rows=rows, epochs=epochs))
        return model, rows

    def _fitting_size(self, job: Job, most: int, surface: float) -> int:
        train = job.rows
        # A smaller sample is part of a larger one, so no size has seen the rows that the largest leaves.
        seen = np.arange(0) if self.spare else splits.sample(train.labels, most, job.settings.seed)
        unseen = np.random.default_rng(job.settings.seed).permutation(np.setdiff1d(np.arange(len(train)), seen))
        held_out = train.take(np.sort(unseen[:_HELD_OUT_ROWS]))

        def scores_at(size: int) -> dict[str, float]:
            model, _ = self._trained(job, size)
            scores = Bias(job.logits("shallow", model, model.tokenize(held_out))).scores(held_out.labels)
            log.info("On other rows: accuracy {accuracy:.1%}, mean confidence {mean_confidence:.1%}.".format(**scores))
            return scores

        return sizing.largest_shallow_size(most, surface, scores_at)

    def with_spare_rows(self, spare: Examples) -> Self:
        return replace(self, spare=spare)

    def version(self, settings: RunSettings) -> int:
        return 1 if settings.as_published else 3

    def fingerprints(self, settings: RunSettings) -> dict[str, str]:
        return {"spare rows": self.spare.fingerprint()} if self.spare else {}

    def check(self, train: Examples, settings: RunSettings) -> None:
        if settings.shallow_rows and not self.spare and not len(train.classes) <= settings.shallow_rows < len(train):
            raise InputError(
                f"`shallow_rows` must lie in [{len(train.classes)}, {len(train) - 1}] here (a row for every class, "
                f"and not every training row), not {settings.shallow_rows}."
            )

    def cost(self, rows: int, settings: RunSettings) -> float:
        sizes = 2 if settings.size_shallow else 1  # the smaller sizes add up to the largest, at most
        return sizes * _size(rows, settings) * settings.shallow_epochs / rows + PASS_COST


def _size(rows: int, settings: RunSettings) -> int:
    return settings.shallow_rows or min(_PAPERS_ROWS, rows // 10)
