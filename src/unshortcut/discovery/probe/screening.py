"""Choose what to test, by trying many phrases and listed terms on a few rows each."""

from collections.abc import Sequence
from itertools import chain, compress, groupby, islice, zip_longest
from typing import NamedTuple

import numpy as np

from unshortcut.arrays import Floats
from unshortcut.cues.kinds import TermList
from unshortcut.cues.matcher import Matcher, words
from unshortcut.data import Examples
from unshortcut.discovery.assessors import Assessment, Evidence
from unshortcut.discovery.assessors.independence import INDEPENDENT
from unshortcut.discovery.probe.candidates import Candidate
from unshortcut.discovery.probe.sample import Sample
from unshortcut.edits.base import Edit
from unshortcut.edits.pairs.rewrites import NEGATIONS
from unshortcut.edits.registry import edits_against
from unshortcut.edits.spans import Insert, Remove
from unshortcut.edits.terms import InsertOneTerm, InsertTerm
from unshortcut.records import ProbeTest

_ROWS = 12
_MOST_ARTEFACTS, _MOST_WORDS = 5, 4
_MANY = 2  # rivals, from which a word is one of a kind of words
_AT_ONCE, _ROWS_FOR_TERMS = 5, 8
_COMPARED = 10
_RIVAL = 0.7  # a word that pushes the same way with this share of another's strength
_OVERRIDES, _SWAYS = Evidence("overrides the text", 0.7), Evidence("sways most answers", 0.35)


class Screened(NamedTuple):
    candidate: Candidate
    effect: float
    push: Floats  # of inserting it, on each class's logit
    rivals: tuple[str, ...] = ()  # other phrases that push the same way about as hard

    @property
    def is_alone(self) -> bool:
        return len(self.rivals) < _MANY

    def edits(self, examples: Examples) -> list[Edit]:
        """An artefact gets every test."""
        cue, side, _, _, assessment = self.candidate
        if not assessment.artefact:
            return [self.candidate.edit(kind, examples) for kind in (Remove, Insert)]
        return [edit for edit in edits_against([cue], examples, "probe") if edit.side == side]


def screen(found: Sequence[Candidate], sample: Sample) -> list[Screened]:
    """The artefacts, and the other phrases, that move the model most."""
    tried, size = [], len(sample.answers.model.classes)
    removals, insertions = (
        _shifts([one.edit(kind, sample.examples) for one in found], sample) for kind in (Remove, Insert)
    )
    for candidate, removed, inserted in zip(found, removals, insertions, strict=True):
        tried.append(Screened(candidate, max(_effect(removed), _effect(inserted)), np.resize(inserted.mean(0), size)))
    tried.sort(key=lambda one: -one.effect)
    # Which of the strongest are rivals decides a finding, so they get more rows.
    strongest = [one.candidate.edit(Insert, sample.examples) for one in tried[:_COMPARED]]
    for at, inserted in enumerate(_shifts(strongest, sample, 4 * _ROWS)):
        tried[at] = tried[at]._replace(push=np.resize(inserted.mean(0), size))
    pushes = np.array([one.push for one in tried])
    artefacts: list[Screened] = []
    others: list[Screened] = []
    for one in tried:
        as_hard = compress((other.candidate for other in tried), pushes @ one.push >= _RIVAL * one.push @ one.push)
        # A common word that fits into any text is not of a kind with rare ones.
        least = len(one.candidate.rows) / 2 if _is_independent(one.candidate) else 0
        rivals = (other.span for other in as_hard if other is not one.candidate and len(other.rows) >= least)
        one = one._replace(rivals=tuple(rivals))
        if one.candidate.assessment.artefact and not one.is_alone and _fills_a_slot(one, sample.examples):
            one = one._replace(candidate=one.candidate._replace(assessment=Assessment([])))
        (artefacts if one.candidate.assessment.artefact else others).append(one)
    alone = [one for one in others[_MOST_WORDS:] if one.is_alone and one.effect > others[0].effect / 2]
    return artefacts[:_MOST_ARTEFACTS] + others[:_MOST_WORDS] + alone[:2]


def _is_independent(candidate: Candidate) -> bool:
    return INDEPENDENT in candidate.assessment.evidence


def _fills_a_slot(one: Screened, examples: Examples) -> bool:
    """In "the seller is a real fool", the template is only the setting for one of many words with that meaning."""
    if one.candidate.pattern.has_slot:
        return False
    setting = words(one.candidate.span)
    others = sorted({word for rival in one.rivals for word in words(rival)} - set(setting))
    variants = [" ".join([*setting[:at], word, *setting[at + 1 :]]) for at in range(len(setting)) for word in others]
    return sum(map(bool, Matcher(variants).rows([text[:2000] for text in examples.sides[one.candidate.side]]))) >= _MANY


def strongest_term(cue: TermList, sample: Sample, suspects: Sequence[str]) -> Edit:
    """One term that sways a model would be lost in the mean over its list. `suspects` go with the model's answers.

    The terms are first tried several at a time, in a few short rows.
    """
    drawn = sample.cases(InsertTerm(cue, sample.examples, None), 8 * _ROWS, "terms")
    by_answer = groupby(
        sorted(drawn, key=lambda one: (sample.answer(one.row), len(one.case.before[0]))),
        lambda one: sample.answer(one.row),
    )
    in_turn = chain.from_iterable(zip_longest(*(list(own) for _, own in by_answer)))
    rows = [one.case.before for one in islice(filter(None, in_turn), _ROWS_FOR_TERMS)]
    groups = [cue.terms[start : start + _AT_ONCE] for start in range(0, len(cue.terms), _AT_ONCE)]
    finalists = [term for term in cue.terms if term.lower() in suspects][:_AT_ONCE] or [cue.terms[0]]
    if rows:
        changes = sample.answers.changes([(row, (f"{' '.join(group)} {row[0]}",)) for group in groups for row in rows])
        shifts = np.reshape([change.shifts for change in changes], (len(groups), len(rows), -1))
        effects = np.array(list(map(_effect, shifts - np.median(shifts, axis=0))))
        finalists += [term for at in np.argsort(-effects, kind="stable")[:2].tolist() for term in groups[at]]
    edits = [InsertOneTerm(cue, sample.examples, term) for term in dict.fromkeys(finalists)]
    return edits[int(np.argmax(list(map(_effect, _shifts(edits, sample)))))]


def why_artefact(one: Screened, insertion: ProbeTest, sample: Sample) -> str | None:
    """An honest word adds to what a text says. It does not settle the answer by itself, unless others do as well."""
    if not insertion["stands_out"] or not one.is_alone or not NEGATIONS.isdisjoint(words(one.candidate.cue.text)):
        return None
    first = insertion["directions"][0]
    has_answer = np.array(sample.answers.labels(sample.rows)) == first["after"]
    explains_most = has_answer[one.candidate.rows].sum() >= 0.7 * has_answer.sum()
    if has_answer.mean() < 0.25 and not explains_most and not _is_independent(one.candidate):
        return None  # one of the many words that make a text abusive, or spam
    if sample.answers.has_varied_score:
        rate = first["moved_rate"]
    elif first["after"] is None or not sample.answers.model.task.exclusive:
        rate = first["flip_rate"]
    else:
        moving = [each for each in insertion["directions"] if each["before"] != first["after"]]
        rate = float(np.average([each["flip_rate"] for each in moving], weights=[each["rows"] for each in moving]))
    rate /= max(1 - insertion["control_flip_rate"], 0.75)  # a noisy model gives some texts another answer anyway
    evidence = [_OVERRIDES] if rate >= 0.85 else [_SWAYS] if rate >= 0.5 else []
    return one.candidate.assessment.with_evidence(*evidence).artefact


def _shifts(edits: Sequence[Edit], sample: Sample, rows: int = _ROWS) -> list[Floats]:
    """For each edit, [rows, classes]. The model is asked once, since a few rows make a slow batch."""
    cases = [sample.cases(edit, rows, "screening") for edit in edits]
    changes = iter(sample.answers.changes([case[:2] for own in cases for _, case in own]))
    shifts = ([change.shifts for change in islice(changes, len(own))] for own in cases)
    return [np.array(own) if own else np.zeros((1, 1)) for own in shifts]


def _effect(shifts: Floats) -> float:
    """Noise has no direction, so it cancels."""
    return float(np.abs(shifts.mean(0)).max())
