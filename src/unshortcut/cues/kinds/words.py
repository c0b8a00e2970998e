"""All the words of one text."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import scipy

from unshortcut.cues.cue import Cue
from unshortcut.cues.matcher import words
from unshortcut.cues.views import Feature, Matrix, View, indicators, most_features
from unshortcut.cues.word_ids import word_ids
from unshortcut.data import Examples, column_key
from unshortcut.errors import InputError, listed


@dataclass(frozen=True)
class Words(Cue):
    """Its features are the most common words and two-word phrases."""

    column: str

    kind = "words"
    has_phrase_features = True

    @property
    def spec(self) -> str:
        return f"only:{self.column}"

    @classmethod
    def read(cls, spec: str, examples: Examples) -> Self | None:
        prefix, _, name = spec.partition(":")
        if prefix != "only" or not name:
            return None
        alike = [column for column in examples.columns.texts if column_key(column) == column_key(name)]
        if examples.pairs is None or not alike:
            raise InputError(f"it must name one text of a pair; {examples.name} has {listed(examples.columns.texts)}.")
        return cls(alike[0])

    @classmethod
    def audited(cls, examples: Examples) -> list[Self]:
        return [cls(column) for column in examples.columns.texts]

    def view(self, examples: Examples) -> View:
        side = examples.columns.texts.index(self.column)

        split = word_ids(examples.sides[side])
        rows, numbers, codes = split.phrases()
        counts = np.bincount(numbers)
        common = np.argsort(-counts, kind="stable")[: most_features(examples)]
        common = common[counts[common] >= 2]
        kept = {phrase: index for index, phrase in enumerate(split.spell(codes[common]))}
        starts = np.searchsorted(rows, np.arange(len(examples) + 1)).astype(np.int32)
        matrix = scipy.sparse.csr_array((np.ones(len(rows), np.float32), numbers, starts), (len(examples), len(codes)))

        def transform(table: Examples) -> Matrix:
            texts = map(words, table.sides[side])
            return indicators((dict.fromkeys([*parts, *map(" ".join, pairwise(parts))]) for parts in texts), kept)

        return View([Feature(self.column, phrase, phrase) for phrase in kept], matrix[:, common], transform)
