"""Find the `Method` that the user means: a built-in name, or their own, written with `unshortcut.extend`."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import xxhash

from unshortcut.data import Examples
from unshortcut.errors import InputError, quoted, suggestion
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.methods import extension, registry
from unshortcut.methods.base import Method, MethodResult, Stages
from unshortcut.methods.bias import Bias, BiasLoss, BiasSource
from unshortcut.methods.debiasing import Debiasing
from unshortcut.methods.extension import OBJECTIVES, SOURCES, Debiased, ExtensionContext, Objective, Source
from unshortcut.methods.options import SWITCHES, MethodOptions
from unshortcut.models import Classifier
from unshortcut.training import Engine, Stage, Treatment
from unshortcut.training.storage import fingerprint
from unshortcut.user_code import object_from_file

_TUNING = {option.name for option in fields(MethodOptions)} - set(SWITCHES)  # a user's code may read any of them


def find_method(given: Any, settings: Mapping[str, Any]) -> Method:
    """`settings` is flat. A built-in method gets only its options, and an extension can read them all."""
    name = given if isinstance(given, str) else name_of(given)
    if not isinstance(given, str) or ".py:" in name:
        defined, code = object_from_file(name) if isinstance(given, str) else (given, "")
        method = adapt(defined, name, settings, code)
    elif name in (entries := registry.METHODS | registry.EARLIER | registry.REPAIR):
        entry = registry.load(entries[name])
        method = entry if isinstance(entry, Method) else entry()
    elif name in registry.combinations():
        source, loss = map(registry.load, registry.combinations()[name])
        method = Debiasing(source(), loss)
    else:
        raise InputError(f"There is no method {quoted(name)}. {suggestion(name, registry.names())}")
    return replace(method, name=method.name or name, options=MethodOptions.pick(settings))


def adapt(given: Any, name: str, settings: Mapping[str, Any], code: str) -> Method:
    """A source alone gets PoE, and a `Debiased` class alone gets the shallow model."""
    if isinstance(given, type) and issubclass(given, Source):
        given = given()
    if isinstance(given, Source):
        given = extension.Method(given, OBJECTIVES["poe"])
    elif isinstance(given, type) and issubclass(given, Objective):
        given = extension.Method(SOURCES["shallow"] if issubclass(given, Debiased) else None, given)
    if not isinstance(given, extension.Method) or issubclass(given.objective, Debiased) != bool(given.source):
        raise InputError(f"{name} must be a Source, an Objective class or a Method, from unshortcut.extend.")
    identity, settings = _identity(given, code), {**settings, "method": name}
    if given.source is None:
        return _OwnLoss(given.objective, identity)
    source, loss = given.source, given.objective
    is_built_in = type(source) in map(type, SOURCES.values())
    core_source = source._built_in() if is_built_in else _OwnSource(source, settings)
    core_loss = loss.__bases__[1] if loss in OBJECTIVES.values() else loss
    return _OwnDebiasing(core_source, core_loss, given.retrospection, identity=identity, settings=settings)


def name_of(given: Any) -> str:
    if isinstance(given, extension.Method):
        return "-".join(name_of(part) for part in (given.source, given.objective) if part)
    return str((given if isinstance(given, type) else type(given)).__name__)


@dataclass(frozen=True)
class _OwnLoss(Method):
    loss: type[Objective]
    identity: dict[str, str]

    def stages(self, model: Classifier, train: Examples, dev: EvalSet, engine: Engine) -> Stages:
        loss = self.loss()
        yield Stage(Treatment(train), loss)
        return MethodResult(diagnostics=loss.after_training(model))

    def fingerprints(self) -> dict[str, str]:
        return self.identity


class _OwnSource(BiasSource):
    def __init__(self, source: Source, settings: dict[str, Any]) -> None:
        self.source, self.settings, self.always_calibrated = source, settings, source.always_calibrated

    def check(self, train: Examples, options: MethodOptions) -> None:
        self.source.check(extension.Rows(**vars(train)), SimpleNamespace(**self.settings | vars(options)))

    def fingerprints(self, options: MethodOptions) -> dict[str, str]:
        return self.source.fingerprints(SimpleNamespace(**self.settings | vars(options)))


@dataclass(frozen=True, kw_only=True)
class _OwnDebiasing(Debiasing):
    identity: dict[str, str]
    settings: dict[str, Any]

    def fit_bias(self, model: Classifier, train: Examples, engine: Engine) -> Bias:
        if not isinstance(own := self.effective_source, _OwnSource):
            return super().fit_bias(model, train, engine)
        job = ExtensionContext(model, train, engine, self.settings | vars(self.effective_options))
        return extension.to_core(own.source(job), job)

    def build_loss(self, bias: Bias, model: Classifier, engine: Engine) -> BiasLoss:
        if not issubclass(self.loss, Debiased):
            return super().build_loss(bias, model, engine)
        job = ExtensionContext(model, bias.examples, engine, self.settings | vars(self.effective_options))
        return self.loss(job, extension.from_core(bias))

    def used_options(self) -> set[str]:
        return super().used_options() | _TUNING

    def fingerprints(self) -> dict[str, str]:
        return super().fingerprints() | self.identity


def _identity(method: extension.Method, code: str) -> dict[str, str]:
    """Fingerprints of a user's method. Stored runs are matched by "method's code", so its recipe must not change."""
    kinds = [kind for part in (type(method.source), method.objective) for kind in part.__mro__]
    own = [kind for kind in kinds if kind.__module__.split(".")[0] not in ("unshortcut", "torch", "builtins")]
    public = [kind for kind in kinds if kind.__module__ == extension.__name__ or "unshortcut." not in kind.__module__]
    state = vars(method.source) if method.source else None
    text = "".join(map(_code_of, own)) + repr((state, method.retrospection, [kind.__name__ for kind in public]))
    identity = {"method's code": code or xxhash.xxh3_128_hexdigest(text.encode())}
    # That text misses what `repr` leaves out, and the constants that a class takes from the function that made it.
    unseen = [] if isinstance(method.source, extension.Given) else list(filter(_repr_omits, (state or {}).values()))
    functions = [value for kind in own for value in vars(kind).values() if inspect.isfunction(value)]
    enclosed = [value for function in functions for value in inspect.getclosurevars(function).nonlocals.values()]
    unseen += [value for value in enclosed if type(value) in (int, float, str, tuple, np.ndarray, torch.Tensor)]
    return identity | ({"method's state": fingerprint(unseen)} if unseen else {})


def _repr_omits(value: Any) -> bool:
    is_opaque = hasattr(value, "__dict__") and not is_dataclass(value)
    return is_opaque or ("..." in repr(value) and not isinstance(value, str))


def _code_of(kind: type) -> str:
    try:
        return inspect.getsource(kind)
    except (OSError, TypeError):  # defined in a notebook or at a prompt
        compiled = [value.__code__ for value in vars(kind).values() if inspect.isfunction(value)]
        constants = [value for value in vars(kind).values() if isinstance(value, int | float | str)]
        parts = ((c.co_code, c.co_names, [k for k in c.co_consts if not inspect.iscode(k)]) for c in compiled)
        return repr([constants, *parts])
