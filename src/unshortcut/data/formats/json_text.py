"""JSON Lines, and JSON that holds a list of records or a set of columns."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from types import UnionType

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data import limits
from unshortcut.data.contents import is_prose, is_wordy
from unshortcut.data.formats import grid
from unshortcut.data.formats.text import TextFile
from unshortcut.data.table import SAMPLE, SPLIT_NAMES, Cell, Malformed, Table, choose_split, from_records, unique_names
from unshortcut.errors import InputError, listed, quoted

Values = Iterator[tuple[int, Cell]]  # each with its line or row number

_BETWEEN = re.compile(r"[\s,]*")
_SAVE_APART = "Save each as a file of its own."
_ROWS_KEYS = ("rows", "data", "records", "items", "examples", "common_examples", "results")
_decoder = json.JSONDecoder(strict=False)  # a raw tab in a string has only one meaning


def read(file: TextFile, config: TableConfig, splits: Sequence[str]) -> Table:
    top = [value for _, value in islice(_lines(file), 20)]
    is_list = file.start().lstrip().startswith("[")
    if is_list:  # one list, unless each line is a list of cells
        by_line = len(top) > 1 and isinstance(top[0], list) and not _is_list_of(top[0], dict | list)
    else:
        by_line = (len(top) > 1 and isinstance(top[0], dict)) or sum(isinstance(item, dict) for item in top) > 0.9 * 20
    if by_line:
        return _table(file.name, lambda: _lines(file), "line", config)
    first = [] if is_list else [value for _, value in islice(_stream(file), 2)]
    if len(first) == 1 and (rows := _unwrap(file.name, first[0], splits)) is not None:
        return _table(file.name, lambda: _checked(file.name, enumerate(rows, 1)), "row", config)
    return _table(file.name, lambda: _checked(file.name, _stream(file)), "line", config)


def _table(name: str, values: Callable[[], Values], unit: str, config: TableConfig) -> Table:
    """Rows may be objects, texts or lists of cells. The most common kind decides."""
    top = [value for _, value in islice(values(), SAMPLE)]
    kind = max((dict, list, str), key=lambda kind: sum(isinstance(value, kind) for value in top))

    def rows() -> Iterator[tuple[int, Cell]]:
        for number, value in values():
            if not isinstance(value, kind | Malformed):
                value = Malformed("not a JSON object" if kind is dict else "not like the other rows")
            yield number, {"text": value} if isinstance(value, str) else value

    if kind is not list:
        return from_records(name, rows, unit)
    lists = [value for value in top if isinstance(value, list)]
    has_header = grid.named_cells(lists[0], config) and grid.kind_of_row(lists[0], lists[1:], config) != "data"
    config = replace(config, no_header=config.no_header or not has_header)  # JSON seldom has one
    return replace(grid.from_grid(name, lambda: enumerate((row for _, row in rows()), 1), config), unit="row")


def _lines(file: TextFile) -> Values:
    for number, line in enumerate(file.lines(), 1):
        line = line.strip()
        if not line:
            continue
        try:
            value, end = _decoder.raw_decode(line)
            if line[end:] not in ("", ","):
                raise json.JSONDecodeError("Extra data", line, end)
        except ValueError as error:
            yield number, Malformed(f"not valid JSON ({getattr(error, 'msg', error)})")
        except RecursionError:
            raise _too_deep(file.name, number) from None
        else:
            if line.count("[") + line.count("{") > limits.NESTING:
                _check_depth(file.name, number, value)
            yield number, value


def _stream(file: TextFile) -> Iterator[tuple[int, Cell]]:
    """The items of a list, or values that follow one another, without loading the whole file."""
    with file.open() as text:
        buffer = text.read(2**16)
        line = 1
        in_list = buffer.lstrip().startswith("[")
        position = buffer.index("[") + 1 if in_list else 0
        counted = 0
        while True:
            position = _BETWEEN.match(buffer, position).end()  # type: ignore[union-attr]
            line = line + buffer.count("\n", counted, position)
            counted = position
            if in_list and buffer.startswith("]", position):
                in_list = False
                position = position + 1
                continue
            try:
                value, position = _decoder.raw_decode(buffer, position)
            except RecursionError:
                raise _too_deep(file.name, line) from None
            except ValueError as error:
                rest = buffer[position:]
                more = text.read(max(len(rest), 2**16)) if len(rest) <= limits.RECORD_CHARS else ""
                if not more and not rest and not in_list:
                    return
                if not more:
                    raise _broken(file, line, rest, error, position) from None
                buffer = rest + more
                position = 0
                counted = 0
            else:
                yield line, value


def _broken(file: TextFile, line: int, rest: str, error: ValueError, start: int) -> InputError:
    fault = getattr(error, "pos", start) - start
    message = getattr(error, "msg", str(error))
    if len(rest) > limits.RECORD_CHARS and (fault > len(rest) - 16 or "Unterminated" in message):
        return InputError(
            f"{file.name}, line {line}: one JSON value is longer than the limit of "
            f"{limits.RECORD_CHARS:,} characters. Save the rows as JSON Lines, or as a plain list."
        )
    line += rest.count("\n", 0, fault)
    if rest[fault:].strip():
        place = log.excerpt(rest[fault:].partition("\n")[0][:26])
    else:
        place = "the end of the file"
    return InputError(f"{file.name}, line {line}: not valid JSON ({message}) at {place}. Correct it.")


def _unwrap(name: str, value: Cell, splits: Sequence[str], depth: int = 0) -> list[Cell] | None:
    """The rows under a key, or in one of pandas' layouts. None where the object is itself a row."""
    if not isinstance(value, dict) or not value:
        return None
    if isinstance(value.get("columns"), list) and _is_list_of(value.get("data"), list):
        return _under_header(value["columns"], value["data"])
    tables = [key for key, part in value.items() if _is_list_of(part, dict | list)]
    if len(tables) > 1 and any(key.lower() in SPLIT_NAMES for key in tables):
        return list(value[choose_split(name, tables, splits, _SAVE_APART)])
    if len(tables) > 1:
        tables = [_usual_table(name, value, tables)]
    strings = [key for key, part in value.items() if isinstance(part, str) and key != "label"]
    has_own_text = bool(grid.named_cells(strings, TableConfig()))  # and is then one row
    if tables and not has_own_text:
        return list(value[tables[0]])
    if all(isinstance(part, list) for part in value.values()):
        return _from_lists(value)
    objects = [part for part in value.values() if isinstance(part, dict)]
    holders = [part for part in objects if _holds_a_table(part)]
    if len(holders) == 1 and not depth and not has_own_text:
        return _unwrap(name, holders[0], splits, 1)
    if len(objects) < len(value):
        return None
    return _from_objects(value)


def _under_header(header: list[Cell], rows: list[Cell]) -> list[Cell]:
    """{"columns": [...], "data": [[...], ...]}"""
    columns = unique_names(header)
    records: list[Cell] = []
    for row in rows:
        if isinstance(row, list) and len(row) == len(columns):
            records.append(dict(zip(columns, row, strict=True)))
        else:
            records.append(row)
    return records


def _usual_table(name: str, value: dict[str, Cell], tables: list[str]) -> str:
    """The one key that is named like a table's rows, or else the one that has texts."""
    usual = [key for key in tables if key in _ROWS_KEYS] or [key for key in tables if _has_texts(value[key])]
    if len(usual) != 1:
        raise InputError(f"{name} holds several tables ({listed(tables)}). {_SAVE_APART}")
    log.info(f"{name}: reading {quoted(usual[0])}, and not {listed(key for key in tables if key not in usual)}.")
    return usual[0]


def _from_lists(lists: dict[str, list[Cell]]) -> list[Cell] | None:
    """{"text": [...], "label": [...]}, or texts by class. Lists of one length could be pairs, so they are columns."""
    if len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    are_texts = all(is_prose(list(map(str, cells))) for cells in lists.values())
    if are_texts and not grid.named_cells(list(lists), TableConfig()):
        return [{"text": text, "label": label} for label, texts in lists.items() for text in texts]
    return None


def _holds_a_table(value: dict[str, Cell]) -> bool:
    return any(map(_has_texts, value.values())) or any(_is_list_of(value.get(key), dict) for key in _ROWS_KEYS)


def _from_objects(objects: dict[str, dict[str, Cell]]) -> list[Cell]:
    """{"text": {"0": ..., "1": ...}, ...}, or one row under each key."""
    index = dict.fromkeys(row for part in objects.values() for row in part)
    if all(row.isdigit() for row in index):
        return [{column: cells.get(row) for column, cells in objects.items()} for row in index]
    return list(objects.values())


def _has_texts(rows: Cell) -> bool:
    return _is_list_of(rows, dict) and any(is_wordy([cell]) for cell in rows[0].values() if isinstance(cell, str))


def _is_list_of(value: Cell, kind: type | UnionType) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)


def _checked(name: str, values: Values) -> Values:
    for number, value in values:
        _check_depth(name, number, value)
        yield number, value


def _check_depth(name: str, number: int, value: Cell) -> None:
    level = [value]
    for _ in range(limits.NESTING + 1):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nested:
            return
        level = [item for items in nested for item in items]
    raise _too_deep(name, number)


def _too_deep(name: str, number: int) -> InputError:
    return InputError(f"{name}, line {number}: nested deeper than the limit of {limits.NESTING}. Flatten it.")
