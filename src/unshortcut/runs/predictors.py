"""Whatever a user gives as a model, as a `Predictor`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from unshortcut.config import HardwareConfig
from unshortcut.data import Columns, Examples
from unshortcut.data.copies import SeenRows
from unshortcut.errors import InputError, listed
from unshortcut.evaluation.detection import Positive, flagged_outputs
from unshortcut.evaluation.functions import FunctionPredictor
from unshortcut.evaluation.predictions import Predictor
from unshortcut.methods import registry
from unshortcut.records import RunRecord
from unshortcut.runs.folder import RunFolder, TrainedModel
from unshortcut.user_code import object_from_file

_KINDS = "a run, a folder, a Hub id, a transformers model or pipeline, a function, or an object with predict_proba"


@dataclass(eq=False)
class GivenModel:
    """A model that is checked at once, and loaded when it is first needed."""

    model: Any
    hardware: HardwareConfig
    classes: Iterable[object] | None = None  # of a function's outputs
    with_bias: bool = False
    positive: str | None = None
    windows: str | None = None

    def __post_init__(self) -> None:
        is_path = isinstance(self.model, str | os.PathLike)
        self.name = os.fspath(self.model) if is_path else _name_of(self.model)
        if is_path and ".py:" in self.name:
            self.model = object_from_file(self.name)[0]
            is_path = False
        self.stored = TrainedModel.find(self.model, with_bias=self.with_bias) if is_path else None
        self._is_exported = is_path and Path(self.model, "export.json").expanduser().is_file()
        if _is_zero_shot(self.model) and "candidate_labels" not in self.model._preprocess_params:
            fix = "Give a function that passes them: lambda texts: pipe(texts, candidate_labels=[...])."
            raise InputError(f"A zero-shot pipeline has no classes until it is given some. {fix}")
        if is_path or self.in_memory or hasattr(self.model, "predict_proba"):
            return
        if hasattr(self.model, "state_dict"):  # a torch module is callable, but with tensors
            fix = "Give a transformers model, its folder from save_pretrained, or a function of a list of texts."
            raise InputError(f"The model is a {type(self.model).__name__}. {fix}")
        if not callable(self.model):
            raise InputError(f"The model is a {type(self.model).__name__}. Give {_KINDS}.")

    @property
    def record(self) -> RunRecord | None:
        return self.stored.record if self.stored else None

    @property
    def trained_rows(self) -> SeenRows:
        """As far as they are known."""
        if self.record:
            return RunFolder.of_model(self.model).read_trained_rows()
        return SeenRows.of()

    @property
    def source(self) -> str | None:
        """The folder or Hub id that its weights were read from."""
        if self.stored:
            return self.stored.name
        return getattr(self.in_memory[0], "name_or_path", None) if self.in_memory else None

    @property
    def columns(self) -> Columns | None:
        return self.stored.columns if self.stored else None

    @property
    def in_memory(self) -> tuple[Any, Any] | None:
        """A transformers model, and its tokenizer if that came with it."""
        given = self.model
        if _is_pipeline(given):
            return None if _is_zero_shot(given) else (given.model, given.tokenizer)
        model, tokenizer = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
        parts = getattr(model, "_orig_mod", model), tokenizer  # torch.compile wraps it
        if hasattr(parts[0], "save_pretrained") and hasattr(parts[0], "config"):
            return parts
        return None

    @cached_property
    def predictor(self) -> Predictor:
        if not self.stored and not self.in_memory:
            return self.as_function()
        if self._is_exported:
            from unshortcut.serving.predictor import ExportedPredictor

            return ExportedPredictor(Path(self.model).expanduser(), self.hardware.precision)
        from unshortcut.models import loading
        from unshortcut.models.hardware import Hardware
        from unshortcut.models.predictor import ModelPredictor

        hardware = Hardware.choose(self.hardware)
        if not self.stored:
            model, tokenizer = cast(tuple[object, None], self.in_memory)
            return ModelPredictor(
                loading.adopt(self.name, model, tokenizer, hardware, self._activation()).freeze_for_scoring()
            )
        model = loading.load_trained(self.stored.name, hardware).freeze_for_scoring()
        if not (self.with_bias and self.record):
            return ModelPredictor(model)
        bias_model = loading.load_trained(str(Path(self.stored.name).with_name("bias_model")), hardware)
        return registry.load(registry.WITH_BIAS)(model, bias_model, self.record["bias"])  # type: ignore[no-any-return]

    @cached_property
    def scorer(self) -> Predictor:
        """The predictor, which reads long texts in windows if it has a rule for that."""
        return self.with_windows(self.predictor)

    def with_windows(self, predictor: Predictor) -> Predictor:
        if self.window_rule is None:
            return predictor
        from unshortcut.models.windows import TokenPredictor, Windowed

        return Windowed(cast(TokenPredictor, predictor), self.window_rule, self.window_output)

    @cached_property
    def window_rule(self) -> str | None:
        if (self.stored or self.in_memory) and not self.with_bias:
            return self.windows or self._remembered.get("rule") or ("max" if self.positive else None)
        if self.windows not in (None, "first"):
            raise InputError("`windows` needs a transformers model or an export, without `with_bias`.")
        return None

    @property
    def flagged_class(self) -> str | None:
        """The one that the user names, or else that it was calibrated for."""
        return self.positive or self._remembered.get("positive")

    @property
    def window_output(self) -> int | None:
        """The class whose strongest window decides."""
        classes = self.predictor.classes
        task = self.predictor.task
        if self.flagged_class:
            return Positive.named(self.flagged_class, classes).output
        if self.window_rule != "max" or not task.exclusive:
            return None
        outputs = flagged_outputs(classes, task, None)
        if not outputs:
            raise InputError(f"`windows='max'` needs `positive` to name the class to look for: {listed(classes)}.")
        return outputs[0]

    @property
    def _remembered(self) -> dict[str, str]:
        """What `calibrate` stored in its config."""
        if not self.stored and not self.in_memory:
            return {}
        return dict(getattr(self.predictor, "config", {}).get("windows") or {})

    def as_function(self) -> FunctionPredictor:
        model_classes = getattr(self.model, "classes_", getattr(self.model, "classes", None))
        model_classes = [] if model_classes is None else list(model_classes)
        if (
            model_classes and hasattr(model_classes[0], "__len__") and not isinstance(model_classes[0], str)
        ):  # the values of each of several outputs
            model_classes = list(range(len(model_classes)))
        is_estimator = hasattr(self.model, "predict_proba") and hasattr(self.model, "classes_")
        decide = getattr(self.model, "predict", None) if is_estimator else None
        classes = [] if self.classes is None else list(self.classes)
        return FunctionPredictor(
            getattr(self.model, "predict_proba", self.model), self.name, classes, decide, model_classes
        )

    def _activation(self) -> str | None:
        """The function that a pipeline was told to apply to the logits."""
        chosen = getattr(self.model, "_postprocess_params", {}).get("function_to_apply")
        return getattr(chosen, "value", chosen)


def _is_pipeline(model: object) -> bool:
    return type(model).__module__.startswith("transformers.pipelines")


def _is_zero_shot(model: object) -> bool:
    return _is_pipeline(model) and "ZeroShot" in type(model).__name__


def classes_of(predictor: Predictor, examples: Examples) -> list[str]:
    """A function shows its classes only by answering."""
    if isinstance(predictor, FunctionPredictor):
        predictor.predict_proba(examples)
        predictor.learn_classes(examples.classes)
    return list(predictor.classes)


def _name_of(model: object) -> str:
    model = model[0] if isinstance(model, tuple) and model else model
    return str(getattr(model, "__name__", type(model).__name__))
