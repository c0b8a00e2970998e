"""Parquet and Arrow files, with the class names that Hugging Face stores beside numbered labels."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from unshortcut import log
from unshortcut.data import limits
from unshortcut.data.formats.text import File, open_bytes
from unshortcut.data.table import Cell, Records, Table, unique_names
from unshortcut.errors import InputError, first_line, quoted

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


class Unconverted(str):
    """The text of a value that Python has no type for, such as a date past 9999. Parquet output gets the value."""

    scalar: pa.Scalar


def read(source: File) -> Table:
    with _opened(source) as stream:
        schema = pq.ParquetFile(stream).schema_arrow
        _check_decoded_size(source, stream)

    def batches() -> Iterator[pa.RecordBatch]:
        with _opened(source) as stream:
            yield from pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False).iter_batches(batch_size=1024)

    return _table(source, schema, batches)


def read_arrow(source: File) -> Table:
    """The stream format, which `datasets` saves."""
    with _opened(source) as stream:
        reader = pa.ipc.open_stream(stream)
        size = 0
        for batch in reader:
            size += sum(map(_decoded_size, batch.columns))
            limits.check_unpacked(source.name, size, source.limit)

    def batches() -> Iterator[pa.RecordBatch]:
        with _opened(source) as stream:
            for batch in pa.ipc.open_stream(stream):
                yield from (batch.slice(start, 1024) for start in range(0, len(batch), 1024))

    return _table(source, reader.schema, batches)


def _table(source: File, schema: pa.Schema, batches: Callable[[], Iterator[pa.RecordBatch]]) -> Table:
    columns = unique_names(schema.names)

    def records() -> Records:
        rows = (row for batch in batches() for row in zip(*map(_to_python, batch.columns), strict=True))
        return enumerate((dict(zip(columns, row, strict=True)) for row in rows), 1)

    types = dict(zip(columns, schema.types, strict=True))
    return Table(source.name, columns, records, "row", class_names=_class_names(schema), arrow_types=lambda: types)


def _to_python(column: pa.Array) -> list[Cell]:
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):  # nanoseconds without pandas, and years past 9999
        if len(column) > 1:
            return [value for row in range(len(column)) for value in _to_python(column.slice(row, 1))]
    value = Unconverted(" ".join(column.to_string(skip_new_lines=True)[1:-1].split()))
    value.scalar = column[0]
    return [value]


def _check_decoded_size(source: File, stream: IO[bytes]) -> None:
    """A repeated value is stored once, so the sizes in the metadata say little. Count them without decoding them."""
    metadata = pq.ParquetFile(stream).metadata
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [
        (metadata.schema.column(index), group.column(index)) for group in groups for index in range(group.num_columns)
    ]
    stored = (max(chunk.total_uncompressed_size, chunk.num_values * max(kind.length, 1)) for kind, chunk in chunks)
    limits.check_unpacked(source.name, sum(stored), source.limit)
    texts = {chunk.path_in_schema for _, chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    # Arrow can't keep prefix-encoded texts encoded, so it gets only a few at a time.
    delta = {chunk.path_in_schema for _, chunk in chunks if any("DELTA" in name for name in chunk.encodings)} & texts
    file = pq.ParquetFile(stream, read_dictionary=texts - delta, buffer_size=2**20, pre_buffer=False)
    size = 0
    for group in range(len(groups)):
        for batch in file.iter_batches(16 if delta else 65_536, [group]):
            size += sum(map(_decoded_size, batch.columns))
            limits.check_unpacked(source.name, size, source.limit)


def _decoded_size(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type) and array.type.value_type in _TEXT_TYPES:
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return sum(map(_decoded_size, array.flatten()))
    if pa.types.is_nested(array.type):
        return _decoded_size(array.values)
    return int(array.nbytes)


def column_types(table: Table, columns: list[str]) -> dict[str, pa.DataType]:
    """Each column's Arrow type: the one that its source declares, or else one that holds all its values.

    A column that no type holds (numbers mixed with words, say) is left out, to be written as text.
    """
    types = dict(table.arrow_types())
    inferred = {column: pa.null() for column in columns if column not in types}
    for is_settled in (False, True):  # the second pass checks early values against a type that later ones widened
        records = (record for _, record in table.own_records() if isinstance(record, dict))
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


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
    except (TypeError, KeyError, ValueError):
        return {}
    kinds = {column: kind.get("feature", kind) for column, kind in features.items() if isinstance(kind, dict)}
    return {column: kind["names"] for column, kind in kinds.items() if isinstance(kind, dict) and "names" in kind}


@contextmanager
def _opened(source: File) -> Iterator[IO[bytes]]:
    try:
        with open_bytes(source) as stream:
            yield stream
    except (pa.ArrowException, UnicodeDecodeError) as error:
        fix = "Export it again."
        raise InputError(f"{source.name} is not readable Parquet or Arrow ({first_line(error)}). {fix}") from error
