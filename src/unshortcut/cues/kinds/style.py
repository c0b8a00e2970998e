"""How a text is written: its punctuation, case and spelling."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from unshortcut.cues.cue import Cue
from unshortcut.cues.spelling import Spelling
from unshortcut.cues.views import Feature, Measurements, View, measured_view
from unshortcut.cues.word_ids import WordIds, word_ids
from unshortcut.data import Examples

_DIGIT = re.compile("[0-9]")
_STYLES: dict[str, Callable[[str], bool]] = {
    "starts in lower case": lambda text: text[:1].islower(),
    "is all lower case": str.islower,
    "is all upper case": str.isupper,
    "ends with no punctuation": lambda text: text.rstrip()[-1:].isalnum(),
    "starts or ends with a space": lambda text: text != text.strip(),
    "has two spaces in a row": lambda text: "  " in text,
    "has a space before punctuation": lambda text: " ." in text or " ," in text or " ?" in text or " !" in text,
    "has a digit": lambda text: bool(_DIGIT.search(text)) if text.isascii() else any(map(str.isdigit, text)),
    "starts with a digit": lambda text: text[:1].isdigit(),
    "ends with a digit": lambda text: text[-1:].isdigit(),
    "has a line break": lambda text: "\n" in text,
    **{f"ends with {mark}": partial(lambda mark, text: text.rstrip().endswith(mark), mark) for mark in ".?!"},
    **{f"has {mark}": partial(lambda mark, text: mark in text, mark) for mark in (*',;:!?"(-', "...")},
}
# Two texts that differ in that style and in nothing else.
_CONTRASTS = {
    **dict.fromkeys(("starts in lower case", "is all lower case", "is all upper case"), ("a b", "A B")),
    "starts or ends with a space": ("a b", " a b "),
    "has two spaces in a row": ("a b", "a  b"),
    "has a space before punctuation": ("a b.", "a b ."),
    "has a line break": ("a b", "a\nb"),
}


@dataclass(frozen=True)
class Style(Cue):
    """Punctuation and case."""

    kind = "style"
    form = "formatting"

    @property
    def spec(self) -> str:
        return "style"

    @classmethod
    def audited(cls, examples: Examples) -> list[Self]:
        return [cls()]

    def view(self, examples: Examples) -> View:
        def measure(table: Examples) -> Measurements:
            return {
                Feature(column, style, f"{column} {style}"): np.fromiter(map(test, texts), bool, len(texts))
                for column, texts in zip(examples.columns.texts, table.sides, strict=True)
                for style, test in _STYLES.items()
            }

        return measured_view(examples, measure)

    def is_erased(self, feature: Feature, erased_styles: Collection[str]) -> bool:
        return feature.key in erased_styles


@dataclass(frozen=True)
class Misspellings(Cue):
    """The share of each text's words that are misspelt."""

    kind = "spelling"
    form = "formatting"
    is_slow_to_measure = True

    @property
    def spec(self) -> str:
        return "style:spelling"

    @classmethod
    def audited(cls, examples: Examples) -> list[Self]:
        return [cls()]

    def view(self, examples: Examples) -> View:
        spelling = Spelling(examples)

        def shares(split: WordIds) -> np.ndarray:
            misspelt = np.bincount(split.rows, split.where(spelling.is_misspelt), len(split.lengths))
            return np.asarray(np.ceil(100 * misspelt / split.lengths.clip(1)))

        def measure(table: Examples) -> Measurements:
            sides = zip(examples.columns.texts, table.sides, strict=True)
            return {
                Feature(name, "misspelt", f"% misspelt in {name}"): shares(word_ids(texts)) for name, texts in sides
            }

        return measured_view(examples, measure)


def erased_styles(encode: Callable[[str], list[int]]) -> set[str]:
    """The styles that a tokenizer erases, as an uncased one does case."""
    return {style for style, (first, second) in _CONTRASTS.items() if encode(first) == encode(second)}
