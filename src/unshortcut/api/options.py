"""Settings from keywords and a config file."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from unshortcut.data.config import read_config
from unshortcut.errors import InputError
from unshortcut.settings import Evaluating, Options, Training

PathLike = str | os.PathLike[str]
Kind = TypeVar("Kind", bound=Options)

PATHS = ("out", "dev", "challenge")
_KNOWN = [*PATHS, *(option.name for kind in (Training, Evaluating) for option in fields(kind))]


def given(
    kind: type[Options], config: PathLike | None, keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that the user gave, with keywords winning over the file, and all that the file holds.

    One file can serve every command: each takes the keys that it has a use for.
    """
    stored = read_config(Path(config), _KNOWN) if config else {}
    own = {option.name: stored[option.name] for option in fields(kind) if option.name in stored}
    return own | dict(keywords), stored


def resolve(kind: type[Kind], config: PathLike | None, keywords: Mapping[str, Any]) -> Kind:
    return kind.of(given(kind, config, keywords)[0])


def folder_for(out: PathLike | None, stored: Mapping[str, Any]) -> Path:
    out = stored.get("out") if out is None else out
    if not isinstance(out, str | os.PathLike) or out == "":
        raise InputError("--out must name a folder for the results, such as --out run/.")
    if (path := Path(out).expanduser()).exists() and not path.is_dir():
        raise InputError(f"--out {path} is a file. Give a folder.")
    return path
