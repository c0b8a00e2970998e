"""When two texts count as the same one. Splits, folds, answers, sources and the probe all use this notion.

Near-copies differ only in case, spacing, numbers, handles and links. Templated texts are all near-copies of a few
wordings, so there only case and spacing are ignored.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import xxhash
from numpy.typing import NDArray

from unshortcut.arrays import Flags, Indices
from unshortcut.data.examples import Examples

Hashes = NDArray[np.uint64]

_VARIABLE_PART = re.compile(r"(?:https?://|www\.)[!-~]+|@[a-z0-9_.]+|\d+(?:[.,:/-]\d+)*")
_FEWEST_WORDINGS = 20  # with fewer, a held-out tenth would be one wording or none
_FEWEST_WORDINGS_OF_A_CLASS = 4
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _exact_form(text: str) -> str:
    return " ".join(text.casefold().split())


def _wording(text: str) -> str:
    """A text that is nothing but a number, a handle or a link keeps it."""
    return "".join(_VARIABLE_PART.sub("", text.casefold()).split()) or _exact_form(text)


class TextHashes(NamedTuple):
    exact: Hashes
    near: Hashes

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        return cls(_hashed(texts, _exact_form), _hashed(texts, _wording))

    def is_templated(self, labels: Indices) -> Flags:
        """The rows of a table, or of a class, whose near-copies would leave too few groups."""
        if _is_repetitive(self.near, _FEWEST_WORDINGS):
            return np.ones(len(labels), bool)
        templated = np.zeros(len(labels), bool)
        by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.unique(labels, return_counts=True)[1])[:-1])
        for rows in by_class:
            templated[rows] = _is_repetitive(self.near[rows], _FEWEST_WORDINGS_OF_A_CLASS)
        return templated

    def keys(self, labels: Indices) -> Hashes:
        """Equal for texts that count as the same."""
        return np.where(self.is_templated(labels), self.exact, self.near)


_by_side: WeakKeyDictionary[Examples, list[TextHashes]] = WeakKeyDictionary()


def side_hashes(examples: Examples) -> list[TextHashes]:
    """Of each text column."""
    if examples not in _by_side:
        _by_side[examples] = [TextHashes.of(texts) for texts in examples.sides]
    return _by_side[examples]


def row_hashes(examples: Examples) -> TextHashes:
    """Of whole rows: two pairs are the same only if both of their texts are."""
    first, *others = side_hashes(examples)
    for second in others:
        first = TextHashes(first.exact * _MIXER + second.exact, first.near * _MIXER + second.near)
    return first


def distinct_rows(examples: Examples) -> Indices:
    """The first row of each group of copies, in the table's order."""
    keys = row_hashes(examples).keys(examples.labels)
    return np.sort(np.unique(keys, return_index=True)[1])


def has_templates(examples: Examples) -> bool:
    """Whether some near-copies are treated as different texts."""
    hashes = row_hashes(examples)
    templated = hashes.is_templated(examples.labels)
    return len(np.unique(hashes.exact[templated])) > len(np.unique(hashes.near[templated]))


def is_repetitive(examples: Examples) -> bool:
    """Whether the table is a few texts, each many times over."""
    return _is_repetitive(row_hashes(examples).exact, _FEWEST_WORDINGS)


class SeenRows(NamedTuple):
    """Some rows, as hashes by which their copies can be found in another table."""

    exact: Hashes
    near: Hashes  # of those that are not templated

    @classmethod
    def of(cls, *tables: Examples) -> Self:
        seen = cls(np.zeros(0, np.uint64), np.zeros(0, np.uint64))
        for table in tables:
            hashes = row_hashes(table)
            seen = seen.union(cls(hashes.exact, hashes.near[~hashes.is_templated(table.labels)]))
        return seen

    def union(self, other: Self) -> Self:
        return type(self)(np.union1d(self.exact, other.exact), np.union1d(self.near, other.near))

    def found_in(self, examples: Examples) -> Flags:
        hashes = row_hashes(examples)
        return np.asarray(np.isin(hashes.exact, self.exact) | np.isin(hashes.near, self.near))


def copied_in(examples: Examples, others: Sequence[Examples]) -> Flags:
    """The rows that another table has too, by the notion that suits `examples`."""
    hashes = row_hashes(examples)
    found = np.zeros(len(examples), bool)
    is_templated = hashes.is_templated(examples.labels)
    for theirs in map(row_hashes, others):
        found |= np.isin(hashes.exact, theirs.exact) | (np.isin(hashes.near, theirs.near) & ~is_templated)
    return found


def _hashed(texts: Sequence[str], form: Callable[[str], str]) -> Hashes:
    return np.fromiter((xxhash.xxh3_64_intdigest(form(text).encode()) for text in texts), np.uint64, len(texts))


def _is_repetitive(hashes: Hashes, fewest: int) -> bool:
    groups = len(np.unique(hashes))
    return groups < fewest and len(hashes) >= 2 * groups
