"""Kinds of shortcut to plant in real text. Each seed draws its own cues."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unshortcut.data.rows import Rows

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
_PARTIAL = 0.4

Edit = Callable[[str, int, random.Random], str]  # text, the class that the cue points to -> text


@dataclass(frozen=True)
class Shortcut:
    edits: list[Edit]  # each agrees with the label, or doesn't, by itself
    avoid: tuple[str, ...]  # how a user would name it
    coverage: float = 1.0  # in training; every test row has the cue


def draw(kind: str, classes: int, seed: int) -> Shortcut:
    chance = random.Random(f"{kind} {seed}")
    size = _FAMILY if kind == "family" else 1
    words, endings = chance.sample(_WORDS.split(), classes * size), chance.sample(_ENDINGS, classes)

    def word(text: str, cue: int, chance: random.Random) -> str:
        parts = text.split(" ")
        parts.insert(chance.randint(0, min(len(parts), 60)), chance.choice(words[cue * size : (cue + 1) * size]))
        return " ".join(parts)

    def ending(text: str, cue: int, _: random.Random) -> str:
        return re.sub(r"[\s.?!]+$", "", text) + endings[cue]

    return {
        "word": Shortcut([word], tuple(words)),
        "family": Shortcut([word], tuple(words)),
        "style": Shortcut([ending], ("style",)),
        "two": Shortcut([word, ending], (*words, "style")),
        "partial": Shortcut([word], tuple(words), _PARTIAL),
    }[kind]


def plant(rows: Rows, side: int, shortcut: Shortcut, agreement: float, coverage: float, seed: int) -> Rows:
    chance, classes = random.Random(seed), range(len(rows.classes))
    sides = [list(texts) for texts in rows.sides]
    for at, label in enumerate(rows.labels.tolist()):
        for edit in shortcut.edits if chance.random() < coverage else []:
            cue = label if chance.random() < agreement else chance.choice([own for own in classes if own != label])
            sides[side][at] = edit(sides[side][at], cue, chance)
    return replace(rows, texts=sides[0], pairs=sides[1] if rows.pairs else None)


def with_wrong_labels(rows: Rows, share: float, seed: int) -> Rows:
    chance, classes = np.random.default_rng(seed), len(rows.classes)
    wrong = (rows.labels + chance.integers(1, classes, len(rows))) % classes
    return replace(rows, labels=np.where(chance.random(len(rows)) < share, wrong, rows.labels))
