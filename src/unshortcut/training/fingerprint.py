"""A digest of any Python value: its data, and the code of the user's own classes and functions in it."""

import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
import xxhash

from unshortcut.data import Examples
from unshortcut.models import Classifier, Tokens

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any) -> str:
    digest, visited = xxhash.xxh3_128(), {}

    def visit(item: Any) -> None:
        if isinstance(item, bytes):
            digest.update(item)
        elif item is None or isinstance(item, str | int | float):
            digest.update(f"{item!a},".encode())
        elif id(item) not in visited:
            visited[id(item)] = item  # held, so that its id is not used again
            visit(type(item).__qualname__)
            for part in _parts(item):
                visit(part)
            digest.update(b";")
        else:
            visit(list(visited).index(id(item)))

    visit(value)
    return digest.hexdigest()


def _parts(item: Any) -> Any:
    if isinstance(item, Examples | Tokens | Classifier):
        return [item.fingerprint()]
    if isinstance(item, torch.Tensor) and not item.is_sparse:
        data = item.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return [str(item.dtype), *item.shape, item.requires_grad, data.tobytes()]
    if isinstance(item, np.ndarray):
        return [str(item.dtype), *item.shape, item.tolist() if item.dtype.hasobject else item.tobytes()]
    if isinstance(item, list | tuple | Iterator):
        return item if isinstance(item, list | tuple) else []  # an iterator must not be used up
    if isinstance(item, dict):
        return [part for pair in item.items() for part in pair]
    if isinstance(item, set | frozenset):
        return sorted(map(fingerprint, item))
    if isinstance(item, ModuleType):
        return [item.__name__]
    if isinstance(item, type | FunctionType) and _is_from_library(item):
        return [item.__module__, item.__qualname__]
    if isinstance(item, type):
        return [*item.__bases__, {name: part for name, part in vars(item).items() if name != "__module__"}]
    if isinstance(item, FunctionType):
        used = [item.__globals__.get(name) for code in _nested(item.__code__) for name in code.co_names]
        return [item.__code__, item.__defaults__, item.__kwdefaults__, inspect.getclosurevars(item).nonlocals, used]
    if isinstance(item, CodeType):
        return [item.co_code, item.co_names, item.co_consts]
    if isinstance(item, staticmethod | classmethod | property):
        return [item.fget if isinstance(item, property) else item.__func__]
    with suppress(Exception):  # what pickle would store; a lock or an open file has no such state
        return [list(part) if isinstance(part, Iterator) else part for part in item.__reduce_ex__(4)]
    return []


def _nested(code: CodeType) -> list[CodeType]:
    return [code, *(inner for part in code.co_consts if isinstance(part, CodeType) for inner in _nested(part))]


def _is_from_library(item: type | FunctionType) -> bool:
    package = (item.__module__ or "").partition(".")[0]
    path = getattr(sys.modules.get(item.__module__), "__file__", None) or ""
    return package in ("unshortcut", *sys.stdlib_module_names) or path.startswith(_LIBRARIES)
