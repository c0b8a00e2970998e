"""Write records to a file as they come, in the format that its name asks for."""

import base64
import csv
import glob
import gzip
import json
import math
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, count, islice
from pathlib import Path
from typing import IO

from unshortcut import files, log
from unshortcut.data.table import Cell, Malformed, Record, Table, is_missing, without_surrogates
from unshortcut.errors import InputError

_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?", re.IGNORECASE)


def format_of(path: Path) -> str:
    found = re.search(r"\.(csv|tsv|jsonl|json)(?:\.gz)?$|\.(parquet)$", path.name.lower())
    if not found:
        raise InputError(f"{path} must end in .csv, .tsv, .jsonl, .json (each may add .gz) or .parquet.")
    return found[1] or found[2]


def json_line(value: object) -> str:
    """One line of strict JSON that is safe to show in a terminal."""
    return log.printable(json.dumps(_plain(value), ensure_ascii=False))


def write_annotated(
    path: Path, table: Table, records: Iterable[Record], kept: Mapping[str, str], added: Mapping[str, object]
) -> None:
    """Write a user's table with new columns.

    `kept` gives each of the table's columns its name in the output, and `added` each new column its Arrow type.
    """
    if os.path.isfile(table.name) and path.exists() and path.samefile(table.name):  # noqa: PTH113 (any name)
        _keep_original(path, table)
    elif os.path.isdir(table.name) and path.resolve().is_relative_to(Path(table.name).resolve()):  # noqa: PTH112
        raise InputError(f"{path} is inside {table.name}, which is being read. Write it somewhere else.")
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.partial"):  # of a killed command
        leftover.unlink(missing_ok=True)
    types = {}
    if format_of(path) == "parquet":
        from unshortcut.data.formats import parquet

        types = parquet.column_types(table, list(kept))
    guarded = write(path, records, {name: types.get(column) for column, name in kept.items()} | dict(added))
    log.info(f"Wrote {path}.")
    if guarded:
        log.warning(
            f"{path}: an apostrophe was put before {guarded:,} cells that a spreadsheet would run as formulas. "
            "To train on this table, or to keep its texts exact, write .parquet or .jsonl instead."
        )


def _keep_original(path: Path, table: Table) -> None:
    """No output keeps all of a file (its title, encoding, wrapper), so the only copy is never written over."""
    for number, record in table.records():
        if isinstance(record, Malformed):
            fix = "Write to another file, or correct the row."
            raise InputError(f"{table.where(number)}: {record.reason}. Writing over it would lose that row. {fix}")
    names = (path.with_name(f"original-{number}-{path.name}") for number in count(1))
    with files.writing(path.parent):
        copy = shutil.copy2(path, next(name for name in names if not name.exists()))
    log.warning(f"{path} is both the input and the output. A copy of it as it was is in {copy}.")


def write(path: Path, records: Iterable[Record], columns: Mapping[str, object]) -> int:
    """Write the records, and return the number of CSV cells that were guarded with an apostrophe.

    `columns` gives each column's Arrow type, or None for text. JSON keeps each record's own keys.
    """
    kind = format_of(path)
    guarded = 0
    with files.replacing(path) as partial:
        if kind == "parquet":
            _write_parquet(partial, iter(records), columns)
            return guarded
        opener: Callable[..., IO[str]] = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(partial, "wt", encoding="utf-8", newline="") as file:
            if kind == "jsonl":
                file.writelines(json_line(record) + "\n" for record in records)
            elif kind == "json":
                file.write("[")
                file.writelines(("," if index else "") + "\n" + json_line(row) for index, row in enumerate(records))
                file.write("\n]\n")
            else:
                writer = csv.writer(file, delimiter="," if kind == "csv" else "\t")
                for row in chain([{name: name for name in columns}], records):
                    cells = [_text(row.get(name)) or "" for name in columns]
                    writer.writerow(f"'{cell}" if _is_formula(cell) else cell for cell in cells)
                    guarded += sum(map(_is_formula, cells))
    return guarded


def _write_parquet(path: Path, records: Iterator[Record], columns: Mapping[str, object]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([(without_surrogates(name), kind or pa.string()) for name, kind in columns.items()])
    with pq.ParquetWriter(path, schema) as writer:
        while batch := list(islice(records, 16_384)):
            values = []
            for name, arrow_type in columns.items():
                cells = [row.get(name) for row in batch]
                if arrow_type:
                    values.append([getattr(cell, "scalar", cell) for cell in cells])
                else:
                    values.append(list(map(_text, cells)))
            writer.write_table(pa.table(values, schema=schema))


def _plain(value: Cell) -> Cell:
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


def _text(value: Cell) -> str | None:
    if is_missing(value):
        return None
    plain = _plain(value)
    return without_surrogates(plain) if isinstance(plain, str) else json_line(plain)


def _is_formula(cell: str) -> bool:
    return cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(cell)
