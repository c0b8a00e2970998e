"""Small changes of one text, of which edits are made."""

import math
import random
import re
from collections.abc import Sequence

from unshortcut.cues.matcher import Span, located_words, words
from unshortcut.cues.spans import Finder

Pieces = list[tuple[float, str]]  # phrases, each with its relative position in a text from 0 to 1

REACH = 500  # characters within which a word is put in or taken out, since a model may never read further
_NEAR = 200  # characters from a cue, within which its control is made
_GAP = re.compile(r"(?<=\S)\s")


def join(pieces: list[str]) -> str:
    """Close the gaps between pieces of a text, with no doubled space and no two words run together."""
    text = pieces[0]
    for piece in pieces[1:]:
        if not piece or (text and piece[0].isspace()):
            text = text.rstrip() + piece
        elif not text:
            text = piece.lstrip()
        else:
            would_merge = words(text[-4:] + piece[:4]) != words(text[-4:]) + words(piece[:4])
            text += f" {piece}" if would_merge else piece
    return text


def take_out(matcher: Finder, text: str) -> tuple[str, Pieces]:
    """The text without the phrases, and the phrases."""
    spans: list[tuple[int, int]] = []
    for start, stop in matcher.spans(text):
        start = len(text[:start].rstrip())  # the space before a phrase goes with it
        spans.append((spans.pop()[0] if spans and start <= spans[-1][1] else start, stop))
    bare = ""
    taken = []
    end = 0
    for start, stop in spans:
        bare += text[end:start]
        end = stop if start else len(text) - len(text[stop:].lstrip())  # at the start, the space after it does
        taken.append((len(bare), text[start:end]))
    bare += text[end:]
    return bare, [(place / max(len(bare), 1), piece) for place, piece in taken]


def put_in(text: str, taken: Pieces) -> str:
    original = text
    size = len(text)
    for position, piece in reversed(taken):
        place = _nearest_gap(original, position * size) if position else 0
        text = text[:place] + piece + text[place:]
    return text


def _nearest_gap(text: str, place: float) -> int:
    found = _GAP.search(text, math.ceil(place))
    following = found.start() if found else len(text)
    earlier = [gap.start() for gap in _GAP.finditer(text, max(int(2 * place) - following, 0), math.ceil(place))]
    return min([*earlier[-1:], following], key=lambda gap: abs(gap - place))


def in_case_of(old: str, new: str) -> str:
    if old.isupper() and len(old) > 1:
        return new.upper()
    return new[0].upper() + new[1:] if old[0].isupper() else new


def place_for_term(text: str, draw: random.Random) -> int:
    return draw.choice(
        [0, *(word.end for word in located_words(text[:REACH]) if not text[word.end : word.end + 1].strip())]
    )


def inserted(text: str, place: int, term: str) -> str:
    return f"{text[:place]} {term}{text[place:]}" if place else f"{term} {text}"


def with_word_repeated(text: str, draw: random.Random) -> str:
    place = place_for_term(text, draw)
    near = text[:place].split() or text.split()
    return inserted(text, place, near[-1]) if near else text


def words_in(text: str, spans: Sequence[Span]) -> int:
    return sum(len(words(text[start:end])) for start, end in spans)


def stretch_outside(text: str, spans: Sequence[Span], draw: random.Random) -> Span | None:
    """As many words in a row as the spans have, outside them; or fewer, where the text has no such stretch."""
    stretches: list[list[Span]] = [[]]
    first = text.rfind(" ", 0, max(spans[0][0] - _NEAR, 0)) + 1
    last = spans[0][1] + _NEAR
    near = [span for span in spans if span[0] < last]
    for word in located_words(text, first, last):
        if any(start < word.end and word.start < end for start, end in near):
            stretches.append([])
        else:
            stretches[-1].append((word.start, word.end))
    size = min(words_in(text, spans), max(map(len, stretches)))
    if not size:
        return None
    return draw.choice(
        [
            (stretch[start][0], stretch[start + size - 1][1])
            for stretch in stretches
            for start in range(len(stretch) - size + 1)
        ]
    )


def some_words(text: str, size: int, place: str | None, draw: random.Random) -> str:
    """So many words in a row from a text: its first, its last, or any."""
    text = text[-REACH:] if place == "end" else text[:REACH]
    parts = located_words(text)
    if not parts:
        return ""
    size = min(max(size, 1), len(parts))
    first = {"start": 0, "end": len(parts) - size}.get(place or "", draw.randrange(len(parts) - size + 1))
    return text[parts[first].start : parts[first + size - 1].end]


def replaced(text: str, spans: Sequence[Span], new: Sequence[str]) -> str:
    for (start, end), piece in zip(reversed(spans), reversed(new), strict=True):
        text = text[:start] + piece + text[end:] if piece else join([text[:start], text[end:]])
    return text
