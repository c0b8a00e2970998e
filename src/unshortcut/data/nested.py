"""Fields inside a record's objects and lists, as annotation tools export them, under dotted names such as data.text."""

from collections.abc import Iterator
from dataclasses import replace

from unshortcut.data.table import Cell, Records, Table

_MOST_FIELDS = 200
_DEEPEST = 6


def with_nested_fields(table: Table) -> Table:
    paths = {path: None for record in table.sample() for path in _paths(record, ()) if len(path) > 1}
    fields = {name: path for path in list(paths)[:_MOST_FIELDS] if (name := ".".join(path)) not in table.columns}
    if not fields:
        return table

    def records() -> Records:
        for number, record in table.records():
            if isinstance(record, dict):
                record = record | {name: _value(record, path) for name, path in fields.items()}
            yield number, record

    return replace(table, records=records, nested=tuple(fields), flat_records=table.records)


def _paths(value: Cell, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict) and len(path) < _DEEPEST:
        for key, item in value.items():
            yield from _paths(item, (*path, str(key)))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for item in value[:10]:
            yield from _paths(item, path)
    else:
        yield path


def _value(value: Cell, path: tuple[str, ...]) -> Cell:
    """Through a list, the distinct values of its items: annotators who agree give one label."""
    if not path or value is None:
        return value
    if isinstance(value, dict):
        return _value(value.get(path[0]), path[1:])
    if not isinstance(value, list):
        return None
    found = (_value(item, path) for item in value)
    items = (item for part in found for item in (part if isinstance(part, list) else [part]) if item is not None)
    distinct = list({repr(item): item for item in items}.values())
    return distinct[0] if len(distinct) == 1 else distinct
