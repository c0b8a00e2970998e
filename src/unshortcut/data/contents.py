"""What the values of a column look like: texts, names, numbers or classes."""

import re
from collections.abc import Iterable, Sequence
from statistics import mean

from unshortcut.data.table import Cell, Record, is_missing

_NUMBER = re.compile(r"[+-]?\d[\d.,:/ T-]*(e[+-]?\d+)?", re.IGNORECASE)  # dates and times too


def as_text(value: Cell) -> str:
    if is_missing(value) or (isinstance(value, list | dict) and not value):
        return ""
    return str(value).strip()


def values(records: Iterable[Record], column: str) -> list[str]:
    """A column's filled cells, as text."""
    return [text for record in records if (text := as_text(record.get(column)))]


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def is_name(text: str) -> bool:
    """Whether it is short enough to be a column's name. Scripts without spaces have long words."""
    return (
        len(text.split()) <= 3
        and not re.search(r"[.!?,。]$", text)
        and (" " in text or text.isascii() or len(text) < 8)
    )


def is_wordy(texts: Sequence[str]) -> bool:
    """Whether most are phrases or sentences. Dates and codes have few letters."""
    wordy = (len(text.split()) >= 3 or (not text.isascii() and len(text) >= 8) for text in texts)
    return bool(texts) and mean(wordy) >= 0.5 and mean(any(map(str.isalpha, text)) for text in texts) > 0.5


def is_prose(texts: Sequence[str]) -> bool:
    return is_wordy(texts) and len(set(texts)) > len(texts) / 4


def are_phrases(texts: Sequence[str]) -> bool:
    """Short texts, such as search queries, and not codes or dates."""
    return bool(texts) and not repeats(texts) and mean(" " in text and not is_number(text) for text in texts) > 0.3


def is_scores(cell: Cell) -> bool:
    """Whether a cell gives each class a score, as spaCy's {"good": 1.0, "bad": 0.0} does."""
    return isinstance(cell, dict) and all(isinstance(score, float) or score in (0, 1, None) for score in cell.values())


def repeats(texts: Sequence[str]) -> bool:
    """A sorted table may show one class only in its first rows, so one value is enough."""
    return bool(texts) and len(set(texts)) <= 0.75 * len(texts)
