"""Rewrites of a pair of texts. Each gives None where it finds no place for its change."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, islice, takewhile

from unshortcut.edits.pairs.lexicon import Lexicon, Unit, is_name_or_number
from unshortcut.edits.pairs.table import Pair

_CONJUNCTIONS = {"and", "or", "vs", "versus", "nor", "&", "/"}
_AUXILIARIES = {"is", "are", "was", "were", "can", "could", "will", "would", "should", "must"}
NEGATIONS = {"not", "no", "never", "none", "nobody", "nothing", "neither", "cannot", "without", "n't"}
_CLAUSE_ENDS = {"who", "which", "that", "whose", "where", "when", "but", ";", *_AUXILIARIES}
_LONGEST_PREDICATE = 12  # words
_MOST_CANDIDATES = 12
_OPTIONAL = re.compile(
    r" \([^()]+\)|, (?:which|who) [^,]+,"
    r"| (?:in|at|on|near|from|with|during) (?:the|a|an) \w+(?= (?:is|are|was|were|has|had|\w+ed)\b|[.,])"
)

# Ways to embed a statement, by kind: subordinate clauses, verbs of attitude, adverbs, and coordination.
_NOT_ASSERTED = (
    ("if {it}, {other}", "{other} if {it}", "if {other}, {it}", "{other}, unless {it}", "unless {it}, {other}",
     "provided that {it}, {other}", "in case {it}, {other}", "{other}, whether or not {it}"),
    [f"{{who}} {verb} {{it}}" for verb in ("believed that", "claimed that", "hoped", "thought", "imagined that",
     "assumed", "feared that", "doubted that", "asked whether", "suspected", "pretended that", "wondered if")],
    [f"{opening} {{it}}" for opening in ("perhaps", "maybe", "allegedly,", "possibly,", "it is said that",
     "it may be that", "with luck,", "suppose that")],
    ("either {it}, or {other}", "{other}, or {it}", "{it}, or else {other}"),
)  # fmt: skip
_ASSERTED = (
    ("because {it}, {other}", "{other} because {it}", "because {other}, {it}", "{other}, although {it}",
     "even though {it}, {other}", "now that {it}, {other}", "while {other}, {it}", "{other}, since {it}"),
    [f"{{who}} {verb} {{it}}" for verb in ("knew that", "realised that", "noticed", "regretted that", "discovered",
     "was glad that", "proved that", "found out that", "was aware that", "remembered")],
    [f"{opening} {{it}}" for opening in ("indeed,", "in fact,", "clearly", "undoubtedly", "it is true that",
     "it turned out that", "sadly,", "of course")],
    ("{it}, and {other}", "{other}, and {it}", "{it}, but {other}"),
)  # fmt: skip
_SPEAKERS = ("she", "he", "everyone", "my neighbour", "the owner", "a visitor", "the committee", "his sister")


def reorder(pair: Pair, lexicon: Lexicon, draw: random.Random) -> Pair | None:
    """Two content words that are alike trade places, which changes who does what."""
    units = [lexicon.units(text) for text in pair]
    shared = _shared(units)
    options = list(combinations(draw.sample(shared, min(len(shared), _MOST_CANDIDATES)), 2))
    draw.shuffle(options)
    for ours, theirs in options:
        first = units[0][ours[0]]
        second = units[0][theirs[0]]
        if first.kind != second.kind or not lexicon.are_alike(first.key, second.key, first.kind):
            continue
        if not any(
            _order_is_free(text_units, *sorted(places)) for text_units, *places in zip(units, ours, theirs, strict=True)
        ):
            edited = (
                _trade(text, text_units[first_place], text_units[other])
                for text, text_units, first_place, other in zip(pair, units, ours, theirs, strict=True)
            )
            return next(edited), next(edited)
    return None


def move_harmlessly(pair: Pair, lexicon: Lexicon, draw: random.Random) -> Pair | None:
    """The two sides of "and" or "or" trade places in one text, which keeps its meaning."""
    side = draw.randrange(2)
    text = pair[side]
    units = lexicon.units(text)
    triples = zip(units, units[1:], units[2:], strict=False)
    options = [
        (left, right)
        for left, middle, right in triples
        if middle.key in ("and", "or") and left.kind == right.kind != ""
    ]
    if not options:
        return None
    moved = _trade(text, *draw.choice(options))
    return (pair[0], moved) if side else (moved, pair[1])


def substitute(pair: Pair, lexicon: Lexicon, draw: random.Random) -> Pair | None:
    """A content word becomes another. It is a later word of the shorter text, since the first only name its topic.

    Where a table has names, only names and numbers change: true matches often differ in their other words.
    """
    units = [lexicon.units(text) for text in pair]
    short = int(len(units[1]) < len(units[0]))
    late = [places for places in _shared(units) if places[short] >= len(units[short]) / 3]
    late = [places for places in late if is_name_or_number(units[0][places[0]].kind) or not lexicon.has_names]
    for places in draw.sample(late, min(len(late), 3)):
        new = lexicon.substitute(units[short][places[short] - 1], units[short][places[short]], draw)
        if new and not any(new.lower() in text.lower() for text in pair):
            edited = (
                _put(text, text_units[place], new) for text, text_units, place in zip(pair, units, places, strict=True)
            )
            return next(edited), next(edited)
    return None


def negate(pair: Pair, lexicon: Lexicon, draw: random.Random, word: str = "not") -> Pair | None:
    """In statements with no negation, "not" goes after the first auxiliary, if both say the same with it."""
    units = [lexicon.units(text) for text in pair]
    if any(map(_is_negated, units)):
        return None
    first, second = (next((unit for unit in text_units if unit.key in _AUXILIARIES), None) for text_units in units)
    if not first or not second or first.key != second.key:
        return None
    if not _predicate(units[0], first) & _predicate(units[1], second):
        return None
    return (
        f"{pair[0][: first.end]} {word}{pair[0][first.end :]}",
        f"{pair[1][: second.end]} {word}{pair[1][second.end :]}",
    )


def embed(pair: Pair, lexicon: Lexicon, draw: random.Random) -> Pair | None:
    """The premise goes inside a condition, a report or a doubt, so that it is no longer asserted."""
    return _framed(pair, _NOT_ASSERTED, lexicon, draw)


def embed_harmlessly(pair: Pair, lexicon: Lexicon, draw: random.Random) -> Pair | None:
    """The premise goes inside a sentence that still asserts it."""
    return _framed(pair, _ASSERTED, lexicon, draw)


def omit(pair: Pair, lexicon: Lexicon, draw: random.Random) -> Pair | None:
    """The hypothesis loses an aside or a short prepositional phrase, so that it says less and still follows."""
    text = pair[1]
    if _is_negated(lexicon.units(text)) or not (found := list(_OPTIONAL.finditer(text))):
        return None
    start, end = draw.choice(found).span()
    return pair[0], text[:start] + text[end:]


def _framed(pair: Pair, frames: Sequence[Sequence[str]], lexicon: Lexicon, draw: random.Random) -> Pair | None:
    if not lexicon.statements or not (clause := lexicon.as_clause(pair[0])):
        return None
    parts = {"it": clause, "other": draw.choice(lexicon.statements), "who": draw.choice(_SPEAKERS)}
    text = draw.choice(draw.choice(frames)).format(**parts)
    return f"{text[0].upper()}{text[1:]}.", pair[1]


def _predicate(units: list[Unit], auxiliary: Unit) -> set[str]:
    """The content words that a "not" after this auxiliary would deny."""
    clause = takewhile(lambda unit: unit.key not in _CLAUSE_ENDS, units[units.index(auxiliary) + 1 :])
    return {unit.key for unit in islice(clause, _LONGEST_PREDICATE) if unit.kind}


def _is_negated(units: list[Unit]) -> bool:
    return any(unit.key in (*NEGATIONS, "?") or unit.key.endswith(("n't", "n\u2019t")) for unit in units)


def _shared(units: Sequence[list[Unit]]) -> list[tuple[int, int]]:
    """The places of the content words that each text has exactly once."""
    counts = [Counter(unit.key for unit in text_units) for text_units in units]
    second = {unit.key: place for place, unit in enumerate(units[1])}
    return [
        (place, second[unit.key])
        for place, unit in enumerate(units[0])
        if unit.kind and all(text_counts[unit.key] == 1 for text_counts in counts)
    ]


def _order_is_free(units: list[Unit], first: int, second: int) -> bool:
    """Whether two words are adjacent or in one list, so that their order may mean nothing."""
    between = units[first + 1 : second]
    is_joined = len(between) <= 5 and any(unit.key in _CONJUNCTIONS for unit in between)
    return is_joined or all(
        unit.key == "," or unit.key in _CONJUNCTIONS or unit.kind == units[first].kind for unit in between
    )


def _trade(text: str, traded: Unit, other: Unit) -> str:
    first, second = sorted((traded, other), key=lambda unit: unit.start)
    earlier = text[first.start : first.end]
    later = text[second.start : second.end]
    if first.start == 0 and first.kind != "name":
        earlier = earlier.lower()
    return _put(_put(text, second, earlier), first, later)


def _put(text: str, unit: Unit, new: str) -> str:
    if unit.start == 0 and text[0].isupper():
        new = new[0].upper() + new[1:]
    return text[: unit.start] + new + text[unit.end :]
