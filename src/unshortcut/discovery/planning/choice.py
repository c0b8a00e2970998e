"""Which cues a plan treats: those that are named, and those that `decide` picks from the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass

from unshortcut.cues.cue import Cue
from unshortcut.data import Examples
from unshortcut.discovery.advice import advise
from unshortcut.discovery.assessors import Assessors, Suspect, find_replacements
from unshortcut.discovery.decision import Action, Decision, decide
from unshortcut.discovery.guesses import guess_shortcuts
from unshortcut.discovery.planning.options import PlanOptions
from unshortcut.discovery.planning.plan import PlannedEdit
from unshortcut.discovery.summary import pattern_of
from unshortcut.discovery.survey import Survey
from unshortcut.edits.registry import kinds_against
from unshortcut.edits.spans import Shuffle
from unshortcut.edits.style import Misspell
from unshortcut.edits.treatment import Finding


@dataclass(frozen=True)
class Choice:
    avoided: Sequence[Cue]  # named or picked, but for those that are edited afresh in each epoch
    picked: Sequence[Cue]  # that nobody named
    replacements: Sequence[Cue]  # words that take an avoided term's place in other rows
    views: Sequence[Cue]  # of one text of a pair, whose strong features are all shortcuts
    findings: Sequence[Finding]

    @property
    def cues(self) -> list[Cue]:
        return [*self.avoided, *self.replacements]


def choose_cues(survey: Survey, options: PlanOptions) -> Choice:
    assessors = Assessors(survey)
    views = [cue for cue in survey.audit.cues if decide(assessors.assess(Suspect(cue))).action is Action.TREAT]
    picked: list[Cue] = []
    findings: list[Finding] = []
    if survey.has_single_texts and not options.avoid:
        pick = _pick_by_trial if any(options.outside) else _pick_by_guess
        picked, findings = pick(survey, options)
    avoided = [cue for cue in (*options.avoid, *picked) if not edits_for_each_epoch(cue, survey.examples)]
    return Choice(avoided, picked, find_replacements(survey, avoided), views, findings)


def edits_for_each_epoch(cue: Cue, examples: Examples) -> list[PlannedEdit]:
    """Edits that keep the label and leave nothing to offset, such as a swap of listed terms."""
    kinds = [kind for kind in kinds_against(cue, examples, "training") if kind not in (Shuffle, Misspell)]
    return [PlannedEdit(kind.name, cue.spec) for kind in kinds if kind.keeps_label]


def _pick_by_trial(survey: Survey, options: PlanOptions) -> tuple[list[Cue], list[Finding]]:
    with_sources = Survey(survey.audit, options.keep, options.erased_styles, source=options.outside.source)
    advice = advise(with_sources, options.outside)
    findings = []
    failed = [cue.spec for cue, decision in advice.decisions.items() if decision is Decision.FAILS_IN_TRIAL]
    if failed:
        findings.append(Finding("tried_in_vain", failed, evidence=advice.trials[0]["evidence"]))
    trial = advice.trial_of(advice.avoid)
    if trial:
        findings.append(Finding("tried", trial["cues"], gain=trial["gain"]["mean"], evidence=trial["evidence"]))
    return advice.avoid, findings


def _pick_by_guess(survey: Survey, options: PlanOptions) -> tuple[list[Cue], list[Finding]]:
    guesses = guess_shortcuts(survey, options.embed)
    if not guesses:
        return [], []
    cues = list(dict.fromkeys(shortcut.narrowest_cue for shortcut, _ in guesses))
    spans = [str(pattern_of(shortcut, survey.examples)) for shortcut, _ in guesses]
    _, evidence = guesses[0]  # they share their guess, and so the decision
    assert evidence.guess
    explained, cost = evidence.guess
    match decide(evidence):
        case Decision.CHEAP_GUESS:
            return cues, [Finding("unasked", spans, explained), Finding("cheap_guess", cost=max(cost, 0))]
        case Decision.COSTLY_GUESS:
            return [], [Finding("costly_guess", spans, cost=cost, suggested=[cue.spec for cue in cues])]
        case _:
            return [], []
