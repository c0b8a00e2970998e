"""`Cue`: something on the surface of a row that a user can name, as in `avoid` and `keep`."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from unshortcut.arrays import Indices
from unshortcut.cues.matcher import words
from unshortcut.cues.spans import Finder
from unshortcut.cues.views import Feature, View
from unshortcut.data import Examples
from unshortcut.errors import InputError, listed

_MOST_GROUPS = 200


@dataclass(frozen=True)
class Cue(ABC):
    """A kind of cue is a subclass, and a line in `kinds/__init__.py`."""

    kind: ClassVar[str]  # in an audit
    form: ClassVar[str | None] = None  # why any cue of this kind is likely an artefact
    makes_groups: ClassVar[bool] = False  # whether `values` splits the rows usefully
    is_in_texts: ClassVar[bool] = True  # whether a model that reads only the texts can see it
    compares_texts: ClassVar[bool] = False  # whether it takes both texts of a pair to measure it
    has_phrase_features: ClassVar[bool] = False  # whether each feature of its view is a phrase
    is_slow_to_measure: ClassVar[bool] = False

    @property
    @abstractmethod
    def spec(self) -> str:
        """The text that `read` takes for this cue."""

    @classmethod
    def read(cls, spec: str, examples: Examples) -> Self | None:
        """None if the text names another kind. By default, a kind has one cue."""
        return cls() if spec == cls().spec else None

    @classmethod
    def audited(cls, examples: Examples) -> list[Self]:
        """The cues of this kind whose views an audit searches."""
        return []

    @abstractmethod
    def view(self, examples: Examples) -> View:
        """The cue as yes/no features, chosen on these examples."""

    def rows(self, examples: Examples) -> Indices:
        """The positions of the examples that have any of the cue's features."""
        return np.flatnonzero(self.view(examples).matrix.sum(1))

    def is_absent(self, examples: Examples) -> bool:
        """Whether it is text that no row has, which is usually a typing error."""
        return self.makes_groups and not len(self.rows(examples))

    def finder(self, texts: Sequence[str]) -> Finder | None:
        """For a cue that is one span of text: what finds it, with the pattern around it in these texts."""
        return None

    @property
    def is_span(self) -> bool:
        return self.finder(()) is not None

    @property
    def terms(self) -> tuple[str, ...]:
        """The phrases that it is made of, if any."""
        return ()

    @property
    def phrase(self) -> str | None:
        """Its text, if it is a single phrase."""
        return None

    @property
    def is_term_list(self) -> bool:
        return False

    @property
    def counterparts(self) -> list[tuple[str, str]]:
        """Pairs of its terms that stand for each other, as "she" and "he" do."""
        return []

    def is_erased(self, feature: Feature, erased_styles: Collection[str]) -> bool:
        """Whether a tokenizer that erases these styles hides this feature of its view."""
        return False

    def values(self, examples: Examples) -> Sequence[str] | None:
        """Each row's value, for a cue that makes groups. None where the table lacks it."""
        has_cue = self.view(examples).matrix.sum(1) > 0
        return [f"{'with' if found else 'without'} {self.spec}" for found in has_cue]


def group_rows(examples: Examples, cues: Sequence[Cue]) -> dict[str, Indices]:
    """The rows of each label with each value of the cues. Empty where the table lacks a cue's column."""
    columns = [cue.values(examples) for cue in cues]
    if not cues or None in columns:
        return {}
    groups: dict[str, list[int]] = defaultdict(list)
    for row, (label, *values) in enumerate(zip(examples.labels, *filter(None, columns), strict=True)):
        name = ", ".join([examples.classes[label], *(value or "(empty)" for value in values)])
        groups[name].append(row)
    if len(groups) > _MOST_GROUPS * len(examples.classes):
        specs = listed(cue.spec for cue in cues)
        raise InputError(f"`avoid` {specs} makes {len(groups):,} groups. Bin its values first.")
    return {name: np.array(groups[name]) for name in sorted(groups)}


def words_in(cues: Iterable[Cue]) -> set[str]:
    """The words of their terms."""
    terms = [term for cue in cues for term in cue.terms]
    return {word for term in terms for word in words(term)}
