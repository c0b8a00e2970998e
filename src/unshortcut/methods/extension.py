"""The classes of `unshortcut.extend`, with which users write methods. `lookup.py` turns those into a `Method`."""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from unshortcut.data import Examples, Indices
from unshortcut.errors import InputError
from unshortcut.methods import bias as core
from unshortcut.methods import registry
from unshortcut.methods.options import MethodOptions
from unshortcut.models import Classifier, Tokens
from unshortcut.records import Notes
from unshortcut.training import Engine, Loss, Stage, Treatment
from unshortcut.training.stage import floored_log_probabilities


class Rows(Examples):
    """A copy of the examples, in lists and arrays that an extension is free to change."""

    def __post_init__(self) -> None:
        pairs = None if self.pairs is None else list(self.pairs)
        vars(self).update(texts=list(self.texts), pairs=pairs, labels=np.array(self.labels))


class ExtensionContext:
    """The `job` that a user's source and objective are given."""

    def __init__(self, model: Classifier, examples: Examples, engine: Engine, settings: dict[str, Any]) -> None:
        self._model, self._examples, self._engine = model, examples, engine
        self.rows, self.labels = Rows(**vars(examples)), engine.hardware.to_device(examples.labels)
        self.tokens, self.tokenizer, self.width = model.tokenize(examples), model.tokenizer, model.head.in_features
        self.settings = SimpleNamespace(**settings | vars(engine.config))
        self.logits, self.features = engine.logits, engine.features

    def load(self, model: str | None = None) -> Classifier:
        """A pretrained encoder, the run's by default, with a head for the table's classes."""
        return self._engine.load(self._examples.classes, model)

    def train(self, stage: str, classifier: Classifier, tokens: Tokens, objective: Any = None, **changes: Any) -> None:
        """Train a helper model in place, or take it from the cache. `changes` may set `rows`, `epochs` and `lr`."""
        examples = replace(self._examples, labels=changes.pop("labels", self._examples.labels))
        loss = Loss() if objective is None else objective
        self._engine.fit_cached(classifier, Stage(Treatment(examples), loss, name=stage, **changes), tokens)


@dataclass(frozen=True)
class Bias:
    """What a source returns: its bias model's `logits` (or log-probabilities), [rows, classes]."""

    logits: Tensor
    seen: Indices | None = None  # the rows that the bias model was trained on
    features: core.Features | None = None
    model: Classifier | None = None
    notes: Notes = field(default_factory=dict)  # for the run's record
    is_model: bool = True  # False where the logits are made from the labels, so that they have no accuracy
    rows: Examples | None = None  # to train on in place of `job.rows`. The logits are then for these

    @property
    def log_b(self) -> Tensor:
        return floored_log_probabilities(self.logits)


def to_core(bias: Bias, job: ExtensionContext) -> core.Bias:
    """The bias on the run's device, once it is known to fit its rows."""
    logits, train = torch.as_tensor(bias.logits, dtype=torch.float32, device=job.labels.device), job._examples
    if (rows := bias.rows) is not None:
        has_known_labels = set(rows.labels) <= set(range(len(train.classes)))
        if not has_known_labels or any(len(texts) != len(rows) for texts in rows.sides):
            raise InputError("Bias.rows must have a text and one of the table's labels for each row. Use rows.take().")
        if len(rows.origin) != len(rows):  # texts and labels were added by hand
            rows = replace(rows, origin=np.full(len(rows), -1), lines=np.zeros(len(rows), np.int64), extra={})
        elif len(logits) == len(train) != len(rows):  # each row gets the logits of the one that it came from
            logits = logits[np.searchsorted(train.origin, rows.origin)]
        train = Examples(**vars(rows))
    wanted = (len(train), len(train.classes))
    if logits.shape != wanted or logits.log_softmax(1).isnan().any():
        fix = f"It must give {wanted}, a row per training row and a column per class, with no NaN."
        raise InputError(f"The bias source of {job.settings.method} gave logits of shape {tuple(logits.shape)}. {fix}")
    return core.Bias(train, logits, bias.seen, bias.features, bias.model, bias.notes, bias.is_model)


def from_core(bias: core.Bias) -> Bias:
    return Bias(bias.logits, bias.seen, bias.features, bias.model, bias.notes, bias.predicts_labels)


class Source:
    """Subclass this, and return a `Bias` from `__call__(job)`."""

    always_calibrated = False
    _core: ClassVar[Any] = None  # the built-in source that it stands for

    def __call__(self, job: ExtensionContext) -> Bias:
        if self._core is None:
            raise NotImplementedError
        return from_core(self._built_in().fit(job._examples, job._engine, MethodOptions.pick(vars(job.settings))))

    def check(self, rows: Examples, settings: Any) -> None:
        """Raise `InputError` if this source cannot work here. It is called before any model loads."""
        self._built_in().check(rows, MethodOptions.pick(vars(settings)))

    def fingerprints(self, settings: Any) -> dict[str, str]:
        """Of any files that it reads, so that a run is not resumed or reused once they change."""
        return self._built_in().fingerprints(MethodOptions.pick(vars(settings)))

    def _built_in(self) -> core.BiasSource:
        return (self._core or core.BiasSource)()


class Given(Source):
    """The probabilities of your own bias model: an array [rows of the table, classes in sorted order]."""

    _core = registry.load(registry.SOURCES["given"])

    def __init__(self, probabilities: Any = None) -> None:
        self.probabilities = None if probabilities is None else np.asarray(probabilities, np.float64)

    def _built_in(self) -> core.BiasSource:
        return self._core(self.probabilities)  # type: ignore[no-any-return]


class Objective(Loss):
    """Subclass this for a loss that needs no bias model, and return each row's loss from `forward(step)`."""


class Debiased(core.BiasLoss, Objective):
    """Subclass this for a loss that uses `self.log_b`, the bias model's log-probabilities: [rows, classes]."""

    def __init__(self, job: ExtensionContext, bias: Bias) -> None:
        super().__init__(to_core(bias, job), MethodOptions.pick(vars(job.settings)))
        self.settings = job.settings
        super().prepare(job._model, job._engine)


def _public_source(entry: str) -> Source:
    kind = registry.load(entry)
    return type(kind.__name__, (Source,), {"_core": kind, "always_calibrated": kind.always_calibrated})()  # type: ignore[no-any-return]


SOURCES = {name: _public_source(entry) for name, entry in registry.SOURCES.items()} | {"given": Given()}
OBJECTIVES: dict[str, type[Debiased]] = {
    name: type(kind.__name__, (Debiased, kind), {"__module__": __name__})
    for name, kind in zip(registry.LOSSES, map(registry.load, registry.LOSSES.values()), strict=True)
}


@dataclass(frozen=True)
class Method:
    """A source with a `Debiased` class, or an `Objective` class with no source."""

    source: Source | None = None
    objective: type[Objective] = Objective
    retrospection: bool = False
    about: str = ""
    code: str = ""
