"""Words, for the models and statistics that don't use an encoder's tokenizer."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_PICTURES = r"\p{Extended_Pictographic}\p{Regional_Indicator}"
_ENDINGS = r"n't\b|'(?:s|re|ve|ll|d|m)\b"
_WORD = regex.compile(rf"{_ENDINGS}|(?=[{_UNSPACED}{_PICTURES}])\X|[\w--[{_UNSPACED}]]+|\S", regex.V1)
_ASCII_WORD = re.compile(rf"{_ENDINGS}|\w+|\S")  # the same, and three times as fast


def words(text: str) -> list[str]:
    """Lower-cased words and marks. "n't" and each emoji are words, as is each character of an unspaced script."""
    text = folded(text).replace("n't", " n't")
    return (_ASCII_WORD if text.isascii() else _WORD).findall(text)


def folded(text: str) -> str:
    """Each of a text's `words` is a substring of this."""
    return text.casefold().replace("\u2019", "'")


def pattern(*phrases: str) -> Any:
    """Finds any of the phrases as `words` would: whole words, in any case, with either apostrophe."""
    return regex.compile("|".join(map(_expression, phrases)), regex.IGNORECASE | regex.FULLCASE)


def _expression(phrase: str) -> str:
    parts = phrase.split(" ")
    body = r"\s*".join(regex.escape(part).replace("'", "['\u2019]") for part in parts)
    start = r"(?<!\w)" if parts[0] != "n't" and len(words(f"a{parts[0]}")) == 1 else ""
    end = r"(?:(?=n['\u2019]t)|(?!\w))" if len(words(f"{parts[-1]}a")) == 1 else ""
    return f"{start}{body}{end}"


def overlap_features(first: Sequence[Hashable], second: Sequence[Hashable]) -> tuple[float, float, float, float]:
    """The second text is a span of the first; all its words are in the first; the share that are; the length gap."""
    present = set(first)
    share = sum(word in present for word in second) / max(len(second), 1)
    span = share == 1 and any(
        first[at : at + len(second)] == second for at, word in enumerate(first) if word == second[0]
    )
    return float(span), float(share == 1), share, math.log(max(len(first) - len(second), 1))
