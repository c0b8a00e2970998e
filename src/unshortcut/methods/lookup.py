"""From what the user gave as `method` to a `Method`: a built-in name, FILE.py:NAME, or an object of their own."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import xxhash

from unshortcut.errors import InputError, first_line, quoted, suggestion
from unshortcut.methods import adapter, registry
from unshortcut.methods.base import Method
from unshortcut.methods.debiasing import Debiasing
from unshortcut.methods.options import MethodOptions


def find_method(given: Any, settings: Mapping[str, Any]) -> Method:
    """`settings` is flat. A built-in method gets only its options, and an extension can read them all."""
    name = given if isinstance(given, str) else adapter.name_of(given)
    if not isinstance(given, str):
        method = adapter.adapt(given, name, settings)
    elif ".py:" in name:
        defined, code = _from_file(name)
        method = adapter.adapt(defined, name, settings, code)
    elif name in registry.METHODS:
        entry = registry.load(registry.METHODS[name])
        method = entry if isinstance(entry, Method) else entry()
    elif name in registry.combinations():
        source, loss = map(registry.load, registry.combinations()[name])
        method = Debiasing(source(), loss)
    else:
        raise InputError(f"There is no method {quoted(name)}. {suggestion(name, registry.names())}")
    return replace(method, name=name, options=MethodOptions.pick(settings))


def _from_file(reference: str) -> tuple[Any, str]:
    """The object that FILE.py:NAME names, and a fingerprint of the file."""
    file, _, name = reference.rpartition(":")
    try:
        code = Path(file).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"`method` {reference}: can't read {file} ({error.strerror}). Check the path.") from None
    digest = xxhash.xxh3_128_hexdigest(code)
    # Compiled afresh: Python's cached bytecode can miss an edit made within the same second.
    module = sys.modules[f"_method_{digest}"] = ModuleType(f"_method_{digest}")
    module.__file__ = file
    try:
        exec(compile(code, file, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{file} fails when it is run ({type(error).__name__}: {first_line(error)}).") from error
    if not hasattr(module, name):
        defined = [key for key in vars(module) if not key.startswith("_")]
        raise InputError(f"{file} defines no {quoted(name)}. {suggestion(name, defined)}")
    return getattr(module, name), digest
