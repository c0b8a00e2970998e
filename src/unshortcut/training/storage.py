"""Tensors and notes in one safetensors file, written atomically and checked when read."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from unshortcut import files
from unshortcut.errors import InputError

FORMAT = 1


class Damaged(Exception):
    """The file is not what was written."""


@dataclass(frozen=True)
class Saved:
    tensors: dict[str, Tensor]
    notes: dict[str, Any] = field(default_factory=dict)

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): value for name, value in self.tensors.items() if name.startswith(prefix)}


def prefixed(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: value for name, value in tensors.items()}


def write(path: Path, saved: Saved) -> None:
    tensors, seen = {}, set()
    for name, value in saved.tensors.items():
        value = value.detach().cpu().contiguous()
        storage = value.untyped_storage().data_ptr()
        tensors[name] = value.clone() if storage in seen else value  # safetensors refuses tied weights
        seen.add(storage)
    notes = json.dumps({"format": FORMAT, **saved.notes})
    with files.replacing(path) as partial:
        save_file(tensors, partial, {"notes": notes, "checksum": _checksum(tensors, notes)})


def read(path: Path) -> Saved:
    try:
        with safe_open(path, "pt") as file:
            stored = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, OSError, RuntimeError, ValueError) as error:
        raise Damaged from error
    if stored.get("checksum") != _checksum(tensors, stored.get("notes", "")):
        raise Damaged
    notes = json.loads(stored["notes"])
    if notes.pop("format") > FORMAT:
        raise InputError(f"{path} was written by a newer unshortcut. Upgrade to go on with it.")
    return Saved(tensors, notes)


def _checksum(tensors: dict[str, Tensor], notes: str) -> str:
    digest = xxhash.xxh3_128(notes.encode())
    for name, value in sorted(tensors.items()):
        digest.update(f"{name}{value.dtype}{tuple(value.shape)}".encode())
        digest.update(value.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
