"""Write records to a file as they come, in the format that its name asks for."""

import base64
import csv
import gzip
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from unshortcut import console, files
from unshortcut.data.cells import is_missing, without_surrogates
from unshortcut.data.table import Record
from unshortcut.errors import InputError

_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?", re.IGNORECASE)


def format_of(path: Path) -> str:
    found = re.search(r"\.(csv|tsv|jsonl|json)(?:\.gz)?$|\.(parquet)$", path.name.lower())
    if not found:
        raise InputError(f"--out {path} must end in .csv, .tsv, .jsonl, .json (each may add .gz) or .parquet.")
    return found[1] or found[2]


def json_line(value: object) -> str:
    """One line of strict JSON that is safe to show in a terminal."""
    return console.printable(json.dumps(_plain(value), ensure_ascii=False))


def write(path: Path, records: Iterable[Record], columns: Mapping[str, Any]) -> None:
    """`columns` gives each column's Arrow type, or None for text. JSON keeps each record's own keys."""
    kind = format_of(path)
    with files.replacing(path) as partial:
        if kind == "parquet":
            _write_parquet(partial, iter(records), columns)
            return
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(partial, "wt", encoding="utf-8", newline="") as file:
            if kind == "jsonl":
                file.writelines(json_line(record) + "\n" for record in records)
            elif kind == "json":
                file.write("[")
                file.writelines(("," if at else "") + "\n" + json_line(row) for at, row in enumerate(records))
                file.write("\n]\n")
            else:
                writer = csv.writer(file, delimiter="," if kind == "csv" else "\t")
                writer.writerow(map(_cell, columns))
                writer.writerows([_cell(record.get(column)) for column in columns] for record in records)


def _write_parquet(path: Path, records: Iterator[Record], columns: Mapping[str, Any]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([(without_surrogates(name), kind or pa.string()) for name, kind in columns.items()])
    with pq.ParquetWriter(path, schema) as writer:
        while batch := list(islice(records, 16_384)):
            values = [
                [row.get(name) if kind else _text(row.get(name)) for row in batch] for name, kind in columns.items()
            ]
            writer.write_table(pa.table(values, schema=schema))


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)


def _text(value: Any) -> str | None:
    if is_missing(value):
        return None
    plain = _plain(value)
    return without_surrogates(plain) if isinstance(plain, str) else json_line(plain)


def _cell(value: Any) -> str:
    """A leading apostrophe keeps spreadsheets from running a text as a formula."""
    text = _text(value) or ""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(text) else text
