"""Blind views. Each turns a row into named yes/no features, chosen on the table that it is built from."""

from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from unshortcut.data.rows import Rows
from unshortcut.data.terms import find_terms
from unshortcut.data.words import overlap_features, words

Matrix = Any  # scipy's csr_array, [rows, features]

_MOST_WEIGHTS = 300_000  # features x classes in one view, which bounds the time of a fit


@dataclass(frozen=True, eq=False)
class View:
    name: str  # as --avoid takes it
    kind: str
    features: list[tuple[str, str]]  # the column, and what is true of it
    matrix: Matrix  # of the table that it was built from
    read: Callable[[Rows], Matrix]  # the same features of another table


def text_view(rows: Rows, side: int) -> View:
    """The words and two-word phrases of one text."""
    column = rows.columns.texts[side]
    numbers: dict[str, int] = {}
    matrix = _indicators(_phrases(rows, side), numbers, grow=True)
    counts = matrix.sum(0)
    common = np.argsort(-counts, kind="stable")[: _MOST_WEIGHTS // len(rows.classes)]
    common = common[counts[common] >= 2]
    phrases = list(numbers)
    kept = {phrases[number]: at for at, number in enumerate(common.tolist())}
    features = [(column, phrase) for phrase in kept]
    return View(
        f"only:{column}", "words", features, matrix[:, common], lambda other: _indicators(_phrases(other, side), kept)
    )


def terms_view(rows: Rows, name: str, terms: Sequence[str]) -> View:
    def read(table: Rows) -> Matrix:
        found = [places for texts in table.sides for places in find_terms(texts, terms)]
        places = np.array([row for part in found for row in part], np.int32)
        starts = np.cumsum([0, *map(len, found)], dtype=np.int32)
        return sparse.csc_array((np.ones(len(places), np.float32), places, starts), (len(table), len(found))).tocsr()

    return View(name, "terms", [(column, term) for column in rows.columns.texts for term in terms], read(rows), read)


def column_view(rows: Rows, column: str) -> View:
    """Another column's values or, if it holds many numbers, their ranges."""
    values = rows.find_extra(column) or []
    counts = Counter(values)
    if len(counts) > 20 and not np.isnan(_numbers([value for value in counts if value])).any():
        return _ranges(
            rows, f"column:{column}", "column", lambda table: {(column, column): _numbers(_values(table, column))}
        )
    common = counts.most_common(_MOST_WEIGHTS // len(rows.classes))
    kept = {value: at for at, (value, count) in enumerate(common) if count >= 2}

    def read(table: Rows) -> Matrix:
        return _indicators(([value] for value in _values(table, column)), kept)

    return View(
        f"column:{column}", "column", [(column, f"{column} = {value or '(empty)'}") for value in kept], read(rows), read
    )


def overlap_view(rows: Rows) -> View:
    first, second = rows.columns.texts

    def measure(table: Rows) -> dict[tuple[str, str], NDArray[Any]]:
        pairs = [
            [[word for word in words(text) if word[-1].isalnum()] for text in row]
            for row in zip(*table.sides, strict=True)
        ]
        span, _, share, _ = np.array([overlap_features(*pair) for pair in pairs]).T
        back = np.array([overlap_features(*pair[::-1])[2] for pair in pairs])
        return {
            (second, f"word overlap: % of {second} in {first}"): np.floor(100 * share),
            (first, f"word overlap: % of {first} in {second}"): np.floor(100 * back),
            (second, f"word overlap: {second} is a span of {first}"): span > 0,
        }

    return _ranges(rows, "overlap", "overlap", measure)


def length_view(rows: Rows) -> View:
    columns = rows.columns.texts

    def measure(table: Rows) -> dict[tuple[str, str], NDArray[Any]]:
        sizes = [np.array([len(text) for text in texts]) for texts in table.sides]
        found = {(column, f"characters in {column}"): size for column, size in zip(columns, sizes, strict=True)}
        if len(sizes) > 1:
            found[columns[1], "difference in characters"] = np.abs(sizes[0] - sizes[1])
        return found

    return _ranges(rows, "length", "length", measure)


_STYLES: dict[str, Callable[[str], bool]] = {
    "starts in lower case": lambda text: text[:1].islower(),
    "is all lower case": str.islower,
    "is all upper case": str.isupper,
    "ends with no punctuation": lambda text: text.rstrip()[-1:].isalnum(),
    "starts or ends with a space": lambda text: text != text.strip(),
    "has two spaces in a row": lambda text: "  " in text,
    "has a space before punctuation": lambda text: any(f" {mark}" in text for mark in ".,?!"),
    "has a digit": lambda text: any(map(str.isdigit, text)),
    "starts with a digit": lambda text: text[:1].isdigit(),
    "ends with a digit": lambda text: text[-1:].isdigit(),
    "has a line break": lambda text: "\n" in text,
    **{f"ends with {mark}": partial(lambda mark, text: text.rstrip().endswith(mark), mark) for mark in ".?!"},
    **{f"has {mark}": partial(lambda mark, text: mark in text, mark) for mark in (*',;:!?"(-', "...")},
}
# Two texts that differ in that style and in nothing else.
_TWINS = {
    **dict.fromkeys(("starts in lower case", "is all lower case", "is all upper case"), ("a b", "A B")),
    "starts or ends with a space": ("a b", " a b "),
    "has two spaces in a row": ("a b", "a  b"),
    "has a space before punctuation": ("a b.", "a b ."),
    "has a line break": ("a b", "a\nb"),
}


def hidden_styles(encode: Callable[[str], list[int]]) -> set[str]:
    """The styles that a tokenizer erases, as an uncased one does case."""
    return {style for style, (first, second) in _TWINS.items() if encode(first) == encode(second)}


def style_view(rows: Rows) -> View:
    """Punctuation and case."""

    def measure(table: Rows) -> dict[tuple[str, str], NDArray[Any]]:
        return {
            (column, f"{column} {style}"): np.fromiter(map(test, texts), bool, len(texts))
            for column, texts in zip(rows.columns.texts, table.sides, strict=True)
            for style, test in _STYLES.items()
        }

    return _ranges(rows, "style", "style", measure)


def _ranges(rows: Rows, name: str, kind: str, measure: Callable[[Rows], dict[tuple[str, str], NDArray[Any]]]) -> View:
    """Features from measurements: a yes/no one as it is, a number against each of its deciles."""
    measured = measure(rows)
    features: list[tuple[str, str]] = []
    tests: list[tuple[tuple[str, str], Any, float]] = []
    for key, values in measured.items():
        if values.dtype == bool:
            features.append(key)
            tests.append((key, np.equal, True))
            continue
        cuts = np.unique(np.nanquantile(values, [0.02, *np.arange(1, 10) / 10, 0.98], method="nearest"))
        for cut in cuts[cuts > np.nanmin(values)]:
            features += [(key[0], f"{key[1]} >= {cut:.10g}"), (key[0], f"{key[1]} < {cut:.10g}")]
            tests += [(key, np.greater_equal, cut), (key, np.less, cut)]

    def indicate(found: dict[tuple[str, str], NDArray[Any]]) -> Matrix:
        size = len(next(iter(found.values())))
        columns = np.array([test(found[key], cut) for key, test, cut in tests], bool).reshape(len(tests), size)
        return sparse.csr_array(columns.T).astype(np.float32)

    return View(name, kind, features, indicate(measured), lambda table: indicate(measure(table)))


def _phrases(rows: Rows, side: int) -> Any:
    for text in rows.sides[side]:
        parts = words(text)
        yield dict.fromkeys([*parts, *map(" ".join, pairwise(parts))])


def _indicators(rows: Any, numbers: dict[str, int], *, grow: bool = False) -> Matrix:
    places, starts = array("i"), array("i", [0])
    for items in rows:
        if grow:
            places.extend([numbers.setdefault(item, len(numbers)) for item in items])
        else:
            places.extend([numbers[item] for item in items if item in numbers])
        starts.append(len(places))
    return sparse.csr_array((np.ones(len(places), np.float32), places, starts), (len(starts) - 1, len(numbers)))


def _values(rows: Rows, column: str) -> list[str]:
    return rows.find_extra(column) or [""] * len(rows)


def _numbers(values: Sequence[str]) -> NDArray[np.float64]:
    def number(value: str) -> float:
        try:
            return float(value)
        except ValueError:
            return np.nan

    return np.array([number(value) for value in values])
