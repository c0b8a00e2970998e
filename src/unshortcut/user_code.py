"""Run a Python file that the user names: a method of their own, or a function around their model."""

import sys
from pathlib import Path
from types import ModuleType

import xxhash

from unshortcut.errors import InputError, first_line, quoted, suggestion


def object_from_file(reference: str) -> tuple[object, str]:
    """The object that FILE.py:NAME names, and a fingerprint of the file."""
    file, _, name = reference.rpartition(":")
    try:
        code = Path(file).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"{reference}: can't read {file} ({error.strerror}). Check the path.") from None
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
