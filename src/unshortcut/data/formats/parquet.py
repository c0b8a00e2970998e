"""Parquet, with the class names that Hugging Face stores beside numbered labels."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from unshortcut.data import limits
from unshortcut.data.formats.text import open_bytes
from unshortcut.data.table import Records, Table, unique_names
from unshortcut.errors import InputError, first_line


def read(path: Path) -> Table:
    with _opened(path) as file:
        schema = file.schema_arrow
        unpacked = sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
    limits.check_unpacked(str(path), unpacked, path.stat().st_size)
    columns = unique_names(schema.names)

    def records() -> Records:
        with _opened(path) as file:
            batches = (batch.rename_columns(columns) for batch in file.iter_batches(batch_size=1024))
            yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)

    types = dict(zip(columns, schema.types, strict=True))
    return Table(str(path), columns, records, "row", class_names=_class_names(schema), arrow_types=types)


def _class_names(schema: Any) -> dict[str, list[str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
    except (TypeError, KeyError, ValueError):
        return {}
    return {column: kind["names"] for column, kind in features.items() if isinstance(kind, dict) and "names" in kind}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with open_bytes(path) as file:
            yield pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not readable Parquet ({first_line(error)}). Export it again.") from error
