"""Settings from keywords and a config file."""

import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from unshortcut.data.config import read_config
from unshortcut.settings import Evaluating, Options, Training

PathLike = str | os.PathLike[str]
Kind = TypeVar("Kind", bound=Options)

PATHS = ("out", "dev", "challenge")
_KNOWN = [*PATHS, *(option.name for kind in (Training, Evaluating) for option in fields(kind))]


def resolve(
    kind: type[Kind], config: PathLike | None, keywords: Mapping[str, Any]
) -> tuple[Kind, dict[str, Any]]:
    """The settings, with keywords winning over the file, and all that the file holds.

    One file can serve every command: each takes the keys that it has a use for.
    """
    stored = read_config(Path(config), _KNOWN) if config else {}
    own = {option.name: stored[option.name] for option in fields(kind) if option.name in stored}
    return kind.of(own | dict(keywords)), stored
