"""What a bias source or an objective may use: the training rows, and the means to train helper models."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from torch import Tensor

from unshortcut import console
from unshortcut.data.rows import Rows
from unshortcut.encoder.classifier import Classifier
from unshortcut.encoder.hardware import Hardware
from unshortcut.encoder.loading import default_rate, load_encoder, position_limit
from unshortcut.encoder.tokens import Tokens
from unshortcut.settings import Training
from unshortcut.training.cache import Cache
from unshortcut.training.checkpoints import Checkpoints
from unshortcut.training.estimate import Estimate
from unshortcut.training.loop import Loop, Plan
from unshortcut.training.objective import Objective
from unshortcut.training.storage import Saved, prefixed


@dataclass(frozen=True)
class Job:
    rows: Rows
    tokens: Tokens  # of `rows`, for the main encoder
    tokenizer: Any  # the main encoder's
    width: int  # of the main model's h
    prior: NDArray[np.float64]  # the classes' shares in the rows that the model is meant for
    settings: Training  # with the rate and the length filled in
    hardware: Hardware
    cache: Cache
    estimate: Estimate
    reused: list[str] = field(default_factory=list)  # stages that took no time in this run

    @property
    def labels(self) -> Tensor:
        return self.hardware.put(self.rows.labels)

    def load(self, model: str | None = None) -> Classifier:
        """A pretrained encoder, the main one by default, with a head for this table's classes."""
        settings = self.settings
        classifier = load_encoder(model or settings.model, self.rows.classes, self.hardware, settings, settings.seed)
        classifier.tokenizer.model_max_length = min(settings.max_length or 512, position_limit(classifier.model))
        return classifier

    def plan(self, title: str, classifier: Classifier, tokens: Tokens) -> Plan:
        """Training on every row with the run's settings."""
        settings = self.settings
        return Plan(
            title,
            tokens,
            self.rows.labels,
            np.arange(len(tokens)),
            epochs=settings.epochs,
            lr=(settings.lr if classifier.name == settings.model else None) or default_rate(classifier),
            batch_size=settings.batch_size,
            seed=settings.seed,
            accumulation=settings.accumulation,
            balanced=settings.class_weight == "balanced",
        )

    def checkpoints(self, stage: str) -> Checkpoints:
        return Checkpoints(self.cache.own, stage, self.hardware, self.settings.checkpoint_seconds)

    def train(
        self, stage: str, classifier: Classifier, tokens: Tokens, objective: Objective | None = None, **changes: Any
    ) -> None:
        """Train a helper model in place (plainly, without an `objective`), or take its weights from the cache.

        `stage` is its one-word name. `changes` are to the run's `Plan`, such as `rows` and `epochs`.
        """
        plan = replace(self.plan(f"Training the {stage} model", classifier, tokens), **changes)
        own = Objective() if objective is None else objective

        def train() -> Saved:
            timed = self.estimate.step if classifier.name == self.settings.model else lambda rows: None
            Loop(classifier, own, plan, self.checkpoints(stage)).run(timed)
            return Saved(prefixed("classifier.", classifier.state_dict()) | prefixed("objective.", own.state_dict()))

        recipe = [value for name, value in vars(plan).items() if name != "title"]
        recipe += [type(own).__qualname__, *(state.cpu().numpy() for state in own.state_dict().values())]
        saved = self.remember(stage, [classifier, *recipe], train)
        classifier.load_state_dict(saved.under("classifier."))
        own.load_state_dict(saved.under("objective."))
        self.checkpoints(stage).clear()

    def features(self, stage: str, classifier: Classifier, tokens: Tokens) -> Tensor:
        """Every row's h under a helper model."""
        title = f"Reading the rows with the {stage} model"
        saved = self.remember(
            f"{stage}-features", [classifier, tokens], lambda: Saved({"h": classifier.features(tokens, title)})
        )
        return saved.tensors["h"].to(self.hardware.device)

    def logits(self, stage: str, classifier: Classifier, tokens: Tokens) -> Tensor:
        title, precision = f"Reading the rows with the {stage} model", self.hardware.precision
        saved = self.remember(
            f"{stage}-logits",
            [classifier, tokens, "logits"],
            lambda: Saved({"logits": classifier.logits(tokens, title, precision)}),
        )
        return saved.tensors["logits"].to(self.hardware.device)

    def remember(self, stage: str, inputs: list[Any], compute: Callable[[], Saved]) -> Saved:
        """The result of `compute`, which must follow from `inputs` alone."""
        # The hardware sways the rounding, and a hit must give what a miss would.
        setting = [self.hardware.summary(), self.settings.fast_path, version("unshortcut"), version("torch")]
        key = xxhash.xxh3_128_hexdigest(json.dumps([*inputs, *setting], default=_fingerprint).encode())
        if (saved := self.hardware.first_does(lambda: self.cache.get(stage, key))) is not None:
            console.notice(f"Reusing the stored result of the stage '{stage}'.")
            self.reused.append(stage)
            return saved
        fresh = compute()
        self.hardware.first_does(lambda: self.cache.put(stage, key, fresh))
        return fresh


def _fingerprint(value: Classifier | Tokens | Rows | np.ndarray) -> str:
    return xxhash.xxh3_128_hexdigest(value.tobytes()) if isinstance(value, np.ndarray) else value.fingerprint()
