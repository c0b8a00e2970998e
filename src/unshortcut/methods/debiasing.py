"""`Debiasing`: the one-stage method that pairs a bias source with a loss. Most published methods have this form.

The sources that a user specifies, `Known` and `Given`, are here too, since their options replace any other source.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from unshortcut import log
from unshortcut.config import TableConfig, TrainConfig
from unshortcut.cues.cue import Cue, file_fingerprints
from unshortcut.cues.linear import cue_logits
from unshortcut.data import Examples, Malformed, Record, labels, open_table
from unshortcut.errors import InputError, listed
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.methods import registry
from unshortcut.methods.base import Method, MethodResult, Stages
from unshortcut.methods.bias import Bias, BiasLoss, BiasSource
from unshortcut.methods.counter_pairs import match_class, with_counter_pairs
from unshortcut.methods.options import RETROSPECTION_SETTINGS, MethodOptions
from unshortcut.models import Classifier
from unshortcut.training import Engine, Stage, Treatment


@dataclass(frozen=True)
class Debiasing(Method):
    source: BiasSource
    loss: type[BiasLoss]
    retrospection: bool = False
    keeps_head: bool = False  # of a model that is already trained

    def stages(self, model: Classifier, train: Examples, dev: EvalSet, engine: Engine) -> Stages:
        source = self.effective_source
        # One draw serves all epochs, since each row has bias features of its own.
        treatment = with_counter_pairs(train, engine.config.seed, 1) if self.options.counter_pairs else Treatment(train)
        bias = self.fit_bias(model, treatment.examples, engine)
        if self.options.calibrate or source.always_calibrated:
            bias = bias.calibrated(balanced=engine.config.class_weight == "balanced")
        bias = bias.read_by(model.head) if self.keeps_head else bias
        notes = bias.notes | (_report(bias.scores(), source, self.options) if bias.predicts_labels else {})
        engine.hardware.seed(engine.config.seed)
        loss = self.build_loss(bias, model, engine)
        stage, bias_model = (
            Stage(replace(treatment, examples=bias.examples), loss),
            bias.model if self.options.keep_bias_model else None,
        )
        del bias  # it may hold an encoder, and features that the loss does not use
        yield stage
        return MethodResult(notes, loss.after_training(model), bias_model, loss.counter_pairs())

    def fit_bias(self, model: Classifier, train: Examples, engine: Engine) -> Bias:
        return self.effective_source.fit(train, engine, self.effective_options)

    def build_loss(self, bias: Bias, model: Classifier, engine: Engine) -> BiasLoss:
        loss = self.effective_loss(bias, self.effective_options)
        loss.prepare(model, engine)
        return loss

    @property
    def effective_source(self) -> BiasSource:
        if self.options.avoid:
            return Known()
        return Given() if self.options.bias_probabilities else self.source

    @property
    def effective_loss(self) -> type[BiasLoss]:
        return (self.options.retrospection and self.loss.with_retrospection()) or self.loss

    @property
    def effective_options(self) -> MethodOptions:
        return replace(self.options, retrospection=self.retrospection or self.options.retrospection)

    @property
    def needs(self) -> str:
        return self.source.needs

    def used_options(self) -> set[str]:
        used = {*self.effective_source.uses, *self.loss.uses} - {"avoid", "bias_probabilities"}
        if self.source.replaceable:
            used |= {"avoid", "bias_probabilities", "calibrate"}
        if self.loss.with_retrospection():
            used.add("retrospection")
        if self.effective_options.retrospection:
            used.update(RETROSPECTION_SETTINGS)
        if any("keep_bias_model" not in part.uses for part in (self.effective_source, self.loss)):
            used.discard("keep_bias_model")
        return used

    def check(self, train: Examples) -> None:
        super().check(train)
        if self.options.avoid and self.options.bias_probabilities:
            raise InputError("`avoid` and `bias_probabilities` each set the bias source. Give one of them.")
        self.effective_source.check(train, self.options)
        if self.options.counter_pairs:
            match_class(train)

    def for_repair(self, spare: Examples | None) -> Self:
        if self.options.keep_bias_model:
            raise InputError("`keep_bias_model` does not apply to a repair. Leave it out.")
        method = replace(self, keeps_head=True, source=self.source.with_spare_rows(spare) if spare else self.source)
        if "bias_model" in self.used_options() and not self.options.bias_model:  # the model itself knows the task
            return replace(method, options=replace(self.options, bias_model=TrainConfig.model))
        return method

    def in_study(self, known_source: str | None, known_cues: tuple[str, ...]) -> Self:
        # In a study, these two options go only to the methods that are named for them.
        method = self.without([name for name in ("avoid", "bias_probabilities") if name not in self.source.uses])
        if isinstance(self.source, Given) and self.source.probabilities is not None:
            method = method.without(["bias_probabilities"])
        if isinstance(self.source, Known) and not self.options.avoid:
            source = registry.load(registry.SOURCES[known_source])() if known_source else self.source
            method = replace(method, source=source, options=replace(method.options, avoid=known_cues))
        return Method.in_study(method, known_source, known_cues)

    def fingerprints(self) -> dict[str, str]:
        return self.effective_source.fingerprints(self.options)

    def cost(self, rows: int, config: TrainConfig) -> float:
        options = self.effective_options
        extra = self.effective_source.cost(rows, config, options) + self.effective_loss.cost(config, options)
        return (config.epochs + extra) * (1.75 if options.counter_pairs else 1)


def _report(scores: dict[str, float], source: BiasSource, options: MethodOptions) -> dict[str, float]:
    """Say how good the bias model is, since that decides what debiasing can do."""
    accuracy, confidence = scores["accuracy"], scores["mean_confidence"]
    rows = f"{scores['unseen_rows']:,} rows that it has not seen" if scores["unseen_rows"] else "its training rows"
    log.info(
        f"Bias model, on {rows}: accuracy {accuracy:.1%} (the most common class: {scores['majority']:.1%}), "
        f"mean confidence {confidence:.1%}, {scores['share_above_0.9']:.0%} of rows above 90%."
    )
    advice = source.tuning_advice
    if confidence > accuracy + 0.1:
        untried = " or ".join(f"`{name}=True`" for name in source.overconfidence_fixes if not getattr(options, name))
        fix = f"Try {untried}. {advice}" if untried else advice
        log.warning(f"The bias model is overconfident, which can cost accuracy. {fix}".strip())
    elif advice and accuracy < scores["majority"] + 0.02:
        log.warning(f"The bias model does no better than the most common class, so it holds little to remove. {advice}")
    return scores


class Known(BiasSource):
    """A linear model that sees only the cues that the user names, out of fold."""

    needs = "`avoid`; on a task, its known bias"
    uses = ("avoid",)
    always_calibrated = True

    def fit(self, train: Examples, engine: Engine, options: MethodOptions) -> Bias:
        logits = cue_logits(train, [Cue.parse(spec, train) for spec in options.avoid])
        return Bias(train, engine.hardware.to_device(logits.astype(np.float32)), notes={"avoid": list(options.avoid)})

    def check(self, train: Examples, options: MethodOptions) -> None:
        if not options.avoid:
            raise InputError("This method needs `avoid` to name the shortcut. `audit` finds a table's shortcuts.")
        for spec in options.avoid:
            Cue.parse(spec, train)

    def fingerprints(self, options: MethodOptions) -> dict[str, str]:
        return file_fingerprints(options.avoid)


class Given(BiasSource):
    """The probabilities of the user's own bias model: an array [table rows, classes], or else a file."""

    needs = "`bias_probabilities`"
    uses = ("bias_probabilities",)

    def __init__(self, probabilities: Any = None) -> None:
        self.probabilities = None if probabilities is None else np.asarray(probabilities, np.float64)

    def fit(self, train: Examples, engine: Engine, options: MethodOptions) -> Bias:
        logits = np.log(np.maximum(self._read(train, options), 1e-30))
        return Bias(train, engine.hardware.to_device(logits.astype(np.float32)))

    def check(self, train: Examples, options: MethodOptions) -> None:
        self._read(train, options)

    def fingerprints(self, options: MethodOptions) -> dict[str, str]:
        content = repr(_records(options)).encode() if self.probabilities is None else self.probabilities.tobytes()
        return {"bias": xxhash.xxh3_128_hexdigest(content)}

    def _read(self, train: Examples, options: MethodOptions) -> NDArray[np.float64]:
        name, b = options.bias_probabilities or "The array of bias probabilities", self.probabilities
        if b is None:
            b = np.array([_by_name(record, train.classes) for record in _records(options)])
        if b.shape != (train.table_rows, len(train.classes)):
            raise InputError(
                f"{name} has the shape {b.shape}. Give a row for each of the {train.table_rows:,} rows of "
                f"{train.name}, and a column for each of {listed(train.classes)}."
            )
        b = b[train.origin]
        is_distribution = (b >= 0).all(1) & (np.abs(b.sum(1) - 1) < 0.02)
        if not is_distribution.all():
            raise InputError(
                f"{name}, row {train.origin[is_distribution.argmin()] + 1}: needs probabilities that sum to 1, "
                f"in columns named {listed(train.classes)}."
            )
        return b


def _records(options: MethodOptions) -> list[Record | Malformed]:
    if options.bias_probabilities is None:
        raise InputError("This method needs `bias_probabilities` to name a file.")
    return [record for _, record in open_table(options.bias_probabilities, TableConfig(label="probability")).records()]


def _by_name(record: Record | Malformed, classes: tuple[str, ...]) -> list[float]:
    """Columns are the class names, or are what `predict` writes."""
    try:
        cells = (record.get("probabilities") or record).items()  # type: ignore[union-attr]
        found = {labels.key(column.removeprefix("probability_")): value for column, value in cells}
        return [float(found[labels.key(name)]) for name in classes]
    except (AttributeError, KeyError, TypeError, ValueError):
        return [np.nan] * len(classes)
