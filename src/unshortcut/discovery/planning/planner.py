"""Turn the evidence on a table's cues into a `Plan`: edit some, offset some, and add counter pairs against others."""

from collections.abc import Sequence
from dataclasses import replace

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Misspellings, Overlap, Phrase, Style
from unshortcut.cues.matcher import words
from unshortcut.data import Examples
from unshortcut.discovery.advice import open_questions
from unshortcut.discovery.assessors import Assessors
from unshortcut.discovery.planning.choice import Choice, choose_cues, edits_for_each_epoch
from unshortcut.discovery.planning.counter_pairs import plan_counter_pairs
from unshortcut.discovery.planning.offsets import plan_named_offsets, plan_view_offsets
from unshortcut.discovery.planning.options import PlanOptions
from unshortcut.discovery.planning.part import Part, finding_about
from unshortcut.discovery.planning.plan import Plan, PlannedEdit, PlannedOffset, edit_rows
from unshortcut.discovery.planning.shuffles import plan_shuffles
from unshortcut.discovery.survey import Survey
from unshortcut.edits.style import Misspell
from unshortcut.edits.terms import SwapTerms
from unshortcut.edits.treatment import Finding

_MOST_QUESTIONED = 12  # of the shortcuts that are left


def make_plan(given: Examples, options: PlanOptions) -> Plan:
    """After each part that edits the texts, they are surveyed again."""
    survey = options.survey(given)
    kind_of_table = survey.kind_of_table
    choice = choose_cues(survey, options)

    examples = given
    shuffles = plan_shuffles(survey, choice)
    if shuffles.steps:
        examples = edit_rows(examples, shuffles.steps, options.seed)
        survey = options.survey(examples)

    view_offsets = plan_view_offsets(survey, choice.views)
    misspellings = _plan_misspellings(survey, choice, view_offsets)
    if misspellings.steps:
        examples = edit_rows(examples, misspellings.steps, options.seed)
        survey = options.survey(examples)
        view_offsets = plan_view_offsets(survey, choice.views)

    named_offsets = plan_named_offsets(choice, given, examples)
    each_epoch = _plan_edits_for_each_epoch(options.avoid, examples)
    weights = _plan_weights(options.avoid)
    counter_pairs = plan_counter_pairs(examples, survey, choice, options)
    plan = Plan(
        edits=[*shuffles.steps, *misspellings.steps],
        offsets=[*named_offsets.steps, *view_offsets.steps],
        edits_each_epoch=each_epoch.steps,
        reweighted=weights.steps,
        counter_pairs=counter_pairs.steps,
        keep=[cue.spec for cue in options.keep],
    )

    findings = [kind_of_table, *choice.findings, *named_offsets.findings]
    findings += finding_about("stand_ins", [cue.spec for cue in choice.replacements])
    unasked = [cue.spec for cue in choice.picked]
    for part in (shuffles, misspellings, view_offsets, each_epoch, weights, counter_pairs):
        findings += part.findings
        unasked += part.unasked
    if survey.has_classes and Style() not in choice.avoided:
        findings += finding_about("erased_styles", survey.erased)
    if unasked:
        findings.append(Finding("undo", suggested=tuple(dict.fromkeys(unasked))))
    if plan.is_empty:
        findings.append(Finding("nothing_to_treat"))
    treated = [*choice.cues, *options.avoid]
    if Overlap().spec in unasked:
        treated.append(Overlap())
    findings += _finding_on_untreated(survey, treated, view_offsets.steps)
    return replace(plan, findings=findings)


def _plan_misspellings(survey: Survey, choice: Choice, view_offsets: Part[PlannedOffset]) -> Part[PlannedEdit]:
    """Where misspellings are a cue to treat, put them in every class."""
    cue = Misspellings()
    is_named = cue in choice.avoided
    if not survey.has_classes or not (is_named or cue.spec in view_offsets.unasked):
        return Part()
    columns = list(dict.fromkeys(shortcut.feature.column for shortcut in survey.strong if shortcut.cue == cue))
    steps = [PlannedEdit(Misspell.name, cue.spec, column) for column in columns]
    return Part(steps, finding_about("misspelt", columns), unasked=[cue.spec] if steps and not is_named else [])


def _plan_edits_for_each_epoch(avoid: Sequence[Cue], examples: Examples) -> Part[PlannedEdit]:
    steps = [step for cue in avoid for step in edits_for_each_epoch(cue, examples)]
    findings = finding_about("swapped", [step.cue for step in steps if step.edit == SwapTerms.name])
    findings += finding_about("edited", [step.cue for step in steps if step.edit != SwapTerms.name])
    return Part(steps, findings)


def _plan_weights(avoid: Sequence[Cue]) -> Part[str]:
    """Once gendered words are swapped, names and topics still tell what they did."""
    specs = [cue.spec for cue in avoid if cue.counterparts]
    return Part(specs, finding_about("group_weights", specs))


def _finding_on_untreated(survey: Survey, treated: Sequence[Cue], offsets: Sequence[PlannedOffset]) -> list[Finding]:
    treated_terms = [Phrase(" ".join(words(term))) for cue in treated for term in cue.terms]
    treated_cues = {*treated, *treated_terms}
    untreated = []
    for shortcut in filter(survey.may_treat, survey.audit.shortcuts):
        is_offset = any(offset.covers(shortcut) for offset in offsets)
        if not is_offset and treated_cues.isdisjoint([shortcut.cue, shortcut.narrowest_cue]):
            untreated.append(shortcut)
    if not untreated:
        return []
    names = tuple(dict.fromkeys(shortcut.feature.name for shortcut in untreated))
    return [Finding("suspects", names, suggested=open_questions(untreated[:_MOST_QUESTIONED], Assessors(survey)))]
