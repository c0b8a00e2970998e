"""Tables that are Python objects: DataFrames, lists, and Hugging Face data sets, which may come from the Hub."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from unshortcut import extras
from unshortcut.data import chats
from unshortcut.data.table import Cell, Malformed, Record, Records, Table, choose_split, from_records, unique_names
from unshortcut.errors import InputError, first_line, quoted, suggestion

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame


def from_frame(frame: "DataFrame", name: str) -> Table:
    columns = unique_names(frame.columns)

    def records() -> Records:
        for start in range(0, len(frame), 4096):
            part = frame.iloc[start : start + 4096].astype(object)
            for number, row in enumerate(part.where(part.notna(), None).to_numpy().tolist(), start + 1):
                yield number, dict(zip(columns, map(_with_lists, row), strict=True))

    def arrow_types() -> dict[str, object]:
        import pyarrow as pa

        typed = ((column, frame.iloc[:, index]) for index, column in enumerate(columns))
        return {column: pa.array(values).type for column, values in typed if values.dtype.kind in "biufmM"}

    return Table(name, columns, records, "row", arrow_types=arrow_types)


def _with_lists(cell: Cell) -> Cell:
    """pandas reads Parquet's lists as arrays, at every depth."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.ndarray):
        return _with_lists(cell.tolist())
    if isinstance(cell, dict):
        return {key: _with_lists(item) for key, item in cell.items()}
    return list(map(_with_lists, cell)) if isinstance(cell, list) else cell


def from_dataset(dataset: "Dataset", name: str) -> Table:
    dataset = dataset.with_format(None)
    features = dataset.features or {}
    kinds = {column: getattr(kind, "feature", kind) for column, kind in features.items()}  # of a list's items
    class_names = {column: kind.names for column, kind in kinds.items() if hasattr(kind, "names")}
    columns = dataset.column_names or list(next(iter(dataset), {}))
    types = {field.name: field.type for field in dataset.features.arrow_schema} if features else {}
    return Table(name, columns, lambda: enumerate(dataset, 1), "row", False, class_names, lambda: types)


def from_list(items: Sequence[object], name: str) -> Table:
    """Each item is a text, a chat, a pair of texts or a dict."""

    def record(item: object) -> Record | Malformed:
        if isinstance(item, Mapping):
            return {str(column): _with_lists(value) for column, value in item.items()}
        item = _with_lists(item)
        if not isinstance(item, tuple | list) or chats.messages_of(item):
            return {"text": item}
        if len(item) == 2:
            return {"text": item[0], "pair": item[1]}
        return Malformed("not a text or a pair")

    return from_records(name, lambda: enumerate(map(record, items), 1), "row")


HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+){0,2}")


def load_from_hub(name: str, preferred_splits: Sequence[str]) -> "Dataset":
    """`name` is OWNER/NAME[:CONFIG][:SPLIT]."""
    datasets = extras.require("datasets", f"There is no file {name}. Reading it from the Hub")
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
        raise InputError(f"{repository} has no split {quoted(parts[0])}. {suggestion(parts[0], splits)}")
    return splits[parts[0] if parts else choose_split(name, list(splits), preferred_splits, f"Name one: {name}:SPLIT.")]
