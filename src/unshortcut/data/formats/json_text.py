"""JSON Lines, and JSON that holds a list of records or a set of columns."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from unshortcut.data import limits
from unshortcut.data.formats.text import TextFile
from unshortcut.data.table import Malformed, Record, Records, Table, from_records, unique_names
from unshortcut.errors import InputError, quoted

_BETWEEN = re.compile(r"[\s,]*")
_decoder = json.JSONDecoder(strict=False)  # a raw tab in a string has only one meaning


def read(file: TextFile) -> Table:
    name = str(file.path)
    if file.start().lstrip().startswith("["):
        return from_records(name, lambda: _as_records(name, _stream(file)), "line")
    top = [record for _, record in islice(_lines(file), 20)]
    if (len(top) > 1 and isinstance(top[0], dict)) or sum(isinstance(record, dict) for record in top) > 0.9 * 20:
        return from_records(name, lambda: _lines(file), "line")
    first = [value for _, value in islice(_stream(file), 2)]
    if len(first) == 1 and (rows := _unwrap(name, first[0])) is not None:
        return from_records(name, lambda: _as_records(name, enumerate(rows, 1)), "row")
    return from_records(name, lambda: _as_records(name, _stream(file)), "line")


def _lines(file: TextFile) -> Records:
    for number, line in enumerate(file.lines(), 1):
        if not (line := line.strip()):
            continue
        try:
            value, end = _decoder.raw_decode(line)
            if line[end:] not in ("", ","):
                raise json.JSONDecodeError("Extra data", line, end)
        except ValueError as error:
            yield number, Malformed(f"not valid JSON ({getattr(error, 'msg', error)})")
        except RecursionError:
            raise _too_deep(str(file.path), number) from None
        else:
            flat = type(value) is dict and line.count("[") + line.count("{") <= limits.NESTING
            yield number, value if flat else _record(str(file.path), number, value)


def _stream(file: TextFile) -> Iterator[tuple[int, Any]]:
    """The items of a list, or values that follow one another, without loading the whole file."""
    with file.open() as text:
        buffer, line = text.read(2**16), 1
        in_list = buffer.lstrip().startswith("[")
        at = buffer.index("[") + 1 if in_list else 0
        counted = 0
        while True:
            at = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
            line, counted = line + buffer.count("\n", counted, at), at
            if in_list and buffer.startswith("]", at):
                in_list, at = False, at + 1
                continue
            try:
                value, at = _decoder.raw_decode(buffer, at)
            except RecursionError:
                raise _too_deep(str(file.path), line) from None
            except ValueError as error:
                rest = buffer[at:]
                more = text.read(max(len(rest), 2**16)) if len(rest) <= limits.RECORD_CHARS else ""
                if not more and not rest and not in_list:
                    return
                if not more:
                    raise _broken(file, line, rest, error, at) from None
                buffer, at, counted = rest + more, 0, 0
            else:
                yield line, value


def _broken(file: TextFile, line: int, rest: str, error: ValueError, start: int) -> InputError:
    fault = getattr(error, "pos", start) - start
    message = getattr(error, "msg", str(error))
    if len(rest) > limits.RECORD_CHARS and (fault > len(rest) - 16 or "Unterminated" in message):
        return InputError(
            f"{file.path}, line {line}: one JSON value is longer than the limit of "
            f"{limits.RECORD_CHARS:,} characters. Save the rows as JSON Lines, or as a plain list."
        )
    line += rest.count("\n", 0, fault)
    place = quoted(rest[fault:].partition("\n")[0], 30) if rest[fault:].strip() else "the end of the file"
    return InputError(f"{file.path}, line {line}: not valid JSON ({message}) at {place}. Correct it.")


def _unwrap(name: str, value: Any) -> list[Any] | None:
    """The rows of {"data": [...]} and of pandas' layouts; None where the object is itself a row."""
    if not isinstance(value, dict) or not value:
        return None
    parts = list(value.values())
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        columns = unique_names(value["columns"])
        rows = ((row, isinstance(row, list) and len(row) == len(columns)) for row in value["data"])
        return [dict(zip(columns, row, strict=True)) if fits else row for row, fits in rows]
    lists = [key for key, part in value.items() if isinstance(part, list) and part and isinstance(part[0], dict)]
    if len(lists) > 1:
        raise InputError(f"{name} holds several tables ({', '.join(lists)}). Save each as a file of its own.")
    if lists:
        return list(value[lists[0]])
    if all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts):
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if not all(isinstance(part, dict) for part in parts):
        return None
    index = {row: None for part in parts for row in part}
    if all(row.isdigit() for row in index):  # {"text": {"0": ..., "1": ...}, ...}
        return [{column: part.get(row) for column, part in value.items()} for row in index]
    return parts


def _as_records(name: str, values: Iterator[tuple[int, Any]]) -> Records:
    return ((number, _record(name, number, value)) for number, value in values)


def _record(name: str, number: int, value: Any) -> Record | Malformed:
    level = [value]
    for _ in range(limits.NESTING + 1):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nested:
            return value if isinstance(value, dict) else Malformed("not a JSON object")
        level = [item for items in nested for item in items]
    raise _too_deep(name, number)


def _too_deep(name: str, number: int) -> InputError:
    return InputError(f"{name}, line {number}: nested deeper than the limit of {limits.NESTING}. Flatten it.")
