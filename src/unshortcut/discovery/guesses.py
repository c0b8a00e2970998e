"""Propose the cues of single texts that look planted, and measure what it would cost to be wrong about them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from unshortcut.cues import linear
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Words
from unshortcut.cues.matcher import words
from unshortcut.cues.spans import Pattern
from unshortcut.data import Examples, splits
from unshortcut.discovery import thresholds
from unshortcut.discovery.assessors import Assessors, Suspect, find_replacements
from unshortcut.discovery.assessors.meaning import Meaning
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.decision import Evidence, Guess, SignKind
from unshortcut.discovery.summary import pattern_of
from unshortcut.discovery.survey import Embed, Survey
from unshortcut.edits.spans import without_cues

_MOST_PHRASES = 10
_SHORTEST_WORD = 4  # letters
_FEWEST_WORDS_OF_A_SIGNATURE = 3


def guess_shortcuts(survey: Survey, embed: Embed | None) -> list[tuple[Shortcut, Evidence]]:
    """Datelines, signatures and planted-looking words. They are measured together, so they share one `Guess`."""
    candidates = _candidates(survey, embed)
    if not candidates:
        return []
    explained = survey.explained_by_presence([shortcut.rows for shortcut, _ in candidates])
    cues = list(dict.fromkeys(shortcut.narrowest_cue for shortcut, _ in candidates))
    guess = Guess(explained, cost_of_removing([*cues, *find_replacements(survey, cues)], survey.examples))
    return [(shortcut, replace(evidence, guess=guess)) for shortcut, evidence in candidates]


def cost_of_removing(cues: Sequence[Cue], examples: Examples) -> float:
    """The balanced accuracy that a linear model of the words loses on held-out rows, with the cues taken out."""
    folds = splits.folds(examples, linear.OFFSET_FOLDS)

    def balanced_accuracy(rows: Examples) -> float:
        matrix = Words(rows.columns.text).view(rows).matrix
        is_right = linear.out_of_fold(matrix, rows, folds, balanced=True).argmax(1) == rows.labels
        return float(np.mean([is_right[rows.labels == label].mean() for label in np.unique(rows.labels)]))

    return balanced_accuracy(examples) - balanced_accuracy(without_cues(examples, list(dict.fromkeys(cues))))


def _candidates(survey: Survey, embed: Embed | None) -> list[tuple[Shortcut, Evidence]]:
    assessors = Assessors(survey)
    meaning = Meaning(Survey(survey.audit, embed=embed))
    candidates = []
    for shortcut in _strongest_phrases(survey):
        pattern = pattern_of(shortcut, survey.examples)
        pattern_words = words(" ".join(pattern.fixed_words))
        if _is_short_token(pattern, pattern_words) or not survey.kept_words.isdisjoint(pattern_words):
            continue
        evidence = assessors.of_shortcut(shortcut)
        # The word model may need a download, so it is asked only about a word that fits into any text.
        if evidence.has(SignKind.INDEPENDENT) and not evidence.has(SignKind.SET_APART):
            sign = meaning.assess(Suspect.of(shortcut))
            evidence = evidence.with_signs(sign) if sign else evidence
        if evidence.has(SignKind.SET_APART) or evidence.has(SignKind.MEANING_DISAGREES):
            candidates.append((shortcut, evidence))
    return candidates


def _strongest_phrases(survey: Survey) -> list[Shortcut]:
    phrases = [shortcut for shortcut in survey.audit.shortcuts if shortcut.is_phrase and survey.may_treat(shortcut)]
    if not phrases:
        return []
    entropy = stats.entropy(list(survey.examples.class_counts().values()), base=2)
    least_bits = max(thresholds.WORTH_ASSESSING * entropy, thresholds.WORTH_MENTIONING * phrases[0].bits)
    return [shortcut for shortcut in phrases[:_MOST_PHRASES] if shortcut.bits >= least_bits]


def _is_short_token(pattern: Pattern, pattern_words: Sequence[str]) -> bool:
    """Such as "rt" or "re:". It tells what kind of message a text is, and that often belongs to the meaning."""
    if "@" in pattern_words:
        return True
    if pattern.has_slot or sum(map(str.isalpha, pattern_words)) >= _FEWEST_WORDS_OF_A_SIGNATURE:
        return False
    return all(len(word) < _SHORTEST_WORD and word.isascii() for word in pattern_words)
