"""Settings from keywords and a TOML file."""

import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from unshortcut.config import Config, PredictConfig, ProbeConfig
from unshortcut.data.formats.text import TextFile
from unshortcut.errors import InputError, quoted, suggestion
from unshortcut.runs.settings import RUN_GROUPS

PathLike = str | os.PathLike[str]
ModelLike = Any  # a path or Hub id, a transformers model or pipeline, a function, or an object with predict_proba
Values = dict[str, Any]

_FILE_KEYS = [each.name for group in (*RUN_GROUPS, PredictConfig, ProbeConfig) for each in fields(group)]
_FILE_KEYS += ["out", "dev", "challenge"]


def read_settings(groups: Iterable[type[Config]], config: Any, keywords: Values, **paths: Any) -> Values:
    """The settings that the user gave, checked. Keywords win over the file, which also fills `paths` that are None.

    One file can serve every command: each takes the keys that it has a use for.
    """
    names = [each.name for group in groups for each in fields(group)]
    if unknown := [name for name in keywords if name not in names]:
        raise InputError(f"There is no setting {quoted(unknown[0])}. {suggestion(unknown[0], names)}")
    stored = _read_file(Path(config)) if config else {}
    values = {name: stored[name] for name in names if name in stored} | dict(keywords)
    for group in groups:
        group.pick(values)
    return values | {name: stored.get(name) if path is None else path for name, path in paths.items()}


def output_folder(out: Any) -> Path:
    if not isinstance(out, str | os.PathLike) or out == "":
        raise InputError("`out` must name a folder for the results, such as `out='run/'`.")
    if (path := Path(out).expanduser()).exists() and not path.is_dir():
        raise InputError(f"`out` {path} is a file. Give a folder.")
    return path


def _read_file(path: Path) -> dict[str, Any]:
    """Keys are the settings' names, in any case, with dashes or underscores."""
    lines = list(TextFile(path).lines())
    try:
        entries = tomllib.loads("".join(lines))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = f" in {quoted(lines[int(place[1]) - 1].rstrip(chr(10)))}" if place else ""  # shows invisible characters
        fix = "Write one key = value a line, with text in quotes (single quotes for Windows paths)."
        raise InputError(f"{path} is not valid TOML: {error}{line}. {fix}") from None
    values = {}
    for key, value in entries.items():
        name = key.strip().lower().replace("-", "_")
        if name not in _FILE_KEYS:
            fix = "Put the keys at the top level." if isinstance(value, dict) else suggestion(name, _FILE_KEYS)
            raise InputError(f"{path}: there is no setting {quoted(key)}. {fix}")
        if name in values:
            raise InputError(f"{path} sets {name} twice. Keep one.")
        values[name] = value
    return values
