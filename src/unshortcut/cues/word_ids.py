"""The words of many texts as arrays, so that each text is split once and the views need no loop over words."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count

import numpy as np

from unshortcut.arrays import Flags, Indices
from unshortcut.cues.matcher import words


class WordIds:
    def __init__(self, texts: Sequence[str]) -> None:
        numbers: dict[str, int] = defaultdict(count().__next__)
        ids = array("i")
        lengths = array("q")
        for parts in map(words, texts):
            ids.extend(map(numbers.__getitem__, parts))
            lengths.append(len(parts))
        self.vocabulary = list(numbers)
        self.ids = np.array(ids)
        self.lengths = np.array(lengths)

    @property
    def rows(self) -> Indices:
        """Of each word."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def where(self, test: Callable[[str], bool]) -> Flags:
        """Whether each word passes, with one call for each distinct word."""
        return np.array([test(word) for word in self.vocabulary], np.bool_).take(self.ids)

    def counts(self) -> dict[str, int]:
        return dict(zip(self.vocabulary, np.bincount(self.ids).tolist(), strict=True))

    def phrases(self) -> tuple[Indices, Indices, Indices]:
        """Each text's distinct words and then its two-word phrases: the row and the number of each.
        Numbers count in order of appearance. The third array has each number's code, for `spell`."""
        import pyarrow as pa  # slow to import, and `--help` does not need it

        rows = self.rows
        ids = self.ids.astype(np.int64)
        size = len(self.vocabulary)
        joins = np.flatnonzero(rows[1:] == rows[:-1])
        rows = np.r_[rows, rows[joins]]
        codes = np.r_[ids, (ids[joins] + 1) * size + ids[joins + 1]]
        order = np.argsort(rows, kind="stable")
        rows = rows[order]
        encoded = pa.array(codes[order]).dictionary_encode()
        numbers = encoded.indices.to_numpy()
        firsts = np.sort(np.unique(rows * len(encoded.dictionary) + numbers, return_index=True)[1])
        return rows[firsts], numbers[firsts], encoded.dictionary.to_numpy()

    def spell(self, codes: Indices) -> list[str]:
        before = ["", *(f"{word} " for word in self.vocabulary)]
        firsts, lasts = (part.tolist() for part in np.divmod(codes, len(self.vocabulary)))
        return [before[first] + self.vocabulary[last] for first, last in zip(firsts, lasts, strict=True)]


@lru_cache(maxsize=2)
def word_ids(texts: Sequence[str]) -> WordIds:
    """Of a column of `Examples`, which is a tuple. The views of a table are made one after another."""
    return WordIds(texts)
