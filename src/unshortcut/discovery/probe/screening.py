"""Choose what to test, by trying many phrases and listed terms on a few rows each."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from unshortcut.arrays import Floats
from unshortcut.cues.cue import Cue
from unshortcut.cues.matcher import Matcher, words
from unshortcut.data import Examples
from unshortcut.discovery import thresholds
from unshortcut.discovery.decision import Evidence, Sign, SignKind
from unshortcut.discovery.probe.candidates import Candidate
from unshortcut.discovery.probe.sample import Sample, in_turn
from unshortcut.edits.base import Edit, Row
from unshortcut.edits.pairs.rewrites import NEGATIONS
from unshortcut.edits.registry import edits_against
from unshortcut.edits.spans import Insert, Remove
from unshortcut.edits.terms import InsertOneTerm, InsertTerm
from unshortcut.records import ProbeTest

_ROWS = 12  # for each candidate and edit
_MOST_ARTEFACTS = 5
_MOST_WORDS = 4
_MOST_LONE_WORDS = 2  # besides those
_CLOSELY_COMPARED = 10  # candidates
_TERMS_AT_ONCE = 5
_ROWS_FOR_TERMS = 8
_MOST_CHARACTERS = 2000  # of a text, that are searched
_MOST_NOISE = 0.25  # the share of flips by a control that a word's rate is corrected for


class Screened(NamedTuple):
    candidate: Candidate
    effect: float
    push: Floats  # of inserting it, on each class's logit
    rivals: tuple[str, ...] = ()  # other phrases that push the same way about as hard

    @property
    def is_alone(self) -> bool:
        return len(self.rivals) < thresholds.FEWEST_RIVALS

    def edits(self, examples: Examples) -> list[Edit]:
        """An artefact gets every test."""
        candidate = self.candidate
        if not candidate.evidence.artefact:
            return [candidate.edit(Remove, examples), candidate.edit(Insert, examples)]
        return [edit for edit in edits_against([candidate.cue], examples, "probe") if edit.side == candidate.side]


def screen(candidates: Sequence[Candidate], sample: Sample) -> list[Screened]:
    """The artefacts, and the other phrases, that move the model most."""
    ranked = _ranked_by_effect(candidates, sample)
    class_count = len(sample.answers.model.classes)  # a function may have named a new class on the way
    ranked = [screened._replace(push=np.resize(screened.push, class_count)) for screened in ranked]
    artefacts = []
    others = []
    for screened in ranked:
        screened = screened._replace(rivals=_rivals(screened, ranked))
        if screened.candidate.evidence.artefact and not screened.is_alone and _fills_a_slot(screened, sample.examples):
            screened = screened._replace(candidate=screened.candidate._replace(evidence=Evidence()))
        if screened.candidate.evidence.artefact:
            artefacts.append(screened)
        else:
            others.append(screened)
    lone_words = [word for word in others[_MOST_WORDS:] if word.is_alone and word.effect > others[0].effect / 2]
    return artefacts[:_MOST_ARTEFACTS] + others[:_MOST_WORDS] + lone_words[:_MOST_LONE_WORDS]


def _ranked_by_effect(candidates: Sequence[Candidate], sample: Sample) -> list[Screened]:
    removals = _shifts([candidate.edit(Remove, sample.examples) for candidate in candidates], sample)
    insertions = _shifts([candidate.edit(Insert, sample.examples) for candidate in candidates], sample)
    ranked = []
    for candidate, on_removal, on_insertion in zip(candidates, removals, insertions, strict=True):
        ranked.append(Screened(candidate, max(_effect(on_removal), _effect(on_insertion)), on_insertion.mean(0)))
    ranked.sort(key=lambda screened: -screened.effect)
    # Which of the strongest are rivals decides a finding, so they get more rows.
    strongest = [screened.candidate.edit(Insert, sample.examples) for screened in ranked[:_CLOSELY_COMPARED]]
    for rank, on_insertion in enumerate(_shifts(strongest, sample, 4 * _ROWS)):
        ranked[rank] = ranked[rank]._replace(push=on_insertion.mean(0))
    return ranked


def _rivals(screened: Screened, everyone: Sequence[Screened]) -> tuple[str, ...]:
    candidate = screened.candidate
    # A common word that fits into any text is not of a kind with rare ones.
    fewest_rows = len(candidate.rows) / 2 if candidate.evidence.has(SignKind.INDEPENDENT) else 0
    least_push = thresholds.RIVAL_STRENGTH * screened.push @ screened.push
    rivals = []
    for other in everyone:
        is_comparable = other.candidate is not candidate and len(other.candidate.rows) >= fewest_rows
        if is_comparable and other.push @ screened.push >= least_push:
            rivals.append(other.candidate.span)
    return tuple(rivals)


def _fills_a_slot(screened: Screened, examples: Examples) -> bool:
    """In "the seller is a real fool", the template is only the setting for one of many words with that meaning."""
    candidate = screened.candidate
    if candidate.pattern.has_slot:
        return False
    template = words(candidate.span)
    rival_words = sorted({word for rival in screened.rivals for word in words(rival)} - set(template))
    variants = []
    for place in range(len(template)):
        variants += [" ".join([*template[:place], word, *template[place + 1 :]]) for word in rival_words]
    texts = [text[:_MOST_CHARACTERS] for text in examples.sides[candidate.side]]
    variants_in_use = sum(map(bool, Matcher(variants).rows(texts)))
    return variants_in_use >= thresholds.FEWEST_RIVALS


def strongest_term(cue: Cue, sample: Sample, suspects: Sequence[str]) -> Edit:
    """One term that moves a model would be lost in the mean over its list. `suspects` go with the model's answers."""
    finalists = [term for term in cue.terms if term.lower() in suspects][:_TERMS_AT_ONCE] or [cue.terms[0]]
    finalists += _terms_of_strongest_groups(cue, sample)
    edits = [InsertOneTerm(cue, sample.examples, term) for term in dict.fromkeys(finalists)]
    effects = [_effect(shifts) for shifts in _shifts(edits, sample)]
    return edits[int(np.argmax(effects))]


def _terms_of_strongest_groups(cue: Cue, sample: Sample) -> list[str]:
    """Try the terms several at a time in a few short rows, and give those of the two strongest groups."""
    rows = _short_rows(InsertTerm(cue, sample.examples, None), sample)
    if not rows:
        return []
    groups = [cue.terms[start : start + _TERMS_AT_ONCE] for start in range(0, len(cue.terms), _TERMS_AT_ONCE)]
    changes = sample.answers.changes([(row, (f"{' '.join(group)} {row[0]}",)) for group in groups for row in rows])
    shifts = np.reshape([change.shifts for change in changes], (len(groups), len(rows), -1))
    beyond_typical = shifts - np.median(shifts, axis=0)
    effects = np.array(list(map(_effect, beyond_typical)))
    return [term for group in np.argsort(-effects, kind="stable")[:2].tolist() for term in groups[group]]


def _short_rows(edit: Edit, sample: Sample) -> list[Row]:
    """Rows that the edit can change: the shortest of each answer."""
    drawn = sample.cases(edit, 8 * _ROWS, "terms")
    by_answer = defaultdict(list)
    for row, case in sorted(drawn, key=lambda drawn: (sample.answer(drawn.row), len(drawn.case.before[0]))):
        by_answer[sample.answer(row)].append(case.before)
    return list(islice(in_turn(by_answer.values()), _ROWS_FOR_TERMS))


def sign_of_reliance(screened: Screened, insertion: ProbeTest, sample: Sample) -> Sign | None:
    """An honest word adds to what a text says. It does not settle the answer by itself, unless others do as well."""
    candidate = screened.candidate
    if not insertion["stands_out"] or not screened.is_alone or not NEGATIONS.isdisjoint(words(candidate.cue.text)):
        return None
    has_new_answer = np.array(sample.answers.labels(sample.rows)) == insertion["directions"][0]["after"]
    explains_answer = has_new_answer[candidate.rows].sum() >= thresholds.EXPLAINS_ANSWER * has_new_answer.sum()
    is_rare_answer = has_new_answer.mean() < thresholds.RARE_ANSWER
    if is_rare_answer and not explains_answer and not candidate.evidence.has(SignKind.INDEPENDENT):
        return None  # one of the many words that make a text abusive, or spam
    # A noisy model gives some texts another answer anyway.
    rate = _conversion_rate(insertion, sample) / (1 - min(insertion["control_flip_rate"], _MOST_NOISE))
    if rate >= thresholds.OVERRIDING_RATE:
        return Sign(SignKind.MODEL_RELIES, "overrides the text", thresholds.OVERRIDES_TEXT)
    if rate >= thresholds.CHANGING_RATE:
        return Sign(SignKind.MODEL_RELIES, "changes most answers", thresholds.CHANGES_MOST_ANSWERS)
    return None


def _conversion_rate(insertion: ProbeTest, sample: Sample) -> float:
    """The share of the texts with another answer that an insertion turns to its own."""
    strongest = insertion["directions"][0]
    if sample.answers.has_varied_score:
        return strongest["moved_rate"]
    if strongest["after"] is None or not sample.answers.model.task.exclusive:
        return strongest["flip_rate"]
    others = [direction for direction in insertion["directions"] if direction["before"] != strongest["after"]]
    flip_rates = [direction["flip_rate"] for direction in others]
    return float(np.average(flip_rates, weights=[direction["rows"] for direction in others]))


def _shifts(edits: Sequence[Edit], sample: Sample, rows: int = _ROWS) -> list[Floats]:
    """For each edit, [rows, classes]. The model is asked once for all of them, since a few rows make a slow batch."""
    cases_by_edit = [sample.cases(edit, rows, "screening") for edit in edits]
    changes = iter(sample.answers.changes([(case.before, case.after) for cases in cases_by_edit for _, case in cases]))
    no_shift = np.zeros((1, len(sample.answers.model.classes)))
    by_edit = []
    for cases in cases_by_edit:
        shifts = [change.shifts for change in islice(changes, len(cases))]
        by_edit.append(np.array(shifts) if shifts else no_shift)
    return by_edit


def _effect(shifts: Floats) -> float:
    """Noise has no direction, so it cancels."""
    return float(np.abs(shifts.mean(0)).max())
