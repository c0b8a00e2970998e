"""Settings from a TOML file."""

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from unshortcut.data.formats.text import TextFile
from unshortcut.errors import InputError, shown, suggestion


def read_config(path: Path, known: Collection[str]) -> dict[str, Any]:
    """Keys are the flags' names, in any case, with dashes or underscores."""
    text = "".join(TextFile(path).lines())
    try:
        entries = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = f" in {shown(text.split(chr(10))[int(place[1]) - 1])}" if place else ""  # shows invisible characters
        raise InputError(
            f"{path} is not valid TOML: {error}{line}. Write one key = value a line, with text in quotes "
            "(single quotes for Windows paths)."
        ) from None
    values = {}
    for key, value in entries.items():
        name = key.strip().lower().replace("-", "_")
        if name not in known:
            fix = "Put the keys at the top level." if isinstance(value, dict) else suggestion(name, known)
            raise InputError(f"{path}: there is no setting {shown(key)}. {fix}")
        if name in values:
            raise InputError(f"{path} sets {name} twice. Keep one.")
        values[name] = value
    return values
