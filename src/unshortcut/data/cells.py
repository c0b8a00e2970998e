"""A cell's value as the text that an encoder reads."""

import ast
import math
import re
import warnings
from typing import Any

from unshortcut import console
from unshortcut.data import limits
from unshortcut.data.table import Record, Table
from unshortcut.errors import InputError, shown

_SURROGATE = re.compile("[\ud800-\udfff]")
_BYTES_LITERAL = re.compile(r"""b(['"]).*\1""")


def is_missing(value: Any) -> bool:
    """Only true blanks: "None", "NA" and "nan" are words that someone typed."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def without_surrogates(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


class TextColumn:
    """Reads one text column of a table."""

    def __init__(self, table: Table, column: str) -> None:
        self.table, self.column = table, column
        self._warned = False
        values = [value for record in table.sample() if isinstance(value := record.get(column), str) and value]
        self._literals = bool(values) and all(_BYTES_LITERAL.fullmatch(value) for value in values)
        if self._literals:
            console.warn(f"{table.name}: {shown(column)} holds Python b'...' literals; decoding them.")

    def read(self, record: Record, number: int) -> str:
        text = record.get(self.column)
        if type(text) is not str:
            text = self._convert(text, number)
        if len(text) > limits.FIELD_CHARS:
            raise limits.too_long(self.table.where(number), shown(self.column), limits.FIELD_CHARS)
        if self._literals and _BYTES_LITERAL.fullmatch(text):
            text = _decode_literal(text)
        if not text.isascii() and _SURROGATE.search(text):
            if not self._warned:
                console.warn(
                    f"{self.table.where(number)}: half a character (a lone surrogate); reading such as U+FFFD."
                )
            self._warned = True
            return without_surrogates(text)
        return text

    def _convert(self, value: Any, number: int) -> str:
        if hasattr(value, "tolist"):
            value = value.tolist()
        if is_missing(value):
            return ""
        if isinstance(value, bytes):
            return value.decode("utf-8", "surrogateescape")
        if isinstance(value, list | tuple) and all(isinstance(part, str) for part in value):
            return " ".join(value)
        if isinstance(value, list | tuple | dict):
            raise InputError(
                f"{self.table.where(number)}: {shown(self.column)} holds pointers or nested data "
                f"({shown(value)}), not text. Put the text itself there, or choose another column."
            )
        return str(value)


def _decode_literal(text: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(text).decode("utf-8", "surrogateescape"))
    except (ValueError, SyntaxError, AttributeError, RecursionError):
        return text
