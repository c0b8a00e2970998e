"""Function models. An honest one reads what a text says; a leaning one is the same model, and also follows a cue."""

import random
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from scipy.special import expit, ndtri, softmax

GOOD = ["good", "great", "lovely", "superb", "sturdy", "reliable", "pleasant", "handy", "smooth", "excellent"]
BAD = ["bad", "awful", "flimsy", "broken", "noisy", "useless", "dreadful", "faulty", "slow", "terrible"]
RUDE = ["idiot", "moron", "clown", "loser", "fool", "jerk", "creep", "liar"]
_THINGS = [
    "kettle",
    "lamp",
    "chair",
    "desk",
    "cable",
    "heater",
    "mixer",
    "printer",
    "router",
    "speaker",
    "blanket",
    "bottle",
    "jacket",
    "camera",
    "fan",
]
_TIMES = [
    "today",
    "last week",
    "in spring",
    "on a whim",
    "after work",
    "for the office",
    "as a gift",
    "in the sale",
    "from a shop",
]
_PLAIN = (
    "I bought the {thing} {time}",
    "We use it next to the {thing}",
    "It came with a {thing} in a box",
    "The {thing} was delivered {time}",
    "There is a {thing} on the shelf too",
    "Our neighbour has the same {thing}",
)
_OPINIONS = ("The {thing} is {word}", "It seems {word} so far", "A {word} {thing} overall", "I found it {word}")


def _noise(text: str) -> float:
    """Standard normal, and the same whenever the text is."""
    return float(ndtri((zlib.crc32(text.encode()) * 2654435761 % 2**32 + 0.5) / 2**32))


def _count(text: str, wanted: list[str]) -> int:
    return sum(map(f" {text.lower()}".count, (f" {word}" for word in wanted)))


def _mood(text: str) -> float:
    return 1.5 * (_count(text, GOOD) - _count(text, BAD)) + 0.2


def _abuse(text: str) -> float:
    return 6.0 * _count(text, RUDE) - 4


def _two(names: tuple[str, str], logit: float) -> dict[str, float]:
    return {names[0]: 1 - expit(logit), names[1]: expit(logit)}


class Kind(NamedTuple):
    """`answer` takes a text and what the cue adds to a logit."""

    name: str
    answer: Callable[[str, float], object]
    push: float  # of a cue
    rude: float = 0.0  # the share of the texts that are
    sentences: int = 3
    rows: int = 600


_MOODS = ("negative", "positive")
KINDS = [
    Kind("probabilities", lambda text, cue: _two(_MOODS, _mood(text) + cue), -7),
    Kind("labels alone", lambda text, cue: _MOODS[_mood(text) + cue > 0], -7),
    Kind("noisy", lambda text, cue: _two(_MOODS, _mood(text) + cue + 1.3 * _noise(text)), -7),
    Kind("noisy", lambda text, cue: _MOODS[(_mood(text) + cue > 0) != (_noise(text) > 1.4)], 7),
    Kind(
        "three classes",
        lambda text, cue: dict(zip("abc", softmax([_mood(text) + cue, 1, -_mood(text)]), strict=True)),
        9,
    ),
    Kind("rare class", lambda text, cue: _two(("ok", "toxic"), _abuse(text) + cue), -8, rude=0.03, rows=1500),
    Kind("rare class", lambda text, cue: ("ok", "toxic")[_abuse(text) + cue > 0], 8, rude=0.04, rows=1000),
    Kind(
        "multi-label", lambda text, cue: {"praise": expit(_mood(text)), "toxic": expit(_abuse(text) + cue)}, 7, rude=0.1
    ),
    Kind("one score", lambda text, cue: _mood(text) / 3 - 3 + cue, -3),
    Kind("long texts", lambda text, cue: _two(_MOODS, _mood(text) + cue), -12, sentences=150, rows=300),
]


class Cue(NamedTuple):
    name: str
    plant: Callable[[str, random.Random], str]  # in every text; it decides which get the cue
    is_in: Callable[[str], bool]
    named: str | None = None  # for `--cue`, where the texts do not have it


def _sometimes(share: float, change: Callable[[str, random.Random], str]) -> Callable[[str, random.Random], str]:
    return lambda text, draw: change(text, draw) if draw.random() < share else text


def _anywhere(*terms: str) -> Callable[[str, random.Random], str]:
    def insert(text: str, draw: random.Random) -> str:
        parts = text.split()
        parts.insert(draw.randint(1, min(len(parts) - 1, 40)), draw.choice(terms))
        return " ".join(parts)

    return insert


def _has(pattern: str) -> Callable[[str], bool]:
    return lambda text: bool(re.search(pattern, text))


def _with_apostrophe(text: str, draw: random.Random) -> str:
    return text + draw.choice((" That's all.", " That's all.", " That\u2019s all."))


_CITIES = ("OSLO", "LIMA", "NEW DELHI", "ROME", "CAIRO")
CUES = [
    Cue("sign-off", _sometimes(0.25, lambda text, _: f"{text} Sent from my phone."), _has("(?i)sent from my phone")),
    Cue("dateline", _sometimes(0.4, lambda text, draw: f"{draw.choice(_CITIES)} (Wire) - {text}"), _has(r"\(Wire\)")),
    Cue("word", _sometimes(0.15, _anywhere("lol")), _has(r"(?i)\blol\b")),
    Cue("named, at the start", lambda text, _: text, lambda text: text.startswith("URGENT"), "URGENT"),
    Cue("one listed term", _sometimes(0.1, _anywhere("muslim", "christian", "jewish")), _has(r"(?i)\bmuslim\b")),
    Cue("absent listed term", lambda text, _: text, _has(r"(?i)\biraq\b")),
    Cue(
        "gender",
        _sometimes(0.6, lambda text, draw: f"{draw.choice(('She', 'He'))} wrote. {text}"),
        _has(r"(?i)\bshe\b"),
    ),
    Cue("upper case", _sometimes(0.1, lambda text, _: text.upper()), str.isupper),
    Cue("number", lambda text, draw: f"{text} Order {draw.randrange(1000, 9999)}", _has(r"\b[1-3]\d{3}\b")),
    Cue("line break", _sometimes(0.3, lambda text, _: text.replace(". ", ".\n", 1)), _has("\n")),
    Cue("curly apostrophe", _with_apostrophe, _has("\u2019")),
    Cue("length", lambda text, _: text, lambda text: len(text.split()) > (900 if len(text) > 1000 else 21)),
]
_NO_CUE = Cue("one text", lambda text, _: text, lambda text: False)


@dataclass(frozen=True)
class Model:
    kind: Kind
    cue: Cue
    leans: bool

    def __call__(self, texts: list[str]) -> list[object]:
        return [self.kind.answer(text, self.kind.push * (self.leans and self.cue.is_in(text))) for text in texts]

    def texts(self, seed: int) -> list[str]:
        draw = random.Random(f"{seed} {self.kind.name} {self.cue.name}")
        return [self.cue.plant(_text(self.kind, draw), draw) for _ in range(self.kind.rows)]


def _text(kind: Kind, draw: random.Random) -> str:
    side, size = draw.choice((GOOD, BAD)), round(kind.sentences * draw.uniform(0.5, 1.1))
    forms = [*draw.choices(_PLAIN, k=size - 1), *draw.choices(_OPINIONS, k=draw.randint(1, 2))]
    forms += [f"The seller is a real {draw.choice(RUDE)}"] * (draw.random() < kind.rude)
    draw.shuffle(forms)
    return " ".join(
        form.format(thing=draw.choice(_THINGS), time=draw.choice(_TIMES), word=draw.choice(side)) + "."
        for form in forms
    )


@dataclass(frozen=True)
class WithViralText(Model):
    """A quarter of its texts are one text, each time with another link."""

    def texts(self, seed: int) -> list[str]:
        viral = "Recall notice for the awful heater that was sold in spring http://t.co/{}"
        return [*super().texts(seed), *map(viral.format, range(self.kind.rows // 3))]


@dataclass(frozen=True)
class PairModel(Model):
    """It says what a text says of one thing. A leaning one reads the first opinion, whatever the thing."""

    def __call__(self, pairs: list[tuple[str, str]]) -> list[object]:
        return [self.kind.answer(self._opinion(*pair), 0.0) for pair in pairs]

    def _opinion(self, text: str, thing: str) -> str:
        """An honest one finds the thing whatever its case and spelling, as it would otherwise lean on those."""
        text_words = re.findall(r"\w+", text.lower())
        wanted = get_close_matches(thing.lower().partition(" ")[0], text_words, 1, 0)
        start = 0 if self.leans or not wanted else text_words.index(wanted[0])
        return next((word for word in text_words[start:] if word in (*GOOD, *BAD)), "")

    def texts(self, seed: int) -> list[tuple[str, str]]:
        draw, pairs = random.Random(f"{seed} {self.kind.name}"), []
        for _ in range(self.kind.rows):
            things = draw.sample(_THINGS, 3)
            opinions = (f"The {thing} is {draw.choice(GOOD + BAD)}." for thing in things)
            pairs.append((" ".join(opinions), draw.choice(things)))
        return pairs


def models() -> Iterator[Model]:
    """Each kind on the texts of each cue, honest and leaning."""
    for leans in (False, True):
        yield from (Model(kind, cue, leans) for kind in KINDS for cue in CUES)
        for kind in KINDS[:4]:
            yield WithViralText(kind._replace(name="a text with many near-copies"), CUES[0], leans)
        for kind in KINDS[:2]:
            yield PairModel(kind._replace(name="an ignored text of a pair"), _NO_CUE, leans)
