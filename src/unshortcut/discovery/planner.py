"""Turn the evidence on a table's cues into a `Plan`: edit some, offset some, make rows against others."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np

from unshortcut.cues import linear
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Misspellings, Overlap, Phrase, Style, TermList, Words, parse_cues
from unshortcut.cues.kinds.measures import LENGTH_DIFFERENCE
from unshortcut.cues.kinds.style import erased_styles
from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.spans import Finder, Pattern
from unshortcut.cues.views import presence
from unshortcut.data import Examples, splits
from unshortcut.discovery import thresholds
from unshortcut.discovery.add_ons import AddOn, find_add_ons
from unshortcut.discovery.advice import Outside, advise
from unshortcut.discovery.assessors import Assessors, Suspect, stand_ins
from unshortcut.discovery.audit import Audit, Shortcut
from unshortcut.discovery.pair_cost import cost_of_counter_pairs
from unshortcut.discovery.plan import RARE_WORD_SCALE, Plan, PlannedEdit, PlannedOffset, edit_rows, single_words
from unshortcut.discovery.summary import worth_avoiding
from unshortcut.discovery.survey import Embed, Survey
from unshortcut.discovery.unasked import find_unasked
from unshortcut.edits.base import Edit
from unshortcut.edits.pairs.rewrites import NEGATIONS
from unshortcut.edits.pairs.table import find_match_class
from unshortcut.edits.registry import edits_against, kinds_against
from unshortcut.edits.spans import Shuffle
from unshortcut.edits.style import Misspell
from unshortcut.edits.terms import SwapTerms
from unshortcut.edits.treatment import Finding, FindingKind
from unshortcut.errors import InputError, quoted
from unshortcut.tasks import task_of


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """What the user asks for, and what the encoder allows."""

    avoid: Sequence[Cue] = ()
    keep: Sequence[Cue] = ()
    seed: int = 0
    erased_styles: Collection[str] = ()  # that the encoder can't see. To offset one would only cost accuracy
    layers: int = thresholds.FEWEST_LAYERS
    embed: Embed | None = None
    outside: Outside = field(default_factory=Outside)

    @classmethod
    def read(cls, avoid: Sequence[str], keep: Sequence[str], examples: Examples, seed: int = 0) -> Self:
        avoided, kept = parse_cues(avoid, examples), parse_cues(keep, examples, "keep")
        if both := [cue for cue in kept if cue in avoided]:
            raise InputError(f"{quoted(both[0].spec)} is given to both `avoid` and `keep`. Leave one out.")
        edits_against([cue for cue in avoided if not cue.terms and cue.is_span], examples, "training")  # it checks them
        return cls(avoid=avoided, keep=kept, seed=seed)

    def for_encoder(self, encode: Callable[[str], list[int]], config: object) -> Self:
        layers = getattr(config, "num_hidden_layers", self.layers)
        return replace(self, erased_styles=erased_styles(encode), layers=layers)


def make_plan(examples: Examples, options: PlanOptions) -> Plan:
    planner = _Planner(examples, options)
    edits = [*planner.shuffles(), *planner.misspellings()]
    offsets = planner.offsets()
    each_epoch, reweighted = planner.edits_each_epoch(), planner.reweighted()
    plan = Plan(edits, offsets, each_epoch, reweighted, planner.counter_pairs())
    return replace(plan, keep=[cue.spec for cue in options.keep], findings=planner.conclude(plan))


class _Planner:
    """The steps of `make_plan`, in order. After one that edits the texts, they are audited again."""

    def __init__(self, examples: Examples, options: PlanOptions) -> None:
        self.given, self.options = examples, options
        self._survey(examples)
        self.findings = [self.survey.kind_of_table]
        self.has_classes = task_of(examples).exclusive
        assessors = Assessors(self.survey)
        self.sure_views = [cue for cue in self.survey.audit.cues if assessors.assess(Suspect(cue)).is_sure]
        may_choose = self.survey.kind_of_table.kind == "single_texts" and not options.avoid
        if may_choose and any(options.outside):
            picked = self._tried()
        elif may_choose:
            picked, reasons = find_unasked(self.survey, options.embed)
            self.findings += reasons
        else:
            picked = self._sure_phrases(assessors)
        self._opening = len(self.findings)
        self.avoid = [cue for cue in (*options.avoid, *picked) if not self._epoch_edits(cue)]
        self.undo = [cue.spec for cue in picked]  # the values of `keep` that would undo what is done unasked
        self.stand_ins = stand_ins(self.survey, self.avoid)
        self._report("stand_ins", [cue.spec for cue in self.stand_ins])
        self.named = [*self.avoid, *self.stand_ins]
        self._unasked: list[tuple[PlannedOffset, Finding]] = []

    def _survey(self, examples: Examples) -> None:
        self.examples, self.survey = examples, Survey(Audit(examples), self.options.keep, self.options.erased_styles)

    def _report(self, kind: FindingKind, cues: Sequence[str], explained: float = 0.0) -> None:
        if cues:
            self.findings.append(Finding(kind, tuple(dict.fromkeys(cues)), explained))

    def _tried(self) -> list[Cue]:
        """The cues without which a stand-in does better on the evidence from outside the table."""
        survey = Survey(
            self.survey.audit, self.options.keep, self.options.erased_styles, source=self.options.outside.source
        )
        advice = advise(survey, self.options.outside)
        if in_vain := [trial for trial in advice.trials if not trial["helps"] and len(trial["cues"]) == 1]:
            specs = [trial["cues"][0] for trial in in_vain]
            self.findings.append(Finding("tried_in_vain", specs, label=in_vain[0]["evidence"]))
        if advice.avoid:
            avoided = {cue.spec for cue in advice.avoid}
            together = next(trial for trial in advice.trials if set(trial["cues"]) == avoided)
            self.findings.append(
                Finding("tried", together["cues"], together["gain"]["mean"], label=together["evidence"])
            )
        return advice.avoid

    def _sure_phrases(self, assessors: Assessors) -> list[Cue]:
        shortcuts = filter(self.survey.is_open, self.survey.audit.shortcuts if self.has_classes else ())
        phrases = (shortcut for shortcut in shortcuts if shortcut.is_phrase and shortcut.cue not in self.sure_views)
        sure = (shortcut.narrowest_cue for shortcut in phrases if assessors.of_shortcut(shortcut).is_sure)
        return [cue for cue in dict.fromkeys(sure) if cue not in self.options.avoid]

    def shuffles(self) -> list[PlannedEdit]:
        """Move add-ons, and the spans that named words are part of, between rows."""
        survey, columns = self.survey, self.examples.columns.texts
        add_ons = (
            find_add_ons(survey.examples, survey.text_views, self._add_on_candidates()) if self.has_classes else []
        )
        rows = [add_on.rows for add_on in add_ons]
        explained = survey.explained(presence(rows, len(survey.examples))) if add_ons else 0
        add_ons = add_ons if explained >= thresholds.WORTH_SHUFFLING else []
        self._report("shuffled", [add_on.phrase for add_on in add_ons], explained)
        steps = [PlannedEdit(Shuffle.name, Phrase(phrase).spec, columns[side], False) for side, phrase, _ in add_ons]
        if self.sure_views and not self.named:
            self.undo += [Words(columns[add_on.side]).spec for add_on in add_ons]
        spans = list(self._spans(add_ons))
        self._report("spans", [str(finder) for _, _, finder in spans])
        steps += [PlannedEdit(Shuffle.name, cue.spec, columns[side]) for side, cue, _ in spans]
        if steps:
            self._survey(edit_rows(self.examples, steps, self.options.seed))
        return steps

    def _add_on_candidates(self) -> Iterator[AddOn]:
        """The terms that are named, and the strong phrases of any view that is to be treated."""
        sample = self.survey.examples
        for cue in self.named:
            for side, texts in enumerate(sample.sides if cue.terms else []):
                yield AddOn(side, cue.terms[0], np.array(Matcher(cue.terms).rows(texts)[0], np.int64))
        for shortcut in self.survey.strong:
            is_named_style = Style() in self.named and not any(map(str.isalnum, shortcut.feature.key))
            if shortcut.is_phrase and (is_named_style or shortcut.cue in (*self.sure_views, *self.named)):
                yield AddOn(sample.columns.texts.index(shortcut.feature.column), shortcut.feature.key, shortcut.rows)

    def _spans(self, add_ons: Sequence[AddOn]) -> Iterator[tuple[int, Cue, Finder]]:
        """Each expression, and each phrase that is part of a pattern or never fails. Grammar holds other words."""
        sample = self.survey.examples
        for (side, texts), cue in product(enumerate(sample.sides), self.named):
            finder = cue.finder(texts)
            if isinstance(finder, Pattern):
                rows = np.array(Matcher(cue.terms).rows(texts)[0], np.int64)
                commonest = max(sample.take(rows).class_counts().values())
                never_fails = len(rows) >= 20 and commonest >= thresholds.NEVER_FAILS * len(rows)
                is_fixed = len(finder.before + finder.after) >= 2 or never_fails
                is_add_on = any(own == side and Matcher(cue.terms).spans(phrase) for own, phrase, _ in add_ons)
                if not finder.has_slot and (is_add_on or not is_fixed):
                    continue
            if finder:
                yield side, cue, finder

    def misspellings(self) -> list[PlannedEdit]:
        """Where misspellings are a cue to treat, put them in every class."""
        self._unasked = self._worth_offsetting()
        cue = Misspellings()
        if not self.has_classes or not (cue in self.avoid or any(step.cue == cue.spec for step, _ in self._unasked)):
            return []
        columns = [shortcut.feature.column for shortcut in self.survey.strong if shortcut.cue == cue]
        self._report("misspelt", columns)
        steps = [PlannedEdit(Misspell.name, cue.spec, column) for column in dict.fromkeys(columns)]
        if steps:
            self.undo += [] if cue in self.avoid else [cue.spec]
            self._survey(edit_rows(self.examples, steps, self.options.seed))
            self._unasked = self._worth_offsetting()
        return steps

    def offsets(self) -> list[PlannedOffset]:
        """Offset what the named cues, and any others that are strong enough, still say about the label."""
        untreatable = [cue for cue in self.avoid if self._is_exact(cue)]
        if treatable := tuple(cue.spec for cue in self.avoid if cue not in untreatable):
            self.findings.insert(self._opening, Finding("offset_named", treatable))
        self._report("untreatable", [cue.spec for cue in untreatable])
        self.findings += [finding for _, finding in self._unasked]
        self.undo += [step.cue for step, _ in self._unasked]
        if self.has_classes and Style() not in self.avoid:
            self._report("erased_styles", self.survey.erased)
        named = [PlannedOffset(cue.spec) for cue in self.named if cue not in untreatable]
        return [*named, *(step for step, _ in self._unasked)]

    def _is_exact(self, cue: Cue) -> bool:
        """Whether almost no row contradicts it."""
        matrix = cue.view(self.given).transform(self.examples)
        folds = splits.folds(self.examples, linear.FOLDS)
        for question in task_of(self.examples).questions(self.examples):
            right = (linear.out_of_fold(matrix, question, folds).argmax(1) == question.labels).mean()
            rarest = min(question.class_counts().values())
            if rarest and right >= max(thresholds.NEVER_FAILS, 1 - rarest / len(question) / 10):
                return True
        return False

    def _worth_offsetting(self) -> list[tuple[PlannedOffset, Finding]]:
        """From each view that is surely a shortcut, the features that together explain enough."""
        found = [(cue, *group) for cue in self.sure_views for group in self._groups(cue)]
        # If each text predicts the label by itself, as a title and a body do a topic, their words are the task.
        texts = {cue for cue, _, _ in found if isinstance(cue, Words)}
        task_words = texts if len(texts) == len(self.examples.sides) else set()
        return [(step, finding) for cue, step, finding in found if cue not in task_words]

    def _groups(self, cue: Cue) -> Iterator[tuple[PlannedOffset, Finding]]:
        survey, view = self.survey, self.survey.audit.view(cue)
        strong = (shortcut for shortcut in survey.strong if shortcut.cue == cue)
        names = {one.index: one.feature.name for one in strong if one.feature.key != LENGTH_DIFFERENCE}
        explained = survey.explained(view.matrix[:, list(names)]) if names else 0
        if explained >= thresholds.WORTH_OFFSETTING:
            yield PlannedOffset(cue.spec, list(names.values())), Finding("offset", tuple(names.values()), explained)
        if isinstance(cue, Words) and cue not in survey.keep:
            # A large family of words can predict the label, although each is too rare to stand out.
            by_all = survey.explained(RARE_WORD_SCALE * view.matrix[:, single_words(view, survey.kept_words)])
            if by_all - explained >= thresholds.WORTH_OFFSETTING:
                yield PlannedOffset(cue.spec, single_words=True), Finding("offset_rare_words", (cue.spec,), by_all)

    def _epoch_edits(self, cue: Cue) -> list[PlannedEdit]:
        """Another edit that keeps the label, such as a swap of listed terms. It leaves nothing to offset."""
        kinds = [kind for kind in kinds_against(cue, self.examples, "training") if kind not in (Shuffle, Misspell)]
        return [PlannedEdit(kind.name, cue.spec) for kind in kinds if kind.keeps_label]

    def edits_each_epoch(self) -> list[PlannedEdit]:
        steps = [step for cue in self.options.avoid for step in self._epoch_edits(cue)]
        self._report("swapped", [step.cue for step in steps if step.edit == SwapTerms.name])
        self._report("edited", [step.cue for step in steps if step.edit != SwapTerms.name])
        return steps

    def reweighted(self) -> list[str]:
        """Names and topics still tell what swapped gendered words did."""
        specs = [cue.spec for cue in self.options.avoid if isinstance(cue, TermList) and cue.mates]
        self._report("group_weights", specs)
        return specs

    def counter_pairs(self) -> list[PlannedEdit]:
        if not self.sure_views or find_match_class(self.examples) is None or not (against := self._countered()):
            return []
        if self.options.layers < thresholds.FEWEST_LAYERS:
            self.findings.append(Finding("small_encoder"))
            return []
        if Overlap() in against and Overlap() not in self.avoid and (why := self._why_not_reorder()):
            self.findings.append(why)
            del against[Overlap()]
        # These gain on sets that are made as they are, and cost accuracy on others.
        named = {cue.spec for cue in self.avoid} | {Overlap().spec}
        if unnamed := [cue for cue, specs in against.items() if named.isdisjoint(specs)]:
            self.findings.append(Finding("only_if_named", suggested=tuple(against[cue][0] for cue in unnamed)))
        edits = self._pair_edits([cue for cue in against if cue not in unnamed])
        self.undo += [edit.cue.spec for edit in edits if edit.cue == Overlap()]
        return [PlannedEdit(edit.name, edit.cue.spec) for edit in edits]

    def _pair_edits(self, cues: Sequence[Cue]) -> list[Edit]:
        return [edit for edit in edits_against(cues, self.examples, "training") if not edit.keeps_label]

    def _why_not_reorder(self) -> Finding | None:
        if len(self.examples) < (fewest := thresholds.FEWEST_ROWS_FOR_ORDER):
            return Finding("few_rows", rows=fewest, suggested=(Overlap().spec,))
        cost = cost_of_counter_pairs(self.examples, self._pair_edits([Overlap()]))
        if cost > thresholds.MOST_COST:
            return Finding("costly_pairs", explained=cost, suggested=(Overlap().spec,))
        return None

    def _countered(self) -> dict[Cue, list[str]]:
        """The cues that counter pairs could treat, each with its names."""
        survey, keep, least = self.survey, self.options.keep, thresholds.WORTH_COUNTERING
        overlap = survey.explained_by_overlap
        against: dict[Cue, list[str]] = {}
        texts = {
            cue: survey.explained(survey.audit.view(cue).matrix)
            for cue in Words.audited(self.examples)
            if cue not in keep
        }
        # Made rows are limited, so they are not spent on overlap where one text says twice as much.
        if overlap >= max([least, *(share / 2 for share in texts.values())]) and Overlap() not in keep:
            against[Overlap()] = [Overlap().spec]
        if telling := [cue for cue, share in texts.items() if share >= max(overlap, least)]:
            against[telling[0]] = [cue.spec for cue in telling]
        if negated := [one.cue.spec for one in survey.strong if one.is_phrase and one.feature.key in NEGATIONS]:
            against[Phrase("not")] = negated
        return against

    def conclude(self, plan: Plan) -> list[Finding]:
        """All the findings, ending with the shortcuts that are left."""
        if self.undo:
            self.findings.append(Finding("undo", suggested=tuple(dict.fromkeys(self.undo))))
        if not any(vars(plan).values()):
            self.findings.append(Finding("nothing_to_treat"))
        if left := [shortcut for shortcut in self.survey.audit.shortcuts if self._is_left(shortcut)]:
            assessors = Assessors(self.survey)
            artefacts = [(one.narrowest_cue.spec, one.bits) for one in left[:12] if assessors.of_shortcut(one).artefact]
            names = tuple(dict.fromkeys(shortcut.feature.name for shortcut in left))
            self.findings.append(Finding("suspects", names, suggested=worth_avoiding(artefacts)))
        return self.findings

    def _is_left(self, shortcut: Shortcut) -> bool:
        treated = {*self.named, *self.options.avoid}
        treated |= {Phrase(" ".join(words(term))) for cue in treated for term in cue.terms}
        treated |= {Overlap()} if Overlap().spec in self.undo else set()
        offset = [step for step, _ in self._unasked if step.cue == shortcut.cue.spec]
        is_offset = any(step.single_words or shortcut.feature.name in step.features for step in offset)
        is_treated = is_offset or shortcut.cue in treated or shortcut.narrowest_cue in treated
        return self.survey.is_open(shortcut) and not is_treated
