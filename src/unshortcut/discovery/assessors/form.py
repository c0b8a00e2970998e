"""A cue's form as evidence: formatting, a template or a word in a fixed place is likely an artefact."""

from collections import Counter
from collections.abc import Sequence
from statistics import mean

import regex

from unshortcut.arrays import Indices
from unshortcut.cues.kinds import Phrase
from unshortcut.cues.matcher import Word, words
from unshortcut.cues.spans import Pattern, Surroundings, grow, surroundings
from unshortcut.data import Examples
from unshortcut.discovery.assessors.base import Assessor, Evidence, Suspect
from unshortcut.edits.pairs.rewrites import NEGATIONS

_SUSPICION = 0.7  # a tag or a length can be what the label means, so form alone is never sure
FORMATTING = Evidence("formatting", _SUSPICION)
TEMPLATE = Evidence("template", _SUSPICION)
FIXED_PLACE = Evidence("fixed place", _SUSPICION)
_FEWEST = 10
_USUAL = 0.8
_MARKS = regex.compile(r"[\p{P}<>=|~^+]+")
_MARKUP = {"br", "http", "https", "www", "nbsp", "quot", "href"}


class Form(Assessor):
    def assess(self, suspect: Suspect) -> Evidence | None:
        if isinstance(suspect.cue, Phrase) and suspect.rows is not None and suspect.cue.text not in NEGATIONS:
            texts = sample_texts(self.examples, suspect.column, suspect.rows)
            return _why_artefact(grow(suspect.cue.text, texts), texts)
        return Evidence(suspect.cue.form, _SUSPICION) if suspect.cue.form else None


def sample_texts(examples: Examples, column: str, rows: Indices) -> list[str]:
    """Enough of these rows' texts to show a pattern."""
    texts = examples.column(column)
    return [texts[row] for row in rows[:: len(rows) // 40 + 1].tolist()]


def _why_artefact(pattern: Pattern, texts: Sequence[str]) -> Evidence | None:
    """`texts` have the pattern. None means that it is likely part of what they say."""
    if all(_MARKS.fullmatch(word) or word in _MARKUP for word in words(pattern.phrase)):
        return FORMATTING
    around = [sides for text in texts if (sides := _around(pattern, text))]
    # A text that is little more than its pattern would say nothing without it.
    if len(around) < _FEWEST or mean(len(before) + len(after) >= 3 for before, after in around) < _USUAL:
        return None
    steps = [step for step in (*pattern.before, *pattern.after) if not _MARKS.fullmatch(step)]
    if pattern.has_slot and len(pattern.before + pattern.after) >= 2:
        return TEMPLATE
    for outer, inner in (zip(*around, strict=True), zip(*(sides[::-1] for sides in around), strict=True)):
        at_edge = mean(sum(not _MARKS.fullmatch(word.key) for word in side) == 0 for side in outer) >= _USUAL
        if at_edge and _is_set_off(pattern, [side[0] for side in inner if side]):
            return FIXED_PLACE
    return TEMPLATE if len(steps) + len(words(pattern.phrase)) >= 4 else None


def _around(pattern: Pattern, text: str) -> Surroundings | None:
    """Of the use that is nearest to an edge."""
    spans = pattern.spans(text)
    return surroundings(text, min(spans, key=lambda span: min(span[0], len(text) - span[1])), 10) if spans else None


def _is_set_off(pattern: Pattern, neighbours: list[Word]) -> bool:
    """Whether the rest of the text is whole without it. In "It was terrible", a few verbs always lead to it."""
    is_bracketed = any(step in "()[]|" for step in (*pattern.before, *pattern.after))
    if (
        is_bracketed
        or mean(bool(_MARKS.fullmatch(word.key)) or word.text[0].isupper() for word in neighbours) >= _USUAL
    ):
        return True
    return sum(count for _, count in Counter(word.key for word in neighbours).most_common(3)) < len(neighbours) / 2
