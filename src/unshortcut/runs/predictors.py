"""Whatever a user gives as a model, as a `Predictor`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from unshortcut.config import HardwareConfig
from unshortcut.data import Columns, Examples, labels
from unshortcut.errors import InputError
from unshortcut.evaluation.functions import FunctionPredictor
from unshortcut.evaluation.predictions import Predictor
from unshortcut.methods import registry
from unshortcut.records import RunRecord
from unshortcut.runs.folder import TrainedModel
from unshortcut.user_code import object_from_file

_KINDS = "a run, a folder, a Hub id, a transformers model or pipeline, a function, or an object with predict_proba"


@dataclass(eq=False)
class GivenModel:
    """A model that is checked at once, and loaded when it is first needed."""

    model: Any
    hardware: HardwareConfig
    classes: Iterable[object] | None = None  # of a function's outputs
    with_bias: bool = False

    def __post_init__(self) -> None:
        is_path = isinstance(self.model, str | os.PathLike)
        self.name = os.fspath(self.model) if is_path else _name_of(self.model)
        if is_path and ".py:" in self.name:
            self.model, is_path = object_from_file(self.name)[0], False
        self.stored = TrainedModel.find(self.model, with_bias=self.with_bias) if is_path else None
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
        if type(given).__module__.startswith("transformers.pipelines"):
            return given.model, given.tokenizer
        parts = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
        return parts if hasattr(parts[0], "save_pretrained") and hasattr(parts[0], "config") else None

    @cached_property
    def predictor(self) -> Predictor:
        if not self.stored and not self.in_memory:
            own = (getattr(self.model, name, None) for name in ("classes", "classes_"))
            classes = next((each for each in (self.classes, *own) if each is not None), ())
            return FunctionPredictor(getattr(self.model, "predict_proba", self.model), self.name, list(classes))
        from unshortcut.models import Hardware, loading
        from unshortcut.models.predictor import ModelPredictor

        hardware = Hardware.choose(self.hardware)
        if not self.stored:
            return ModelPredictor(loading.adopt(self.name, *self.in_memory, hardware))  # type: ignore[misc, call-arg]
        model = loading.load_trained(self.stored.name, hardware)
        if not (self.with_bias and self.record):
            return ModelPredictor(model)
        bias_model = loading.load_trained(str(Path(self.stored.name).with_name("bias_model")), hardware)
        return registry.load(registry.WITH_BIAS)(model, bias_model, self.record["bias"])  # type: ignore[no-any-return]


def classes_of(predictor: Predictor, examples: Examples) -> list[str]:
    """A function shows its classes only by answering. One that gives labels alone may never name some of a table's."""
    if isinstance(predictor, FunctionPredictor):
        predictor.predict_proba(examples)
        if predictor.gives_labels and any(labels.by_name(name, predictor.classes) for name in examples.classes):
            predictor.classes.extend([name for name in examples.classes if not labels.by_name(name, predictor.classes)])
    return list(predictor.classes)


def _name_of(model: object) -> str:
    model = model[0] if isinstance(model, tuple) and model else model
    return str(getattr(model, "__name__", type(model).__name__))
