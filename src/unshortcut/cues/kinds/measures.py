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
    starts = (at for at, word in enumerate(first) if word == second[0])
    is_span = share == 1 and any(first[at : at + len(second)] == second for at in starts)
    return float(is_span), float(share == 1), share, math.log(max(len(first) - len(second), 1))


def _overlaps(first: WordIds, second: WordIds) -> tuple[np.ndarray, ...]:
    """For each pair, without punctuation: the share of the second text's words that are in the first,
    the same the other way round, and whether the second is a span of the first."""
    numbers = {word: at for at, word in enumerate(dict.fromkeys([*first.vocabulary, *second.vocabulary]))}
    size, keys, starts = len(first.lengths), [], []
    for each in (first, second):
        kept = each.where(lambda word: word[-1].isalnum())
        ids, rows = np.array([numbers[word] for word in each.vocabulary], np.int64)[each.ids[kept]], each.rows[kept]
        keys.append(rows * len(numbers) + ids)
        starts.append(np.searchsorted(rows, np.arange(size + 1)))
    shares = []
    for at in (1, 0):
        others = np.sort(np.append(keys[1 - at], size * len(numbers)))  # np.isin takes ten times as long
        is_shared = others[np.searchsorted(others, keys[at])] == keys[at]
        shares.append(np.bincount(keys[at] // len(numbers), is_shared, size) / np.diff(starts[at]).clip(1))
    is_span = shares[0] == 1
    for row in np.flatnonzero(is_span):
        texts = (own[bounds[row] : bounds[row + 1]].tolist() for own, bounds in zip(keys, starts, strict=True))
        is_span[row] = overlap_features(*texts)[0]
    return *shares, is_span
