"""Decide what to do about a table's cues: edit some, offset some, make rows against others, and leave the rest."""

from collections.abc import Sequence
from dataclasses import replace

from unshortcut.cues.add_ons import find_add_ons
from unshortcut.cues.audit import worth_avoiding
from unshortcut.cues.cue import Cue
from unshortcut.cues.edits import Misspell, Shuffle
from unshortcut.cues.matcher import words
from unshortcut.cues.pairs.edits import NEGATIONS
from unshortcut.cues.pairs.make import AGAINST_OVERLAP, find_match_class, make_counter_pairs, prior_offsets
from unshortcut.cues.spans import Finder
from unshortcut.cues.treatment import Finding, Treatment
from unshortcut.cues.views import presence
from unshortcut.data import Examples
from unshortcut.methods.auto.evidence import Evidence
from unshortcut.methods.auto.multi_label import treat_multi_label
from unshortcut.methods.auto.steps import find_spans, is_exact, log_odds, with_terms_swapped
from unshortcut.methods.auto.wishes import Wishes

# Shares of the labels' entropy that a linear model explains, out of fold.
_RELATED = 0.015  # by word overlap, for the label to be about how the two texts relate
_WORTH_SHUFFLING = 0.04
_WORTH_COUNTERING = 0.05

_FEWEST_ROWS_FOR_ORDER = 5000  # a shorter run ends before it learns word order, and the made rows only cost accuracy


def treat(examples: Examples, wishes: Wishes) -> Treatment:
    if examples.label_sets is not None:
        return treat_multi_label(examples, wishes)
    plan = _Plan(examples, wishes)
    plan.shuffle()
    plan.misspell()
    treatment = plan.offset()
    if plan.lists:
        treatment = with_terms_swapped(treatment, plan.lists, wishes)
        plan.findings += treatment.findings
    treatment = plan.with_counter_pairs(treatment)
    return replace(treatment, findings=plan.conclude(treatment))


class _Plan:
    """The steps of `treat`, in order. One that edits the texts audits them again."""

    def __init__(self, examples: Examples, wishes: Wishes) -> None:
        self.wishes, self.is_current = wishes, wishes.version > 1
        self.kept = [cue.view(examples) for cue in wishes.keep]
        self.lists = [cue for cue in wishes.avoid if cue.file and self.is_current]
        self.avoid = [cue for cue in wishes.avoid if cue not in self.lists]
        self._audit(examples)
        self.findings = [_kind_of_table(self.evidence, wishes)]
        # Only where the label is about how two texts relate is a cue in one of them surely a shortcut.
        self.picks_cues = self.findings[0].kind == "related_texts"
        if stand_ins := self.evidence.stand_ins(self.avoid):
            self.findings.append(Finding("stand_ins", tuple(cue.spec for cue in stand_ins)))
        self.named = [*self.avoid, *stand_ins]
        self.named_views = [cue.view(examples) for cue in self.named]
        self.undo: list[str] = []  # the values of `keep` that would undo what was done unasked

    def _audit(self, examples: Examples) -> None:
        self.examples = examples
        self.evidence = Evidence(examples, self.wishes.keep, self.wishes.erased_styles, self.is_current)

    def shuffle(self) -> None:
        """Move add-ons, and the spans that named words are part of, between rows."""
        evidence, examples, sample = self.evidence, self.examples, self.evidence.sample
        add_ons = find_add_ons(sample, evidence.text_views, evidence.add_on_candidates(self.named, self.picks_cues))
        explained = evidence.explained(presence([each.rows for each in add_ons], len(sample))) if add_ons else 0
        add_ons = add_ons if explained >= _WORTH_SHUFFLING else []
        spans = find_spans(sample, self.named, add_ons) if self.is_current else []
        if add_ons:
            self.findings.append(Finding("shuffled", tuple(each.phrase for each in add_ons), explained))
        if spans:
            self.findings.append(Finding("spans", tuple(dict.fromkeys(name for _, name, _ in spans))))
        if self.picks_cues and not self.named:
            self.undo += [f"only:{examples.columns.texts[each.side]}" for each in add_ons]
        moved: list[tuple[int, str | Finder]] = [(each.side, each.phrase) for each in add_ons]
        moved += [(side, finder) for side, _, finder in spans]
        for side in {side for side, _ in moved}:
            examples = Shuffle(side, [part for own, part in moved if own == side])(examples, self.wishes.seed)
        self.shuffled = bool(moved)
        if moved:
            self._audit(examples)

    def misspell(self) -> None:
        """Where misspellings are a cue to treat, put them in every class."""
        self.groups = self.evidence.worth_offsetting() if self.picks_cues else []
        treated, examples = [*self.avoid, *(group.cue for group in self.groups)], self.examples
        self.misspelt = _misspelt_columns(self.evidence, treated) if self.is_current else []
        for column in self.misspelt:
            examples = Misspell(examples.columns.texts.index(column))(examples, self.wishes.seed)
        if self.misspelt:
            self.findings.append(Finding("misspelt", tuple(self.misspelt)))
            self._audit(examples)
            self.groups = self.evidence.worth_offsetting() if self.picks_cues else []

    def offset(self) -> Treatment:
        """Offset what the named cues, and any others that are strong enough, still say about the label."""
        examples, findings = self.examples, self.findings
        named = [(cue, view.transform(examples)) for cue, view in zip(self.named, self.named_views, strict=True)]
        checked = named[: len(self.avoid)] if self.is_current else []
        untreatable = [cue for cue, matrix in checked if is_exact(examples, matrix)]
        matrices = [matrix for cue, matrix in named if cue not in untreatable]
        if treatable := [cue for cue in self.avoid if cue not in untreatable]:
            findings.insert(1, Finding("offset_named", tuple(cue.spec for cue in treatable)))
        if untreatable:
            findings.append(Finding("untreatable", tuple(cue.spec for cue in untreatable)))
        for group in self.groups:
            matrices.append(group.scale * self.evidence.audit.views[group.cue].transform(examples)[:, group.indices])
            findings.append(group.finding)
            self.undo.append(group.cue.spec)
        if self.misspelt and Cue("spelling") not in self.avoid:
            self.undo.append(Cue("spelling").spec)
        if self.evidence.erased and Cue("style") not in self.avoid:
            findings.append(Finding("erased_styles", self.evidence.erased))
        return Treatment(examples, log_odds(examples, matrices, self.kept) if matrices else None)

    def with_counter_pairs(self, treatment: Treatment) -> Treatment:
        examples, wishes = self.examples, self.wishes
        match = find_match_class(examples) if self.picks_cues and self.is_current else None
        if match is None or not (edits := _edits_against(self.evidence, wishes.keep)):
            return treatment
        if not wishes.learns_counter_pairs:
            self.findings.append(Finding("small_encoder"))
            return treatment
        if "order" in edits and len(examples) < _FEWEST_ROWS_FOR_ORDER and Cue("overlap") not in self.avoid:
            self.findings.append(Finding("few_rows", rows=_FEWEST_ROWS_FOR_ORDER, suggested=("overlap",)))
            edits = {name: cues for name, cues in edits.items() if name not in AGAINST_OVERLAP}
        made = make_counter_pairs(examples, match, list(edits), wishes.seed, wishes.epochs)
        if not len(made[0]):
            return treatment
        used = tuple(dict.fromkeys(made[0].edits or ()))
        self.findings.append(Finding("counter_pairs", used, rows=len(made[0]), label=examples.classes[match]))
        self.undo += [spec for name in used for spec in edits[name]]
        return treatment.extended(made, prior_offsets(made[0], match))

    def conclude(self, treatment: Treatment) -> tuple[Finding, ...]:
        """All the findings, ending with the shortcuts that are left."""
        evidence, findings = self.evidence, self.findings
        if self.undo:
            findings.append(Finding("undo", suggested=tuple(dict.fromkeys(self.undo))))
        if treatment.offsets is None and not treatment.examples.edits and not self.shuffled:
            findings.append(Finding("nothing_to_treat"))
        terms = (term for cue in (*self.named, *self.lists) for term in cue.terms)
        treated = {*self.named, *(Cue("terms", terms=(" ".join(words(term)),)) for term in terms)}
        treated |= {Cue("overlap")} if "overlap" in self.undo else set()
        left = (each for each in evidence.audit.shortcuts if treated.isdisjoint([each.cue, each.narrowest_cue]))
        left = (each for each in left if evidence.is_open(each))
        if suspects := [each for each in left if not any(group.covers(each) for group in self.groups)]:
            names = tuple(each.feature.name for each in suspects)
            findings.append(Finding("suspects", names, suggested=worth_avoiding(suspects, evidence.sample)))
        return tuple(findings)


def _kind_of_table(evidence: Evidence, wishes: Wishes) -> Finding:
    if evidence.sample.pairs is None:
        return Finding("single_texts")
    if wishes.version > 1 and (decisive := evidence.decisive()):
        return Finding("decisive", tuple(dict.fromkeys(each.feature.name for each in decisive))[:3])
    explained = evidence.explained(evidence.audit.views[Cue("overlap")].matrix)
    return Finding("related_texts" if explained >= _RELATED else "unrelated_texts", explained=explained)


def _misspelt_columns(evidence: Evidence, treated: Sequence[Cue]) -> list[str]:
    """The texts whose misspellings are a strong cue, if that cue is among those to be treated."""
    if (cue := Cue("spelling")) not in treated:
        return []
    return list(dict.fromkeys(each.feature.column for each in evidence.strong if each.cue == cue))


def _edits_against(evidence: Evidence, keep: Sequence[Cue]) -> dict[str, list[str]]:
    """The edits that the table needs, each with the cues that it is against."""
    views, edits = evidence.audit.views, {}
    overlap = evidence.explained(views[Cue("overlap")].matrix)
    texts = {cue: evidence.explained(views[cue].matrix) for cue in views if cue.kind == "words" and cue not in keep}
    # Made rows are limited, so they are not spent on overlap where one text says twice as much.
    if overlap >= max([_WORTH_COUNTERING, *(share / 2 for share in texts.values())]) and Cue("overlap") not in keep:
        edits = {name: ["overlap"] for name in AGAINST_OVERLAP}
    if telling := [cue for cue, share in texts.items() if share >= max(overlap, _WORTH_COUNTERING)]:
        edits["substitution"] = [cue.spec for cue in telling]
    if negated := [each.cue for each in evidence.strong if each.is_phrase and each.feature.key in NEGATIONS]:
        edits["negation"] = [cue.spec for cue in negated]
    return edits
