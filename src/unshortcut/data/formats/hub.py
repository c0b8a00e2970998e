"""Data sets on the Hugging Face Hub, named as OWNER/NAME[:CONFIG][:SPLIT]."""

import re
from collections.abc import Sequence
from typing import Any

from unshortcut import console
from unshortcut.data.formats.memory import from_dataset
from unshortcut.data.table import Table
from unshortcut.errors import InputError, first_line, listed, shown, suggestion

ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+){0,2}")


def read(name: str, preferred_splits: Sequence[str]) -> Table:
    return from_dataset(load(name, preferred_splits), name)


def load(name: str, preferred_splits: Sequence[str]) -> Any:
    try:
        import datasets
    except ImportError:
        raise InputError(
            f"There is no file {name}. If it is a data set on the Hub, run: pip install datasets"
        ) from None
    repository, *parts = name.split(":")
    try:
        has_config = len(parts) == 2 or (parts and parts[0] in datasets.get_dataset_config_names(repository))
        splits = datasets.load_dataset(repository, parts.pop(0) if has_config else None)
    except Exception as error:  # the hub client and each builder raise their own kinds
        raise InputError(
            f"{name} is not a file, and the Hub did not give it as a data set ({first_line(error)}). "
            "Check the path, or the id (OWNER/NAME[:CONFIG][:SPLIT]) and your connection."
        ) from error
    if parts and parts[0] not in splits:
        raise InputError(f"{repository} has no split {shown(parts[0])}. {suggestion(parts[0], splits)}")
    usable = parts or [split for split in preferred_splits if split in splits]
    if not usable:
        raise InputError(f"{name} has the splits {listed(splits)}. Name one, as in {name}:{next(iter(splits))}.")
    console.notice(f"{name}: using the split {usable[0]}.")
    return splits[usable[0]]
