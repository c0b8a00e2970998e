"""Which cues to avoid, by evidence from outside the training rows. Without any, there are only questions."""

from collections.abc import Sequence
from typing import NamedTuple

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Column
from unshortcut.data import Examples
from unshortcut.discovery import thresholds
from unshortcut.discovery.assessors import Assessors
from unshortcut.discovery.audit import Shortcut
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
    avoid: list[Cue]
    trials: list[Trial]  # of each cue by itself; and last, if several help, of those together


def advise(survey: Survey, outside: Outside) -> Advice:
    suspects = _suspects(survey)
    if not suspects or not any(outside):
        return Advice([], [])
    if outside.answers:
        return _by_stand_in(StandIn.with_answers(survey.examples, outside.answers), list(suspects))
    if outside.source:
        return _by_stand_in(StandIn.across_sources(survey.examples, outside.source), list(suspects))
    assert outside.traffic
    trials = trials_on_traffic(survey.examples, outside.traffic, list(suspects.values()))
    helpful = {spec for trial in trials if trial["helps"] for spec in trial["cues"]}
    return Advice([cue for cue in suspects if cue.spec in helpful], trials)


def _suspects(survey: Survey) -> dict[Cue, Shortcut]:
    """By their form too: the trial, and not a rule about sources, is what clears a cue here."""
    assessors = [Assessors(survey), Assessors(Survey(survey.audit, survey.keep))]
    suspects: dict[Cue, Shortcut] = {}
    for shortcut in filter(survey.is_open, survey.audit.shortcuts):
        if len(suspects) == _MOST_TRIED:
            break
        suspicion = max(assessor.of_shortcut(shortcut).suspicion for assessor in assessors)
        if suspicion >= thresholds.WORTH_TRYING and not isinstance(shortcut.cue, Column):
            suspects.setdefault(shortcut.narrowest_cue, shortcut)
    return suspects


def _by_stand_in(stand_in: StandIn, cues: Sequence[Cue]) -> Advice:
    trials = [stand_in.trial([cue]) for cue in cues]
    helpful = [cue for cue, trial in zip(cues, trials, strict=True) if trial["helps"]]
    if len(helpful) > 1:
        trials.append(stand_in.trial(helpful))
    return Advice(helpful, trials)
