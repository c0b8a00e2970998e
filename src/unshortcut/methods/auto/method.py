"""`auto` as a method: one stage, on the treatment that `treat` chooses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unshortcut.cues.cue import Cue, file_fingerprints
from unshortcut.data import Examples
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.methods.auto.treat import treat
from unshortcut.methods.auto.wishes import Wishes
from unshortcut.methods.base import Method, MethodResult, Stages
from unshortcut.methods.baselines.losses import ProductOfExperts
from unshortcut.methods.bias import Bias
from unshortcut.methods.ci_snlu.add import ProductOfFeatures
from unshortcut.methods.options import RETROSPECTION_SETTINGS
from unshortcut.models import Classifier
from unshortcut.records import Notes
from unshortcut.training import Engine, Stage

_VERSION = "method's version"


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    about: str = "ours: treats the cues that an audit finds"
    version: int = 2  # 1 is kept for the runs and studies that it made

    def stages(self, model: Classifier, train: Examples, dev: EvalSet, engine: Engine) -> Stages:
        options, config = self.options, engine.config
        epochs = 1 if options.retrospection else config.epochs  # retrospection keeps a vector for each row
        wishes = replace(self._wishes(train), seed=config.seed, epochs=epochs)
        wishes = wishes.for_encoder(model.tokenizer, model.model.config)
        treatment = treat(train, wishes)
        if (offsets := treatment.offsets) is not None and train.label_sets is None:
            counts = np.bincount(train.labels)
            # Version 1 moved the class prior to dev's, which gave it a help that its baseline did not get.
            target = _dev_counts(dev, counts) if self.version == 1 and config.class_weight == "none" else counts
            offsets = offsets + np.log(counts / (target / target.sum()))
        offset = treatment.cues("offset_named", "stand_ins", "offset", "offset_rare_words")
        notes: Notes = {
            "shuffled": treatment.cues("shuffled", "spans"),
            "offset": offset,
            "suspects": treatment.cues("suspects"),
        }
        notes |= {
            "swapped": treatment.cues("swapped"),
            "untreated": treatment.cues("untreatable"),
            "version": self.version,
        }
        cues = [*wishes.avoid, *(Cue("terms", terms=(phrase,)) for phrase in treatment.cues("stand_ins", "shuffled"))]
        cues += (
            [Cue("overlap")]
            if "order" in treatment.cues("counter_pairs") or "self-pair" in treatment.cues("counter_pairs")
            else []
        )
        cues += [Cue("spelling")] if treatment.cues("misspelt") else []
        if not options.retrospection and (offsets is None or not options.anneal):
            yield Stage(replace(treatment, offsets=offsets))
            return MethodResult(notes, cues=cues)
        # Annealing and retrospection change the offsets during training, so a loss has to hold them.
        logits = np.zeros((len(treatment.examples), len(train.classes))) if offsets is None else offsets
        bias = Bias(treatment.examples, engine.hardware.to_device(logits.astype(np.float32)))
        loss = (ProductOfFeatures if options.retrospection else ProductOfExperts)(bias, options)
        loss.prepare(model, engine)
        yield Stage(replace(treatment, offsets=None), loss)
        return MethodResult(notes, loss.after_training(model), counter_pairs=loss.counter_pairs(), cues=cues)

    @property
    def has_multi_label_form(self) -> bool:
        return not (self.options.anneal or self.options.retrospection)

    def group_cues(self, train: Examples) -> list[Cue]:
        """Those that name a kind of person or source, and not a column of many values."""
        cues = (cue for cue in self._wishes(train).avoid if cue.file.startswith("list:") or cue.kind == "column")
        return [cue for cue in cues if len(set(cue.values(train) or ())) <= 20 and train.label_sets is None]

    def used_options(self) -> set[str]:
        tuning = RETROSPECTION_SETTINGS if self.options.retrospection else ()
        return {"avoid", "keep", "anneal", "retrospection", *tuning}

    def check(self, train: Examples) -> None:
        super().check(train)
        self._wishes(train)

    def fingerprints(self) -> dict[str, str]:
        version = {_VERSION: str(self.version)} if self.version > 1 else {}
        return file_fingerprints([*self.options.avoid, *self.options.keep]) | version

    def resuming(self, stored: Mapping[str, str]) -> Self:
        return self if _VERSION in stored else replace(self, version=1)

    def _wishes(self, train: Examples) -> Wishes:
        return Wishes(version=self.version).with_cues(self.options.avoid, self.options.keep, train)


AUTO_1 = Auto(name="auto", version=1)


def _dev_counts(dev: EvalSet, train_counts: np.ndarray) -> np.ndarray:
    """The smoothed class counts of dev, if it has exactly the training classes."""
    if sorted(dev.class_map) != [[at] for at in range(len(train_counts))]:
        return train_counts
    return np.bincount(np.ravel(dev.class_map)[dev.examples.labels], minlength=len(train_counts)) + 1
