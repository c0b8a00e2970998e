"""A column besides the texts and the label."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unshortcut.cues.cue import Cue
from unshortcut.cues.views import Feature, Matrix, View, indicators, measured_view, most_features
from unshortcut.data import Examples
from unshortcut.errors import InputError, quoted, suggestion


@dataclass(frozen=True)
class Column(Cue):
    """Its features are the column's values or, if it holds many different numbers, their ranges."""

    name: str

    kind = "column"
    form = "another column"
    makes_groups = True
    is_in_texts = False

    @property
    def spec(self) -> str:
        return f"column:{self.name}"

    @classmethod
    def read(cls, spec: str, examples: Examples) -> Self | None:
        prefix, _, name = spec.partition(":")
        if prefix != "column" or not name:
            return None
        column = examples.find_extra(name)
        if column is None:
            others = examples.other_columns
            fix = suggestion(name, others) if others else "It has only its texts and label."
            raise InputError(f"{examples.name} has no other column {quoted(name)}. {fix}")
        return cls(column)

    @classmethod
    def audited(cls, examples: Examples) -> list[Self]:
        return [cls(column) for column in examples.extra if column in examples.other_columns]

    def view(self, examples: Examples) -> View:
        column = self.name
        counts = Counter(examples.extra[column])
        if len(counts) > 20 and not any(math.isnan(_number(value)) for value in counts if value):
            feature = Feature(column, column, column)
            return measured_view(examples, lambda table: {feature: np.array(list(map(_number, table.extra[column])))})
        common = counts.most_common(most_features(examples))
        kept = {value: index for index, (value, count) in enumerate(common) if count >= 2}

        def transform(table: Examples) -> Matrix:
            return indicators(([value] for value in table.extra[column]), kept)

        features = [Feature(column, value, f"{column} = {value or '(empty)'}") for value in kept]
        return View(features, transform(examples), transform)

    def values(self, examples: Examples) -> Sequence[str] | None:
        return examples.extra.get(examples.find_extra(self.name) or "")


def columns_named(specs: Iterable[str]) -> list[str]:
    """The extra columns that must be read before these cues can be parsed."""
    return [spec.removeprefix("column:") for spec in specs if spec.startswith("column:")]


def _number(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan
