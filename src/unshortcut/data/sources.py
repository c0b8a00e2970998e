"""Open whatever the user gave as a table. A file's format is told by its content."""

import glob
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data.formats import database, delimited, folder, json_text, memory
from unshortcut.data.formats.text import File, TextFile, open_bytes
from unshortcut.data.nested import with_nested_fields, with_repeats_merged
from unshortcut.data.table import TEST_SPLITS, Malformed, Table
from unshortcut.errors import InputError, listed, quoted

TableLike: TypeAlias = Any
"""A file, a folder, a Hub id, a pandas DataFrame, a `datasets.Dataset`, or a list of texts, pairs or dicts."""

_TABLE_ENDING = re.compile(
    r"\.(csv|tsv|txt|jsonl?|ndjson|parquet|pq|xlsx?|gz|zip|tar|tgz|arrow|sqlite3?|db)$", re.IGNORECASE
)
_NOT_READ: dict[bytes | tuple[bytes, ...], str] = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    b"\xfd7zXZ": "an xz archive",
    b"BZh91AY": "a bzip2 archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    (b"\x80\x04\x95", b"\x80\x05\x95"): "a pickle",
    (b"ARROW1", b"FEA1"): "a Feather file",
    b"%PDF-": "a PDF",
    b"version https://git-lfs": "a Git LFS pointer, not the data",
}


def is_path(source: TableLike) -> bool:
    return isinstance(source, str | os.PathLike)


def files_matching(pattern: str) -> list[Path]:
    matches = map(Path, glob.glob(pattern, recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    return [match.absolute() for match in matches if match.is_file()]


def open_table(
    source: TableLike, config: TableConfig, name: str = "the table", splits: Sequence[str] = TEST_SPLITS
) -> Table:
    """`name` is what messages call a table that has no path; `splits` are those to prefer where there are several."""
    table = replace(_open(source, config, name, splits), splits=splits)
    if not table.columns:
        for number, record in table.records():
            if isinstance(record, Malformed):
                raise InputError(f"{table.where(number)}: {record.reason}. Each row needs named columns.")
        raise InputError(f"{table.name} has no rows. Check that it is the right table.")
    return with_nested_fields(with_repeats_merged(table, config.label) if config.multi_label else table)


def _open(source: TableLike, config: TableConfig, name: str, splits: Sequence[str]) -> Table:
    if is_path(source):
        path = Path(source).expanduser()
        may_be_hub_id = isinstance(source, str) and memory.HUB_ID.fullmatch(source) and not _TABLE_ENDING.search(source)
        if may_be_hub_id and not path.exists():
            return memory.from_dataset(memory.load_from_hub(source, splits), source)
        return _open_path(path, config, splits)
    if hasattr(source, "features") and hasattr(source, "with_format"):
        return memory.from_dataset(source, name)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return memory.from_frame(source, name)
    if hasattr(source, "tolist"):  # a Series or an array
        source = source.tolist()
    if isinstance(source, list | tuple):
        return memory.from_list(source, name)
    if isinstance(source, Mapping):
        fix = f"Pass one of its parts: {listed(source)}"
    else:
        fix = "Convert it"
    raise InputError(f"{name} is a {type(source).__name__}, not a path, DataFrame, Dataset or list. {fix}.")


def _open_path(path: Path, config: TableConfig, splits: Sequence[str]) -> Table:
    open_file = partial(_open_file, config=config, splits=splits)
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        files = files_matching(str(path))
        if files:
            return folder.read_files(files, str(path), splits, open_file, config)
        is_sentence = " " in str(path) and not _TABLE_ENDING.search(path.name)
        fix = "Check the path." + (" In Python, texts go in a list: ['a text']." if is_sentence else "")
        raise InputError(f"There is no file {quoted(str(path), 200)}. {fix}")
    if path.is_dir():
        return folder.Folder(path, str(path), splits, open_file, config).read()
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save the table as a file first.")
    return _open_file(File.at(path), config, splits)


def _open_file(source: File, config: TableConfig, splits: Sequence[str]) -> Table:
    with open_bytes(source) as content:
        start = content.read(262)
    is_tar = start[257:] == b"ustar" and b"\0" in start
    if (
        is_tar
        or source.name.endswith((".tar.xz", ".tar.bz2"))
        or (start.startswith(b"PK\x03\x04") and not _is_workbook(source))
    ):
        if source.in_archive:
            raise InputError(f"{source.name} is an archive inside another. Unpack the outer one.")
        return folder.read_archive(source, splits, partial(_open_file, config=config, splits=splits), config)
    kinds = [kind for mark, kind in _NOT_READ.items() if start.startswith(mark)]
    kinds = kinds + ["YAML"] * (source.path.suffix.lower() in (".yml", ".yaml"))
    if kinds:
        raise InputError(f"{source.name} is {kinds[0]}. Give the table as CSV, TSV, JSON Lines, Parquet or xlsx.")
    if start.startswith(b"SQLite format 3\0"):
        return database.read(source, config.sheet, splits)
    if start.startswith(b"PK\x03\x04"):
        from unshortcut.data.formats import workbook  # this and pyarrow are slow to import, and seldom needed

        _warn_if_given(source, config, "encoding")
        return workbook.read(source, config)
    if start.startswith((b"PAR1", b"\xff\xff\xff\xff")):
        from unshortcut.data.formats import parquet

        _warn_if_given(source, config, "encoding", "sheet", "no_header")
        if start.startswith(b"PAR1"):
            return parquet.read(source)
        return parquet.read_arrow(source)
    _warn_if_given(source, config, "sheet")
    file = TextFile(source, config.encoding)
    named_json = re.search(r"\.(jsonl?|ndjson)(\.gz)?$", source.path.name, re.IGNORECASE)
    if named_json or (not config.separator and re.match(r'\s*(\[\s*)?\{\s*"', file.start())):
        return json_text.read(file, config, splits)
    return delimited.read(file, config)


def _is_workbook(source: File) -> bool:
    """Other office files count too, so that they get a message about workbooks."""
    try:
        with zipfile.ZipFile(source.path) as archive:
            return not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return source.path.suffix.lower() == ".xlsx"


def _warn_if_given(source: File, config: TableConfig, *names: str) -> None:
    log.warning(*(f"`{name}` has no effect on {source.name}." for name in names if getattr(config, name)))
