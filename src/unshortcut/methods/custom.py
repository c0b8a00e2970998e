"""A researcher's own method, from a Python object or from FILE.py:NAME."""

import inspect
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import xxhash

from unshortcut.bias.shallow import Shallow
from unshortcut.bias.source import Source
from unshortcut.errors import InputError, first_line, shown, suggestion
from unshortcut.methods.method import Method
from unshortcut.objectives.debiased import Debiased
from unshortcut.objectives.poe import ProductOfExperts
from unshortcut.training.objective import Objective


def from_file(reference: str) -> Method:
    file, _, name = reference.rpartition(":")
    try:
        code = Path(file).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"--method {reference}: can't read {file} ({error.strerror}). Check the path.") from None
    digest = xxhash.xxh3_128_hexdigest(code)
    # Compiled afresh: Python's cached bytecode can miss an edit made within the same second.
    module = sys.modules[f"_method_{digest}"] = ModuleType(f"_method_{digest}")
    module.__file__ = file
    try:
        exec(compile(code, file, "exec"), vars(module))
    except Exception as error:
        raise InputError(
            f"{file} fails when it is run ({type(error).__name__}: {first_line(error)}). Mend it."
        ) from error
    if not hasattr(module, name):
        defined = [key for key in vars(module) if not key.startswith("_")]
        raise InputError(f"{file} defines no {shown(name)}. {suggestion(name, defined)}")
    return replace(_as_method(getattr(module, name), reference), code=digest)


def from_object(found: Any) -> Method:
    method = _as_method(found, name_of(found))
    kinds = [kind for part in (type(method.source), method.objective) for kind in part.__mro__]
    parts = [
        _code_of(kind) for kind in kinds if kind.__module__.split(".")[0] not in ("unshortcut", "torch", "builtins")
    ]
    state = repr(
        (vars(method.source) if method.source else None, method.retrospection, [kind.__name__ for kind in kinds])
    )
    return replace(method, code=xxhash.xxh3_128_hexdigest("".join([*parts, state]).encode()))


def name_of(found: Any) -> str:
    if isinstance(found, Method):
        return "-".join(name_of(part) for part in (found.source, found.objective) if part)
    return str((found if isinstance(found, type) else type(found)).__name__)


def _as_method(found: Any, name: str) -> Method:
    """A source alone gets PoE, and a `Debiased` objective alone gets the shallow model."""
    if isinstance(found, type) and issubclass(found, Source):
        found = found()
    if isinstance(found, Source):
        return Method(found, ProductOfExperts)
    if isinstance(found, type) and issubclass(found, Objective):
        return Method(Shallow() if issubclass(found, Debiased) else None, found)
    if not isinstance(found, Method) or (found.source is None) == issubclass(found.objective, Debiased):
        raise InputError(
            f"{name} must be a Source, an Objective class, or Method(source, Debiased class), from unshortcut.extend."
        )
    return found


def _code_of(kind: type) -> str:
    try:
        return inspect.getsource(kind)
    except (OSError, TypeError):  # defined in a notebook or at a prompt
        compiled = [value.__code__ for value in vars(kind).values() if inspect.isfunction(value)]
        constants = [value for value in vars(kind).values() if isinstance(value, int | float | str)]
        return repr(
            [constants, *((c.co_code, c.co_names, [k for k in c.co_consts if not inspect.iscode(k)]) for c in compiled)]
        )
