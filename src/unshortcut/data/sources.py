"""Open whatever the user gave as a table. A file's format is told by its content."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from unshortcut.config import TableConfig
from unshortcut.data.columns import column_key
from unshortcut.data.formats import delimited, json_text, memory
from unshortcut.data.formats.text import TextFile, open_bytes
from unshortcut.data.table import Malformed, Table
from unshortcut.errors import InputError, listed, quoted

TableLike: TypeAlias = Any
"""A path, a Hub id, a pandas DataFrame, a `datasets.Dataset`, or a list of texts, pairs or dicts."""

TRAIN_SPLITS = ("train",)
TEST_SPLITS = ("validation", "dev", "test")

_TABLE_ENDING = re.compile(r"\.(csv|tsv|txt|jsonl?|ndjson|parquet|pq|xlsx?|gz)$", re.IGNORECASE)
_NOT_READ: dict[Any, str] = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"\xfd7zXZ": "an xz archive",
    b"BZh91AY": "a bzip2 archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    (b"\x80\x04\x95", b"\x80\x05\x95"): "a pickle",
    b"%PDF-": "a PDF",
    b"version https://git-lfs": "a Git LFS pointer, not the data",
}


def is_path(source: TableLike) -> bool:
    return isinstance(source, str | os.PathLike)


def open_table(
    source: TableLike, config: TableConfig, name: str = "the table", splits: Sequence[str] = TEST_SPLITS
) -> Table:
    """`name` is what messages call a table that has no path; `splits` are those to prefer on the Hub."""
    table = _open(source, config, name, splits)
    if not table.columns:
        for number, record in table.records():
            if isinstance(record, Malformed):
                raise InputError(f"{table.where(number)}: {record.reason}. Each row needs named columns.")
        raise InputError(f"{table.name} has no rows. Check that it is the right table.")
    return table


def _open(source: TableLike, config: TableConfig, name: str, splits: Sequence[str]) -> Table:
    if is_path(source):
        path = Path(source).expanduser()
        may_be_hub_id = isinstance(source, str) and memory.HUB_ID.fullmatch(source) and not _TABLE_ENDING.search(source)
        if may_be_hub_id and not path.exists():
            return memory.from_dataset(memory.load_from_hub(source, splits), source)
        return _open_file(path, config)
    if hasattr(source, "features") and hasattr(source, "with_format"):
        return memory.from_dataset(source, name)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return memory.from_frame(source, name)
    if hasattr(source, "tolist"):  # a Series or an array
        source = source.tolist()
    if isinstance(source, list | tuple):
        return memory.from_list(source, name)
    fix = f"Pass one of its parts: {listed(source)}" if isinstance(source, Mapping) else "Convert it"
    raise InputError(f"{name} is a {type(source).__name__}, not a path, DataFrame, Dataset or list. {fix}.")


def _open_file(path: Path, config: TableConfig) -> Table:
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise InputError(f"There is no file {quoted(str(path), 200)}. Check the path.")
    if not path.is_file():
        raise InputError(f"{path} is a folder or a pipe. Give the path of one table file.")
    with open_bytes(path) as content:
        start = content.read(32)
    for mark, kind in _NOT_READ.items():
        if start.startswith(mark):
            raise InputError(f"{path} is {kind}. Give the table as CSV, TSV, JSON Lines, Parquet or xlsx.")
    hints = {column_key(column) for column in (config.text, config.pair, config.label) if column}
    if start.startswith(b"PAR1"):
        from unshortcut.data.formats import parquet  # these two are slow to import, and most tables need neither

        return parquet.read(path)
    if start.startswith(b"PK\x03\x04"):
        from unshortcut.data.formats import workbook

        return workbook.read(path, config.sheet, hints)
    file = TextFile(path, config.encoding)
    named_json = re.search(r"\.(jsonl?|ndjson)(\.gz)?$", path.name, re.IGNORECASE)
    if named_json or re.match(r'\s*(\[\s*)?\{\s*"', file.start()):
        return json_text.read(file)
    return delimited.read(file, hints)
