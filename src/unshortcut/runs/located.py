"""Find the model that the user means: a run, a run's `model` folder, or any Hugging Face classifier."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unshortcut.data.columns import Columns
from unshortcut.errors import InputError
from unshortcut.runs.folder import RunFolder


@dataclass(frozen=True)
class Located:
    name: str  # for transformers to load
    record: dict[str, Any] = field(default_factory=dict)  # empty unless it comes from a run

    @property
    def columns(self) -> Columns | None:
        return Columns(**self.record["columns"]) if self.record else None


def locate(model: str | os.PathLike[str], *, with_bias: bool = False) -> Located:
    path = Path(model).expanduser()
    folder = RunFolder(path.parent if path.name == "model" and (path.parent / "run.json").is_file() else path)
    if folder.record.is_file() or folder.resume.is_dir():
        found = Located(str(folder.path / "model"), folder.read())
    else:
        found = Located(str(path) if path.exists() else os.fspath(model))
    if with_bias and not (found.record and (folder.path / "bias_model" / "config.json").is_file()):
        raise InputError(f"--with-bias needs the shallow model, which {model} lacks. Train with --keep-bias-model.")
    return found
