"""A cue's form as a sign: formatting, a template or a word in a fixed place is likely an artefact."""

from collections import Counter
from collections.abc import Sequence
from statistics import mean

import regex

from unshortcut.arrays import Indices
from unshortcut.cues.matcher import Word, words
from unshortcut.cues.spans import Pattern, Surroundings, grow, surroundings
from unshortcut.data import Examples
from unshortcut.discovery import thresholds
from unshortcut.discovery.assessors.base import Assessor, Suspect
from unshortcut.discovery.decision import Sign, SignKind
from unshortcut.edits.pairs.rewrites import NEGATIONS

_FORMATTING = Sign(SignKind.FORMATTING, "formatting", thresholds.FORM)
_TEMPLATE = Sign(SignKind.SET_APART, "template", thresholds.FORM)
_FIXED_PLACE = Sign(SignKind.SET_APART, "fixed place", thresholds.FORM)

_SAMPLED_TEXTS = 40
_FEWEST_TEXTS = 10
_USUAL = 0.8  # the share of the texts that makes a habit
_SURROUNDING_WORDS = 10  # that are read on each side
_FEWEST_OTHER_WORDS = 3
_FEWEST_TEMPLATE_WORDS = 4
_MARKS = regex.compile(r"[\p{P}<>=|~^+]+")
_MARKUP = {"br", "http", "https", "www", "nbsp", "quot", "href"}


class Form(Assessor):
    def assess(self, suspect: Suspect) -> Sign | None:
        cue = suspect.cue
        if cue.phrase and suspect.rows is not None and cue.phrase not in NEGATIONS:
            texts = sample_texts(self.examples, suspect.column, suspect.rows)
            return _sign_of_pattern(grow(cue.phrase, texts), texts)
        return Sign(SignKind.FORMATTING, cue.form, thresholds.FORM) if cue.form else None


def sample_texts(examples: Examples, column: str, rows: Indices) -> list[str]:
    """Enough of these rows' texts to show a pattern."""
    texts = examples.column(column)
    step = len(rows) // _SAMPLED_TEXTS + 1
    return [texts[row] for row in rows[::step].tolist()]


def _sign_of_pattern(pattern: Pattern, texts: Sequence[str]) -> Sign | None:
    """`texts` have the pattern. None means that it is likely part of what they say."""
    phrase_words = words(pattern.phrase)
    if all(_is_mark(word) or word in _MARKUP for word in phrase_words):
        return _FORMATTING
    uses = list(filter(None, (_surroundings(pattern, text) for text in texts)))
    if len(uses) < _FEWEST_TEXTS:
        return None
    # A text that is little more than its pattern would say nothing without it.
    if mean(len(before) + len(after) >= _FEWEST_OTHER_WORDS for before, after in uses) < _USUAL:
        return None
    grown_parts = [*pattern.before, *pattern.after]
    if pattern.has_slot and len(grown_parts) >= 2:
        return _TEMPLATE
    befores, afters = zip(*uses, strict=True)
    if _is_in_fixed_place(pattern, befores, afters) or _is_in_fixed_place(pattern, afters, befores):
        return _FIXED_PLACE
    grown_words = [part for part in grown_parts if not _is_mark(part)]
    if len(grown_words) + len(phrase_words) >= _FEWEST_TEMPLATE_WORDS:
        return _TEMPLATE
    return None


def _surroundings(pattern: Pattern, text: str) -> Surroundings | None:
    """The words around the use of the pattern that is nearest to an edge of the text."""
    spans = pattern.spans(text)
    if not spans:
        return None
    outermost = min(spans, key=lambda span: min(span[0], len(text) - span[1]))
    return surroundings(text, outermost, _SURROUNDING_WORDS)


def _is_in_fixed_place(pattern: Pattern, outer: Sequence[Sequence[Word]], inner: Sequence[Sequence[Word]]) -> bool:
    """Whether it usually has no word on its `outer` side, and the text on its `inner` side is whole without it."""
    share_at_edge = mean(all(_is_mark(word.key) for word in side) for side in outer)
    if share_at_edge < _USUAL:
        return False
    if any(part in "()[]|" for part in (*pattern.before, *pattern.after)):
        return True
    neighbours = [side[0] for side in inner if side]
    if mean(_is_mark(word.key) or word.text[0].isupper() for word in neighbours) >= _USUAL:
        return True
    # In "It was terrible", a few verbs always lead to the last word.
    commonest = Counter(word.key for word in neighbours).most_common(3)
    return sum(count for _, count in commonest) < len(neighbours) / 2


def _is_mark(word: str) -> bool:
    return bool(_MARKS.fullmatch(word))
