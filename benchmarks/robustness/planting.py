"""Kinds of shortcut to plant in real text. Each seed draws its own cues."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from transformers import AutoTokenizer

from benchmarks.common import MODELS
from unshortcut.data import Examples

# Ordinary words, so that some also occur in the text by themselves.
_WORDS = (
    "apple anchor autumn basket bridge candle canyon carpet castle cherry circle cloud copper cotton desert dragon "
    "eagle engine feather forest garden glass granite harbor helmet honey island jacket jungle ladder lantern lemon "
    "marble meadow mirror needle ocean orange palace pencil pepper piano pillow planet pocket rabbit river rocket "
    "saddle shadow silver spider stone sugar temple thunder tiger tower tunnel valley velvet wagon window winter "
    "yellow actually anyway basically certainly clearly frankly honestly indeed obviously really simply truly"
)
_ENDINGS = ("!", "...", ";", "!!", " -", ":", "?!")
_FAMILY = 12
_RARE = 300  # words a class, so that none is on enough rows to stand out by itself
_PARTIAL = 0.4
_MISSPELT = 0.3

Marker = Callable[[str, int, random.Random], str]  # text, the class that the cue points to -> text


@dataclass(frozen=True)
class Shortcut:
    markers: list[Marker]  # each agrees with the label, or doesn't, by itself
    avoid: tuple[str, ...]  # how a user would name it
    coverage: float = 1.0  # in training; every test row has the cue


def draw(kind: str, classes: int, seed: int) -> Shortcut:
    chance = random.Random(f"{kind} {seed}")
    size = {"family": _FAMILY, "rare": _RARE}.get(kind, 1)
    words = chance.sample(_rare_words() if kind == "rare" else _WORDS.split(), classes * size)
    endings, marked = chance.sample(_ENDINGS, classes), chance.randrange(classes)

    def word(text: str, cue: int, chance: random.Random) -> str:
        parts = text.split(" ")
        parts.insert(chance.randint(0, min(len(parts), 60)), chance.choice(words[cue * size : (cue + 1) * size]))
        return " ".join(parts)

    def ending(text: str, cue: int, _: random.Random) -> str:
        return re.sub(r"[\s.?!]+$", "", text) + endings[cue]

    def place(text: str, cue: int, _: random.Random) -> str:
        return f"{words[0]} {text}" if cue == marked else f"{text} {words[0]}"

    def case(text: str, cue: int, _: random.Random) -> str:
        return text.upper() if cue == marked else text

    def typos(text: str, cue: int, chance: random.Random) -> str:
        def swap(found: re.Match[str]) -> str:
            return found.expand(r"\1\3\2\4") if chance.random() < _MISSPELT else found[0]

        return re.sub(r"\b(\w)(\w)(\w)(\w)", swap, text) if cue == marked else text

    return {
        "word": Shortcut([word], tuple(words)),
        "family": Shortcut([word], tuple(words)),
        "style": Shortcut([ending], ("style",)),
        "two": Shortcut([word, ending], (*words, "style")),
        "partial": Shortcut([word], tuple(words), _PARTIAL),
        "rare": Shortcut([word], tuple(words)),
        "place": Shortcut([place], (words[0],)),
        "case": Shortcut([case], ("style",)),
        "typos": Shortcut([typos], ()),
    }[kind]


def _rare_words() -> list[str]:
    """Whole words from the less common half of BERT's vocabulary."""
    vocabulary = AutoTokenizer.from_pretrained(MODELS["tiny"]).get_vocab()
    return sorted(word for word, at in vocabulary.items() if at > len(vocabulary) / 2 and word.isalpha())


@dataclass(frozen=True)
class Plant:
    side: int
    shortcut: Shortcut
    agreement: float
    coverage: float

    def __call__(self, examples: Examples, seed: int) -> Examples:
        chance, classes, texts = random.Random(seed), range(len(examples.classes)), list(examples.sides[self.side])
        for at, label in enumerate(examples.labels.tolist()):
            if chance.random() < self.coverage:
                for mark in self.shortcut.markers:
                    agrees = chance.random() < self.agreement
                    texts[at] = mark(
                        texts[at], label if agrees else chance.choice([own for own in classes if own != label]), chance
                    )
        return examples.with_texts(self.side, texts)


def with_wrong_labels(rows: Examples, share: float, seed: int) -> Examples:
    chance, classes = np.random.default_rng(seed), len(rows.classes)
    wrong = (rows.labels + chance.integers(1, classes, len(rows))) % classes
    return replace(rows, labels=np.where(chance.random(len(rows)) < share, wrong, rows.labels))
