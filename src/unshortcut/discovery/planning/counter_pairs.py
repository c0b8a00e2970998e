"""Plan synthetic pairs that share a cue with real matches, and have another label."""

from collections.abc import Sequence

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Overlap, Phrase, Words
from unshortcut.data import Examples
from unshortcut.discovery import thresholds
from unshortcut.discovery.planning.choice import Choice
from unshortcut.discovery.planning.options import PlanOptions
from unshortcut.discovery.planning.pair_cost import cost_of_counter_pairs
from unshortcut.discovery.planning.part import Part
from unshortcut.discovery.planning.plan import PlannedEdit
from unshortcut.discovery.survey import Survey
from unshortcut.edits.base import Edit
from unshortcut.edits.pairs.rewrites import NEGATIONS
from unshortcut.edits.pairs.table import find_match_class
from unshortcut.edits.registry import edits_against
from unshortcut.edits.treatment import Finding


def plan_counter_pairs(examples: Examples, survey: Survey, choice: Choice, options: PlanOptions) -> Part[PlannedEdit]:
    if not choice.views or find_match_class(examples) is None:
        return Part()
    candidates = _candidates(survey)
    if not candidates:
        return Part()
    if options.layers < thresholds.FEWEST_LAYERS:
        return Part(findings=[Finding("small_encoder")])

    findings = []
    overlap = Overlap()
    if overlap in candidates and overlap not in choice.avoided:
        objection = _objection_to_reordering(examples)
        if objection:
            findings.append(objection)
            del candidates[overlap]

    # The other kinds gain on sets that are made as they are, and cost accuracy elsewhere, so they must be named.
    allowed = {overlap.spec, *(cue.spec for cue in choice.avoided)}
    cues = [cue for cue, specs in candidates.items() if not allowed.isdisjoint(specs)]
    unnamed = tuple(specs[0] for cue, specs in candidates.items() if cue not in cues)
    if unnamed:
        findings.append(Finding("only_if_named", suggested=unnamed))

    edits = _pair_edits(cues, examples)
    steps = [PlannedEdit(edit.name, edit.cue.spec) for edit in edits]
    return Part(steps, findings, unasked=[edit.cue.spec for edit in edits if edit.cue.compares_texts])


def _candidates(survey: Survey) -> dict[Cue, list[str]]:
    """The cues that counter pairs could treat, each with the values of `avoid` that name it."""
    by_overlap = survey.explained_by_overlap
    by_text = {}
    for cue in Words.audited(survey.examples):
        if cue not in survey.keep:
            by_text[cue] = survey.explained(survey.audit.view(cue).matrix)

    candidates: dict[Cue, list[str]] = {}
    # Synthetic rows are limited, so they are not spent on overlap where one text says twice as much.
    least_by_overlap = max(thresholds.WORTH_COUNTERING, max(by_text.values(), default=0) / 2)
    if by_overlap >= least_by_overlap and Overlap() not in survey.keep:
        candidates[Overlap()] = [Overlap().spec]
    least_by_text = max(thresholds.WORTH_COUNTERING, by_overlap)
    predictive_texts = [cue for cue, explained in by_text.items() if explained >= least_by_text]
    if predictive_texts:
        candidates[predictive_texts[0]] = [cue.spec for cue in predictive_texts]
    negations = [shortcut for shortcut in survey.strong if shortcut.is_phrase and shortcut.feature.key in NEGATIONS]
    if negations:
        candidates[Phrase("not")] = [shortcut.cue.spec for shortcut in negations]
    return candidates


def _objection_to_reordering(examples: Examples) -> Finding | None:
    suggested = (Overlap().spec,)
    if len(examples) < thresholds.FEWEST_ROWS_FOR_ORDER:
        return Finding("few_rows", rows=thresholds.FEWEST_ROWS_FOR_ORDER, suggested=suggested)
    cost = cost_of_counter_pairs(examples, _pair_edits([Overlap()], examples))
    if cost > thresholds.MOST_COST_OF_PAIRS:
        return Finding("costly_pairs", cost=cost, suggested=suggested)
    return None


def _pair_edits(cues: Sequence[Cue], examples: Examples) -> list[Edit]:
    return [edit for edit in edits_against(cues, examples, "training") if not edit.keeps_label]
