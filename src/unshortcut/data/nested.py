"""Fields inside a record's objects and lists, as annotation tools export them, under dotted names such as data.text."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from unshortcut.data import chats, label_studio, prodigy
from unshortcut.data.columns import column_key
from unshortcut.data.table import Cell, Record, Table

_MOST_FIELDS = 200
_DEEPEST = 6

Fields = dict[str, Callable[[Record], Cell]]  # how to read each, by its name


def with_nested_fields(table: Table) -> Table:
    sample = table.sample()
    paths = list({path: None for record in sample for path in _paths(record, ()) if len(path) > 1})[:_MOST_FIELDS]
    if not paths:
        return table
    fields: Fields = {".".join(path): partial(_value, path=path) for path in paths}
    fields |= label_studio.fields(sample) | prodigy.fields(sample)
    extended = _with_fields(table, fields)
    extended = _with_fields(extended, chats.fields(extended.sample()))  # a chat may be one of those fields
    return replace(extended, flat_records=table.records)


def _with_fields(table: Table, fields: Fields) -> Table:
    new = {name: read for name, read in fields.items() if name not in table.columns}
    if not new:
        return table

    def extended(record: Record) -> Record:
        counted = label_studio.without_cancelled(record)
        return record | {name: read(counted) for name, read in new.items()}

    return replace(table.mapped(extended), nested=(*table.nested, *new))


def with_repeats_merged(table: Table, name: str | None) -> Table:
    """An issue tracker writes a row's labels in several columns of one name."""
    alike = [column for column in table.columns if column_key(column) == column_key(name)]
    if len(alike) < 2:
        return table
    merged = table.mapped(lambda record: record | {alike[0]: list(map(record.get, alike))})
    return replace(merged, columns=[column for column in table.columns if column not in alike[1:]])


def _paths(value: Cell, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict) and len(path) < _DEEPEST:
        for key, item in value.items():
            yield from _paths(item, (*path, str(key)))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        if chats.messages_of(value[:1]):
            yield path
        for item in value[:10]:
            yield from _paths(item, path)
    else:
        yield path


def _value(value: Cell, path: tuple[str, ...]) -> Cell:
    """Through a list, the values of all its items."""
    if not path or value is None:
        return value
    if isinstance(value, dict):
        return _value(value.get(path[0]), path[1:])
    if not isinstance(value, list):
        return None
    found = (_value(item, path) for item in value)
    items = [item for part in found for item in (part if isinstance(part, list) else [part]) if item is not None]
    return items[0] if len(items) == 1 else items
