"""Parquet, with the class names that Hugging Face stores beside numbered labels."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from unshortcut import log
from unshortcut.data import limits
from unshortcut.data.formats.text import open_bytes
from unshortcut.data.table import Records, Table, unique_names
from unshortcut.errors import InputError, first_line, quoted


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
    return Table(str(path), columns, records, "row", class_names=_class_names(schema), arrow_types=lambda: types)


def column_types(table: Table, columns: list[str]) -> dict[str, Any]:
    """Each column's Arrow type: the one that its source declares, or else one that holds all its values.

    A column that no type holds (numbers mixed with words, say) is left out, to be written as text.
    """
    types = dict(table.arrow_types())
    inferred = {column: pa.null() for column in columns if column not in types}
    for is_settled in (False, True):  # the second pass checks early values against a type that later ones widened
        records = (record for _, record in table.records() if isinstance(record, dict))
        while inferred and (batch := list(islice(records, 16_384))):
            for column, kind in list(inferred.items()):
                try:
                    values = pa.table({"": pa.array([row.get(column) for row in batch], kind if is_settled else None)})
                    schema = pa.unify_schemas([pa.schema({"": kind}), values.schema], promote_options="permissive")
                    pq.write_table(schema.empty_table(), io.BytesIO())
                    inferred[column] = schema.types[0]
                except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
                    log.warning(f"{table.name}: no Parquet type holds all of {quoted(column)}; writing it as text.")
                    del inferred[column]
    return types | {column: kind for column, kind in inferred.items() if kind != pa.null()}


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
