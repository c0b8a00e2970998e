"""Plan to move add-ons, and the spans that avoided words are part of, between rows."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from unshortcut.arrays import Indices
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Phrase, Style, Words
from unshortcut.cues.matcher import Matcher
from unshortcut.cues.spans import Finder, Pattern
from unshortcut.data import Examples
from unshortcut.discovery import thresholds
from unshortcut.discovery.add_ons import AddOn, find_add_ons
from unshortcut.discovery.planning.choice import Choice
from unshortcut.discovery.planning.part import Part, finding_about
from unshortcut.discovery.planning.plan import PlannedEdit
from unshortcut.discovery.survey import Survey
from unshortcut.edits.spans import Shuffle

_FEWEST_ROWS = 20  # that can show that a phrase never fails


def plan_shuffles(survey: Survey, choice: Choice) -> Part[PlannedEdit]:
    columns = survey.examples.columns.texts
    add_ons = []
    if survey.has_classes:
        add_ons = find_add_ons(survey.examples, survey.text_views, _add_on_candidates(survey, choice))
    explained = survey.explained_by_presence([add_on.rows for add_on in add_ons])
    if explained < thresholds.WORTH_SHUFFLING:
        add_ons = []
    steps = []
    for add_on in add_ons:
        steps.append(PlannedEdit(Shuffle.name, Phrase(add_on.phrase).spec, columns[add_on.side], grows=False))

    spans = []
    for side, cue in product(range(len(columns)), choice.cues):
        finder = cue.finder(survey.examples.sides[side])
        if finder and _can_move(finder, cue, side, survey.examples, add_ons):
            steps.append(PlannedEdit(Shuffle.name, cue.spec, columns[side]))
            spans.append(str(finder))

    findings = finding_about("shuffled", [add_on.phrase for add_on in add_ons], explained)
    findings += finding_about("spans", spans)
    unasked = []
    if choice.views and not choice.cues:
        unasked = [Words(columns[add_on.side]).spec for add_on in add_ons]
    return Part(steps, findings, unasked)


def _add_on_candidates(survey: Survey, choice: Choice) -> Iterator[AddOn]:
    """The avoided terms, and the strong phrases of any view that is to be treated."""
    examples = survey.examples
    for cue in choice.cues:
        if cue.terms:
            for side, texts in enumerate(examples.sides):
                yield AddOn(side, cue.terms[0], _rows_with_first_term(cue, texts))
    avoids_style = Style() in choice.cues
    for shortcut in survey.strong:
        if not shortcut.is_phrase:
            continue
        is_punctuation = not any(map(str.isalnum, shortcut.feature.key))
        if (avoids_style and is_punctuation) or shortcut.cue in (*choice.views, *choice.cues):
            side = examples.columns.texts.index(shortcut.feature.column)
            yield AddOn(side, shortcut.feature.key, shortcut.rows)


def _can_move(finder: Finder, cue: Cue, side: int, examples: Examples, add_ons: Sequence[AddOn]) -> bool:
    """An expression can, and so can a phrase that is part of a pattern or never fails. Grammar holds other words."""
    if not isinstance(finder, Pattern) or finder.has_slot:
        return True
    matcher = Matcher(cue.terms)
    if any(add_on.side == side and matcher.spans(add_on.phrase) for add_on in add_ons):
        return False  # it moves as that add-on
    if len(finder.before + finder.after) >= 2:
        return True
    rows = _rows_with_first_term(cue, examples.sides[side])
    largest_class = max(examples.take(rows).class_counts().values())
    return len(rows) >= _FEWEST_ROWS and largest_class >= thresholds.NEVER_FAILS * len(rows)


def _rows_with_first_term(cue: Cue, texts: Sequence[str]) -> Indices:
    return np.array(Matcher(cue.terms).rows(texts)[0], np.int64)
