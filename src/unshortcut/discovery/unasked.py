"""The cues of single texts that `auto` treats although nobody named them: only where a wrong guess is cheap."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from unshortcut.cues import linear
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Words
from unshortcut.cues.matcher import words
from unshortcut.cues.spans import Pattern
from unshortcut.cues.views import presence
from unshortcut.data import Examples, splits
from unshortcut.discovery import thresholds
from unshortcut.discovery.assessors import Assessors, Suspect, stand_ins
from unshortcut.discovery.assessors.form import FIXED_PLACE, TEMPLATE
from unshortcut.discovery.assessors.independence import INDEPENDENT
from unshortcut.discovery.assessors.meaning import Meaning
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.summary import pattern_of
from unshortcut.discovery.survey import Embed, Survey
from unshortcut.edits.spans import Remove
from unshortcut.edits.treatment import Finding

_MOST_PHRASES = 10
_SHORTEST_WORD = 4  # letters
_FEWEST_WORDS_OF_A_SIGNATURE = 3


def find_unasked(survey: Survey, embed: Embed | None) -> tuple[list[Cue], list[Finding]]:
    """Datelines, signatures and planted-looking words that matter, if the task can be learned as well without them."""
    examples = survey.examples
    suspects = _suspects(survey, embed)
    if not suspects:
        return [], []
    explained = survey.explained(presence([shortcut.rows for shortcut in suspects], len(examples)))
    if explained < thresholds.WORTH_ACTING_UNASKED:
        return [], []
    cues = list(dict.fromkeys(shortcut.narrowest_cue for shortcut in suspects))
    specs = [cue.spec for cue in cues]
    spans = [str(pattern_of(shortcut, examples)) for shortcut in suspects]
    cost = cost_of_removing([*cues, *stand_ins(survey, cues)], examples)
    if cost > thresholds.MOST_COST_OF_A_GUESS:
        return [], [Finding("costly_guess", spans, cost, suggested=specs)]
    return cues, [Finding("unasked", spans, explained), Finding("cheap_guess", explained=max(cost, 0))]


def cost_of_removing(cues: Sequence[Cue], examples: Examples) -> float:
    """The balanced accuracy that a linear model of the words loses on held-out rows, with the cues taken out."""
    bare = examples
    for edit in Remove.against(list(dict.fromkeys(cues)), examples):
        bare = edit(bare)
    folds = splits.folds(examples, linear.OFFSET_FOLDS)

    def balanced_accuracy(rows: Examples) -> float:
        matrix = Words(rows.columns.text).view(rows).matrix
        is_right = linear.out_of_fold(matrix, rows, folds, balanced=True).argmax(1) == rows.labels
        return float(np.mean([is_right[rows.labels == label].mean() for label in np.unique(rows.labels)]))

    return balanced_accuracy(examples) - balanced_accuracy(bare)


def _suspects(survey: Survey, embed: Embed | None) -> list[Shortcut]:
    entropy = stats.entropy(list(survey.examples.class_counts().values()), base=2)
    phrases = [shortcut for shortcut in survey.audit.shortcuts if shortcut.is_phrase and survey.is_open(shortcut)]
    if not phrases:
        return []
    least_bits = max(thresholds.WORTH_ASSESSING * entropy, phrases[0].bits / 5)
    strong = [shortcut for shortcut in phrases[:_MOST_PHRASES] if shortcut.bits >= least_bits]
    by_form, meaning = Assessors(survey), Meaning(Survey(survey.audit, embed=embed))
    suspects = []
    for shortcut in strong:
        span = pattern_of(shortcut, survey.examples)
        if _is_short_token(span) or not survey.kept_words.isdisjoint(words(" ".join(span.fixed_words))):
            continue
        evidence = by_form.of_shortcut(shortcut).evidence
        is_set_apart = TEMPLATE in evidence or FIXED_PLACE in evidence
        # The word model is slow to load, so it is asked only about a word that fits into any text.
        if is_set_apart or (INDEPENDENT in evidence and meaning.lacks_support(Suspect.of(shortcut))):
            suspects.append(shortcut)
    return suspects


def _is_short_token(pattern: Pattern) -> bool:
    """Such as "rt" or "re:". It tells what kind of message a text is, and that often belongs to the meaning."""
    parts = words(" ".join(pattern.fixed_words))
    if "@" in parts:
        return True
    is_short = all(len(word) < _SHORTEST_WORD and word.isascii() for word in parts)
    return is_short and not pattern.has_slot and sum(map(str.isalpha, parts)) < _FEWEST_WORDS_OF_A_SIGNATURE
