"""Propose the cues of an audit that are worth a trial, and try them on evidence from outside the training rows."""

from dataclasses import replace
from typing import NamedTuple

from unshortcut.cues.cue import Cue
from unshortcut.data import Examples
from unshortcut.discovery import thresholds
from unshortcut.discovery.assessors import Assessors
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.decision import Action, Decision, Evidence, decide, worth_mentioning
from unshortcut.discovery.survey import Survey
from unshortcut.discovery.trials import StandIn, trials_on_traffic
from unshortcut.records import Trial

_MOST_TRIED = 8


class Outside(NamedTuple):
    """Evidence from outside the training rows. The first that is given is used."""

    answers: Examples | None = None  # in the table's classes
    source: str | None = None  # a column
    traffic: Examples | None = None


class Advice(NamedTuple):
    decisions: dict[Cue, Decision]  # on the cues that were proposed for a trial
    trials: list[Trial]  # of each cue by itself; and last, if several help, of those together

    @property
    def avoid(self) -> list[Cue]:
        return [cue for cue, decision in self.decisions.items() if decision.action is Action.TREAT]

    def trial_of(self, cues: list[Cue]) -> Trial | None:
        specs = [cue.spec for cue in cues]
        return next((trial for trial in self.trials if trial["cues"] == specs), None)


def advise(survey: Survey, outside: Outside) -> Advice:
    candidates = _candidates(survey) if any(outside) else {}
    if not candidates:
        return Advice({}, [])
    stand_in = _stand_in(survey.examples, outside)
    if stand_in:
        advice = Advice({}, [stand_in.trial([cue]) for cue in candidates])
    else:
        assert outside.traffic
        advice = Advice({}, trials_on_traffic(survey.examples, outside.traffic, list(candidates.values())))
    for cue in candidates:
        advice.decisions[cue] = decide(Evidence(trial=advice.trial_of([cue])))
    if stand_in and len(advice.avoid) > 1:
        advice.trials.append(stand_in.trial(advice.avoid))
    return advice


def open_questions(shortcuts: list[Shortcut], assessors: Assessors, advice: Advice | None = None) -> tuple[str, ...]:
    """The cues among these that only the user can decide on, as `avoid` takes them."""
    strengths = []
    undecided = set()
    for shortcut in shortcuts:
        cue = shortcut.narrowest_cue
        evidence = assessors.of_shortcut(shortcut)
        if evidence.artefact:
            strengths.append((cue.spec, shortcut.bits))
        if advice:
            evidence = replace(evidence, trial=advice.trial_of([cue]))
        if decide(evidence).action is Action.ASK:
            undecided.add(cue.spec)
    return tuple(spec for spec in worth_mentioning(strengths) if spec in undecided)


def _stand_in(examples: Examples, outside: Outside) -> StandIn | None:
    """None where the evidence has no labels."""
    if outside.answers:
        return StandIn.with_answers(examples, outside.answers)
    if outside.source:
        return StandIn.across_sources(examples, outside.source)
    return None


def _candidates(survey: Survey) -> dict[Cue, Shortcut]:
    """A cue's form alone makes it one: here the trial, and not a rule about sources, is what clears it."""
    with_all_signs = Assessors(survey)
    by_form = Assessors(Survey(survey.audit, survey.keep))
    candidates: dict[Cue, Shortcut] = {}
    for shortcut in filter(survey.may_treat, survey.audit.shortcuts):
        if len(candidates) == _MOST_TRIED:
            break
        suspicion = max(with_all_signs.of_shortcut(shortcut).suspicion, by_form.of_shortcut(shortcut).suspicion)
        if suspicion >= thresholds.WORTH_TRYING and shortcut.cue.is_in_texts:
            candidates.setdefault(shortcut.narrowest_cue, shortcut)
    return candidates
