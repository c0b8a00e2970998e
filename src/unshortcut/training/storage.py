"""Checkpoints and cached results, as safetensors files that are checked when read; and the cache's keys."""

import inspect
import json
import os
import shutil
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from unshortcut import files, log
from unshortcut.data import Examples
from unshortcut.errors import InputError, UnshortcutError
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import Hardware
from unshortcut.models.tokens import Tokens
from unshortcut.records import Notes

FORMAT = 1
_LARGEST_CACHE = 10 * 2**30  # bytes
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class Damaged(Exception):
    """The file is not what was written."""


@dataclass(frozen=True)
class State:
    """Tensors, and notes that JSON can hold."""

    tensors: dict[str, Tensor]
    notes: Notes = field(default_factory=dict)

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): value for name, value in self.tensors.items() if name.startswith(prefix)}


def prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: value for name, value in tensors.items()}


def write(path: Path, state: State) -> None:
    tensors = {}
    seen = set()
    for name, value in state.tensors.items():
        value = value.detach().cpu().contiguous()
        storage = value.untyped_storage().data_ptr()
        tensors[name] = value.clone() if storage in seen else value  # safetensors refuses tied weights
        seen.add(storage)
    notes = json.dumps({"format": FORMAT, **state.notes})
    with files.replacing(path) as partial:
        save_file(tensors, partial, {"notes": notes, "checksum": _checksum(tensors, notes)})


def read(path: Path) -> State:
    try:
        with safe_open(path, "pt") as file:
            stored = file.metadata() or {}
            # Copied, since Windows can't rename or delete a file that is still mapped.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, OSError, RuntimeError, ValueError) as error:
        raise Damaged from error
    if stored.get("checksum") != _checksum(tensors, stored.get("notes", "")):
        raise Damaged
    notes = json.loads(stored["notes"])
    if notes.pop("format") > FORMAT:
        raise InputError(f"{path} was written by a newer unshortcut. Upgrade to go on with it.")
    return State(tensors, notes)


def _checksum(tensors: dict[str, Tensor], notes: str) -> str:
    digest = xxhash.xxh3_128(notes.encode())
    for name, value in sorted(tensors.items()):
        digest.update(f"{name}{value.dtype}{tuple(value.shape)}".encode())
        digest.update(value.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@dataclass
class Checkpoints:
    """The saved states of one stage. The one before the newest is kept, in case the newest is damaged."""

    folder: Path
    name: str
    hardware: Hardware
    seconds: float  # between saves
    _saved_at: float = field(default_factory=time.monotonic)

    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self.seconds

    def exist(self) -> bool:
        return bool(self._paths())

    def save(self, state: State) -> None:
        self.hardware.on_main_process(lambda: self._write(state))
        self._saved_at = time.monotonic()

    def latest(self) -> State | None:
        return self.hardware.on_main_process(self._read)

    def clear(self) -> None:
        if self.hardware.rank == 0:
            for path in self._paths():
                path.unlink()

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self.name}.{'[0-9]' * 8}.safetensors"))

    def _write(self, state: State) -> None:
        paths = self._paths()
        number = int(paths[-1].suffixes[-2][1:]) + 1 if paths else 1
        write(self.folder / f"{self.name}.{number:08}.safetensors", state)
        for path in paths[:-1]:
            path.unlink()

    def _read(self) -> State | None:
        paths = self._paths()
        while paths:
            path = paths.pop()
            try:
                return read(path)
            except Damaged:
                instead = "going on from the one before it" if paths else "starting that stage again"
                log.warning(f"The checkpoint {path} is damaged; {instead}.")
                path.unlink()
        return None


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("UNSHORTCUT_CACHE") or home / "unshortcut").expanduser()


@dataclass(frozen=True)
class Cache:
    """Finished results, such as trained bias models, shared between runs under a key of all that made them.

    A run also keeps its own copy of each by name until it ends, so that it can resume on any hardware.
    """

    run_folder: Path
    shared_folder: Path | None

    def get(self, name: str, key: str) -> State | None:
        path_in_run = self.run_folder / f"{name}.done.safetensors"
        for path in (path_in_run, *([self.shared_folder / f"{key}.safetensors"] if self.shared_folder else [])):
            if not path.is_file():
                continue
            try:
                state = read(path)
            except Damaged:
                log.warning(f"The cache entry {path} is damaged; it will be made again.")
                with suppress(OSError):
                    path.unlink()
                continue
            if path != path_in_run:
                _copy(path, path_in_run)
                with suppress(OSError):
                    path.touch()
            return state
        return None

    def put(self, name: str, key: str, state: State) -> None:
        path_in_run = self.run_folder / f"{name}.done.safetensors"
        write(path_in_run, state)
        if self.shared_folder:
            try:
                _copy(path_in_run, self.shared_folder / f"{key}.safetensors")
            except UnshortcutError:
                log.warning(f"Can't write to the cache in {self.shared_folder}. Set UNSHORTCUT_CACHE to use one.")
            else:
                _trim(self.shared_folder)


def _copy(source: Path, target: Path) -> None:
    with files.replacing(target) as partial:
        try:
            partial.unlink()
            partial.hardlink_to(source)
        except OSError:  # another file system
            shutil.copyfile(source, partial)


def _trim(folder: Path) -> None:
    """Drop the entries that were used longest ago."""
    with suppress(OSError):  # another run may be trimming too
        entries = [(path.stat(), path) for path in folder.glob(f"{'[0-9a-f]' * 32}.safetensors")]
        kept = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if kept and kept + status.st_size > _LARGEST_CACHE:
                path.unlink()
            else:
                kept += status.st_size


def fingerprint(value: object) -> str:
    """A digest of any Python value: its data, and the code of the user's own classes and functions in it."""
    digest = xxhash.xxh3_128()
    visited = {}

    def visit(item: object) -> None:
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


def _parts(item: Any) -> Iterable[object]:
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
