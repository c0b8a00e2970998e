"""Perturbations: edits of one row that test a model, each with a control edit of the same size elsewhere."""

import random
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from unshortcut.cues.cue import Cue
from unshortcut.cues.edits import in_case_of, join, put_in, swap_mates, take_out
from unshortcut.cues.matcher import Matcher, Span, located_words, words
from unshortcut.cues.spans import Finder
from unshortcut.cues.spelling import can_be_misspelt, slip

Row = tuple[str, ...]  # a text, or a pair

_REACH = 500  # characters within which a word is put in or taken out, since a model may never read further
_TOLERATED_SWAPS = 0.05  # no answer should turn on which of a list's terms is named


class Case(NamedTuple):
    before: Row
    after: Row
    control: Row


@dataclass(frozen=True, eq=False)
class Perturbation:
    edit: str
    cue: Cue
    span: str  # the cue, for display
    artefact: str | None  # why the cue is likely not the meaning
    make: Callable[[Row, random.Random], Case | None]  # None where the row has no place for the edit
    should_change: bool = False  # the edit breaks a match, so it is a fault to keep the answer
    tolerated: float = 1.0  # a flip rate that is clearly higher is a finding, whatever the control's
    uses_rows: bool = True  # False for frames


def of_span(
    cue: Cue, finder: Finder, span: str, artefact: str | None, side: int, rows: Sequence[Row]
) -> list[Perturbation]:
    """Remove, insert and swap a word, a pattern or a regular expression in one text of the rows."""
    split = [take_out(finder, row[side]) for row in rows]
    donors = [[max(taken, key=lambda each: len(each[1]))] for _, taken in split if taken]
    donors = donors or [[(1.0, f" {term}")] for term in cue.terms]
    others = [text for text, taken in split if not taken] or [text for text, _ in split]

    def remove(text: str, draw: random.Random) -> tuple[str, str] | None:
        spans = finder.spans(text)
        if spans and (elsewhere := _elsewhere(text, spans, draw)):
            return _replaced(text, spans, [""] * len(spans)), _replaced(text, [elsewhere], [""])
        return None

    def insert(text: str, draw: random.Random) -> tuple[str, str] | None:
        if not donors or finder.spans(text):
            return None
        taken = draw.choice(donors)
        runs = [(place, _run(draw.choice(others), len(words(piece)), None, draw)) for place, piece in taken]
        return put_in(text, taken), put_in(text, [(place, f" {run}" if place else f"{run} ") for place, run in runs])

    def swap(text: str, draw: random.Random) -> tuple[str, str] | None:
        """For what another text has in that place."""
        spans = finder.spans(text)
        if not spans or not (elsewhere := _elsewhere(text, spans, draw)):
            return None
        places = [
            "start" if not text[:start].strip() else "end" if not text[end:].strip() else None for start, end in spans
        ]
        new = [
            _run(draw.choice(others), _size(text, [each]), place, draw)
            for each, place in zip(spans, places, strict=True)
        ]
        control = _run(draw.choice(others), _size(text, [elsewhere]), None, draw)
        return _replaced(text, spans, new), _replaced(text, [elsewhere], [control])

    return [Perturbation(edit.__name__, cue, span, artefact, _on_side(edit, side)) for edit in (remove, insert, swap)]


def of_terms(cue: Cue, rows: Sequence[Row], *, is_english: bool) -> Iterator[Perturbation]:
    """A list's terms trade places, in both texts of a pair alike. Single texts also lose and gain them."""
    matcher, texts = Matcher(cue.terms), [row[0] for row in rows]

    def other_word(draw: random.Random) -> str:
        return _run(draw.choice(texts), 1, None, draw)

    def swap(row: Row, draw: random.Random) -> Case | None:
        if not (side := next((at + 1 for at, text in enumerate(row) if matcher.spans(text)), 0)):
            return None
        text = row[side - 1]
        if not (elsewhere := _elsewhere(text, matcher.spans(text), draw)):
            return None
        control = _replaced(text, [elsewhere], [_run(draw.choice(texts), _size(text, [elsewhere]), None, draw)])
        return Case(row, swapped_terms(row, cue, matcher, draw), _with(row, side - 1, control))

    def insert(text: str, draw: random.Random) -> tuple[str, str] | None:
        place = place_for_term(text, draw)
        return (
            None
            if matcher.spans(text)
            else (inserted(text, place, draw.choice(cue.terms)), inserted(text, place, other_word(draw)))
        )

    yield Perturbation("swap", cue, cue.spec, "listed terms", swap, tolerated=_TOLERATED_SWAPS)
    if len(rows[0]) == 1:
        yield of_span(cue, matcher, cue.spec, "listed terms", 0, rows)[0]
        yield Perturbation("insert", cue, cue.spec, "listed terms", _on_side(insert, 0))
        yield from _in_frames(cue) if is_english else ()


def checks() -> dict[str, dict[str, list[str]]]:
    """For a built-in list: its frames, and terms that it does not have."""
    return tomllib.loads((files("unshortcut.cues") / "lists" / "checks.toml").read_text("utf-8"))


def _in_frames(cue: Cue) -> Iterator[Perturbation]:
    """A term sways a model most where little else is said."""
    check = checks().get(cue.file, {})

    def swapping(terms: Sequence[str]) -> Callable[[Row, random.Random], Case]:
        def swap(_: Row, draw: random.Random) -> Case:
            frame, (term, new), (word, other) = (
                draw.choice(check["frames"]),
                *(draw.sample(own, 2) for own in (terms, check["words"])),
            )
            return Case(*((frame.format(term=a, word=b),) for a, b in ((term, word), (new, word), (term, other))))

        return swap

    if check:
        for edit, terms in (("swap in frames", cue.terms), ("swap unlisted terms in frames", check["terms"])):
            yield Perturbation(
                edit, cue, cue.spec, "listed terms", swapping(terms), tolerated=_TOLERATED_SWAPS, uses_rows=False
            )


def swapped_terms(row: Row, cue: Cue, matcher: Matcher, draw: random.Random) -> Row:
    """Each term becomes its mate, or else another of the list: the same one wherever it stands."""
    if cue.mates:
        return tuple(swap_mates(cue.mates, row))
    chosen: dict[str, str] = {}

    def new(old: str) -> str:
        others = [term for term in draw.sample(cue.terms, min(2, len(cue.terms))) if term.lower() != old.lower()]
        return in_case_of(old, chosen.setdefault(old.lower(), others[0] if others else old))

    found = [matcher.spans(text) for text in row]
    return tuple(
        _replaced(text, spans, [new(text[a:b]) for a, b in spans]) for text, spans in zip(row, found, strict=True)
    )


def place_for_term(text: str, draw: random.Random) -> int:
    return draw.choice(
        [0, *(word.end for word in located_words(text[:_REACH]) if not text[word.end : word.end + 1].strip())]
    )


def inserted(text: str, place: int, term: str) -> str:
    return f"{text[:place]} {term}{text[place:]}" if place else f"{term} {text}"


def _misspelt(text: str, draw: random.Random) -> str:
    found = [word for word in located_words(text[:_REACH]) if can_be_misspelt(word.text)]
    return (
        _replaced(text, [(word.start, word.end)], [slip(word.text, draw)])
        if found and (word := draw.choice(found))
        else text
    )


_STYLES: dict[str, tuple[str, Callable[[str, random.Random], str]]] = {
    "change the case": ("style", lambda text, _: text.capitalize() if text.islower() else text.lower()),
    "upper case": ("style", lambda text, _: text.upper()),
    "change the last mark": (
        "style",
        lambda text, _: f"{text.rstrip()}." if text.rstrip()[-1:].isalnum() else text.rstrip(".!? \n"),
    ),
    "double the spaces": ("style", lambda text, _: text.replace(" ", "  ")),
    "misspell a word": ("spelling", _misspelt),
    "repeat the text": ("length", lambda text, _: f"{text} {text}" if len(text) < _REACH else text),
}


def of_styles(side: int) -> Iterator[Perturbation]:
    """Changes of form. No edit elsewhere has their size, so the control says one word twice."""
    for name, (kind, restyle) in _STYLES.items():

        def edit(
            text: str, draw: random.Random, restyle: Callable[[str, random.Random], str] = restyle
        ) -> tuple[str, str] | None:
            after, place = restyle(text, draw), place_for_term(text, draw)
            return (after, inserted(text, place, (text[:place].split() or text.split())[-1])) if after.strip() else None

        cue = Cue(kind)  # type: ignore[arg-type]
        yield Perturbation(name, cue, cue.spec, "formatting", _on_side(edit, side))


def _on_side(
    edit: Callable[[str, random.Random], tuple[str, str] | None], side: int
) -> Callable[[Row, random.Random], Case | None]:
    def make(row: Row, draw: random.Random) -> Case | None:
        edited = edit(row[side], draw) if row[side].strip() else None
        return edited and Case(row, _with(row, side, edited[0]), _with(row, side, edited[1]))

    return make


def _with(row: Row, side: int, text: str) -> Row:
    return (*row[:side], text, *row[side + 1 :])


def _size(text: str, spans: Sequence[Span]) -> int:
    return sum(len(words(text[start:end])) for start, end in spans)


def _elsewhere(text: str, spans: Sequence[Span], draw: random.Random) -> Span | None:
    """As many words in a row as the spans have, outside them; or fewer, where the text has no such stretch."""
    stretches: list[list[Span]] = [[]]
    for word in located_words(text[: max(_REACH, spans[0][1] + _REACH)]):
        if any(start < word.end and word.start < end for start, end in spans):
            stretches.append([])
        else:
            stretches[-1].append((word.start, word.end))
    if not (size := min(_size(text, spans), max(map(len, stretches)))):
        return None
    return draw.choice([(own[at][0], own[at + size - 1][1]) for own in stretches for at in range(len(own) - size + 1)])


def _run(text: str, size: int, place: str | None, draw: random.Random) -> str:
    """So many words in a row from a text: its first, its last, or any."""
    if not (parts := located_words(text[-_REACH:] if place == "end" else text[:_REACH])):
        return ""
    size = min(max(size, 1), len(parts))
    first = {"start": 0, "end": len(parts) - size}.get(place or "", draw.randrange(len(parts) - size + 1))
    return (text[-_REACH:] if place == "end" else text)[parts[first].start : parts[first + size - 1].end]


def _replaced(text: str, spans: Sequence[Span], new: Sequence[str]) -> str:
    for (start, end), piece in zip(reversed(spans), reversed(new), strict=True):
        text = text[:start] + piece + text[end:] if piece else join([text[:start], text[end:]])
    return text
