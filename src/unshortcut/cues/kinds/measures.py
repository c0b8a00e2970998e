"""Word overlap and length."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unshortcut.cues.cue import Cue
from unshortcut.cues.views import Feature, Measurements, View, measured_view
from unshortcut.cues.word_ids import WordIds, word_ids
from unshortcut.data import Examples
from unshortcut.errors import InputError

LENGTH_DIFFERENCE = "difference in characters"


@dataclass(frozen=True)
class Overlap(Cue):
    """How much of each text of a pair is in the other."""

    kind = "overlap"
    form = "word overlap"
    compares_texts = True

    @property
    def spec(self) -> str:
        return "overlap"

    @classmethod
    def read(cls, spec: str, examples: Examples) -> Self | None:
        if spec == "overlap" and examples.pairs is None:
            raise InputError(f"it needs pairs, and {examples.name} has single texts. For the word: word:overlap.")
        return super().read(spec, examples)

    @classmethod
    def audited(cls, examples: Examples) -> list[Self]:
        return [] if examples.pairs is None else [cls()]

    def view(self, examples: Examples) -> View:
        first, second = examples.columns.texts

        def measure(table: Examples) -> Measurements:
            share, reverse_share, is_span = _overlaps(*map(word_ids, table.sides))
            return {
                Feature(second, "share", f"word overlap: % of {second} in {first}"): np.floor(100 * share),
                Feature(first, "share", f"word overlap: % of {first} in {second}"): np.floor(100 * reverse_share),
                Feature(second, "span", f"word overlap: {second} is a span of {first}"): is_span,
            }

        return measured_view(examples, measure)


@dataclass(frozen=True)
class Length(Cue):
    kind = "length"
    form = "length"

    @property
    def spec(self) -> str:
        return "length"

    @classmethod
    def audited(cls, examples: Examples) -> list[Self]:
        return [cls()]

    def view(self, examples: Examples) -> View:
        columns = examples.columns.texts

        def measure(table: Examples) -> Measurements:
            sizes = [np.array(list(map(len, texts))) for texts in table.sides]
            features = [Feature(column, "characters", f"characters in {column}") for column in columns]
            measured = dict(zip(features, sizes, strict=True))
            if table.pairs is not None:
                measured[Feature(columns[1], LENGTH_DIFFERENCE, LENGTH_DIFFERENCE)] = np.abs(sizes[0] - sizes[1])
            return measured

        return measured_view(examples, measure)


def overlap_features(first: Sequence[Hashable], second: Sequence[Hashable]) -> tuple[float, float, float, float]:
    """The second text is a span of the first; all its words are in the first; the share that are; the length gap."""
    present = set(first)
    share = sum(word in present for word in second) / max(len(second), 1)
    starts = (start for start, word in enumerate(first) if word == second[0])
    is_span = share == 1 and any(first[start : start + len(second)] == second for start in starts)
    return float(is_span), float(share == 1), share, math.log(max(len(first) - len(second), 1))


def _overlaps(first: WordIds, second: WordIds) -> tuple[np.ndarray, ...]:
    """Three arrays with an entry for each pair, all without punctuation.

    They are the share of the second text's words that are in the first, the same the other way round, and whether
    the second is a span of the first.
    """
    word_numbers = {word: number for number, word in enumerate(dict.fromkeys([*first.vocabulary, *second.vocabulary]))}
    first_words = _NumberedWords(first, word_numbers)
    second_words = _NumberedWords(second, word_numbers)
    share_of_second = second_words.share_in(first_words)
    is_span = share_of_second == 1
    for row in np.flatnonzero(is_span).tolist():
        is_span[row] = overlap_features(first_words.of_row(row), second_words.of_row(row))[0]
    return share_of_second, first_words.share_in(second_words), is_span


class _NumberedWords:
    """Every word of a column as one number, which tells both the word and its row."""

    def __init__(self, split: WordIds, word_numbers: dict[str, int]) -> None:
        is_word = split.where(lambda word: word[-1].isalnum())
        numbers = np.array([word_numbers[word] for word in split.vocabulary], np.int64)[split.ids[is_word]]
        self._rows = split.rows[is_word]
        self._keys = self._rows * len(word_numbers) + numbers
        self._row_starts = np.searchsorted(self._rows, np.arange(len(split.lengths) + 1))

    def of_row(self, row: int) -> list[int]:
        return list(self._keys[self._row_starts[row] : self._row_starts[row + 1]].tolist())

    def share_in(self, other: Self) -> np.ndarray:
        """For each row, the share of its words that the other column has in that row."""
        sorted_keys = np.append(np.sort(other._keys), np.iinfo(np.int64).max)
        is_shared = sorted_keys[np.searchsorted(sorted_keys, self._keys)] == self._keys  # np.isin is ten times slower
        word_counts = np.diff(self._row_starts)
        return np.asarray(np.bincount(self._rows, is_shared, len(word_counts)) / word_counts.clip(1))
