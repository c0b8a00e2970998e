"""Decide what to do about a table's cues: edit some, offset some, make rows against others, and leave the rest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from unshortcut.cues import linear
from unshortcut.cues.add_ons import AddOn, find_add_ons
from unshortcut.cues.audit import worth_avoiding
from unshortcut.cues.cue import Cue
from unshortcut.cues.edits import Edit, Misspell, Shuffle, SwapAndInsert, SwapMates
from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.pairs.edits import NEGATIONS
from unshortcut.cues.pairs.make import AGAINST_OVERLAP, find_match_class, make_counter_pairs
from unshortcut.cues.spans import Finder, Regex, grow
from unshortcut.cues.treatment import Finding, Treatment
from unshortcut.cues.views import Matrix, View, erased_styles, presence
from unshortcut.data import Examples, splits
from unshortcut.errors import InputError, quoted
from unshortcut.methods.auto.evidence import NEVER_FAILS, Evidence

# Shares of the labels' entropy that a linear model explains, out of fold.
_RELATED = 0.015  # by word overlap, for the label to be about how the two texts relate
_WORTH_SHUFFLING = 0.04
_WORTH_COUNTERING = 0.05

_FEWEST_OF_LABEL = 10  # rows with a label, and without it, to fit its offsets on
_FEWEST_LAYERS = 4  # a shallower encoder does not learn to compare word order, and made rows only cost it accuracy


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """What the user asks for, and what the run allows."""

    avoid: Sequence[Cue] = ()
    keep: Sequence[Cue] = ()
    seed: int = 0
    epochs: int = 1  # for how many to draw edits
    erased_styles: Collection[str] = ()  # that the encoder cannot see. To offset one would only cost accuracy
    learns_counter_pairs: bool = True
    version: int = 2  # 1 only shuffles add-ons and offsets

    def for_encoder(self, tokenizer: Any, config: Any) -> Self:
        """Leave out what this encoder can't see or can't learn."""
        is_deep = getattr(config, "num_hidden_layers", _FEWEST_LAYERS) >= _FEWEST_LAYERS
        return replace(self, erased_styles=erased_styles(tokenizer.encode), learns_counter_pairs=is_deep)

    def with_cues(self, avoid: Sequence[str], keep: Sequence[str], examples: Examples) -> Self:
        avoided = [Cue.parse(spec, examples) for spec in avoid]
        kept = [Cue.parse(spec, examples, "keep") for spec in keep]
        if both := [cue for cue in kept if cue in avoided]:
            raise InputError(f"{quoted(both[0].spec)} is given to both `avoid` and `keep`. Leave one out.")
        return replace(self, avoid=avoided, keep=kept)


def treat(examples: Examples, wishes: Wishes) -> Treatment:
    if examples.label_sets is not None:
        return _treat_multi_label(examples, wishes)
    plan = _Plan(examples, wishes)
    plan.shuffle()
    plan.misspell()
    treatment = plan.offset()
    if plan.lists:
        treatment = _with_terms_swapped(treatment, plan.lists, wishes)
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
        spans = _spans(sample, self.named, add_ons) if self.is_current else []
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
        untreatable = [cue for cue, matrix in checked if _never_fails(examples, matrix)]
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
        return Treatment(examples, _log_odds(examples, matrices, self.kept) if matrices else None)

    def with_counter_pairs(self, treatment: Treatment) -> Treatment:
        examples, wishes = self.examples, self.wishes
        match = find_match_class(examples) if self.picks_cues and self.is_current else None
        if match is None or not (edits := _edits_against(self.evidence, wishes.keep)):
            return treatment
        if not wishes.learns_counter_pairs:
            self.findings.append(Finding("small_encoder"))
            return treatment
        made = make_counter_pairs(examples, match, list(edits), wishes.seed, wishes.epochs)
        if not len(made[0]):
            return treatment
        used = tuple(dict.fromkeys(made[0].edits or ()))
        self.findings.append(Finding("counter_pairs", used, rows=len(made[0]), label=examples.classes[match]))
        self.undo += [spec for name in used for spec in edits[name]]
        return treatment.extended(made)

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


def _treat_multi_label(examples: Examples, wishes: Wishes) -> Treatment:
    """Only named cues are treated: spans move between rows, listed terms are swapped, and each label gets offsets."""
    lists, named = ([cue for cue in wishes.avoid if bool(cue.file) == is_list] for is_list in (True, False))
    findings, offsets, views = [Finding("multi_label")], None, [cue.view(examples) for cue in named]
    if spans := _spans(examples, named, ()):
        findings.append(Finding("spans", tuple(dict.fromkeys(name for _, name, _ in spans))))
    for side in {side for side, _, _ in spans}:
        examples = Shuffle(side, [finder for own, _, finder in spans if own == side])(examples, wishes.seed)
    if named:
        matrices, kept = [view.transform(examples) for view in views], [cue.view(examples) for cue in wishes.keep]
        offsets, exact = np.zeros((len(examples), len(examples.classes))), []
        for label, count in enumerate(examples.class_counts().values()):
            if _FEWEST_OF_LABEL <= count <= len(examples) - _FEWEST_OF_LABEL:
                own = examples.one_label(label)
                exact += [cue.spec for cue, matrix in zip(named, matrices, strict=True) if _never_fails(own, matrix)]
                offsets[:, label] = np.diff(_log_odds(own, matrices, kept))[:, 0]
        if treatable := tuple(cue.spec for cue in named if cue.spec not in exact):
            findings.append(Finding("offset_named", treatable))
        findings += [Finding("untreatable", tuple(dict.fromkeys(exact)))] if exact else []
    treatment = Treatment(examples, offsets)
    if lists:
        treatment = _with_terms_swapped(treatment, lists, wishes)
    return replace(treatment, findings=(*findings, *treatment.findings))


def _kind_of_table(evidence: Evidence, wishes: Wishes) -> Finding:
    if evidence.sample.pairs is None:
        return Finding("single_texts")
    if wishes.version > 1 and (decisive := evidence.decisive()):
        return Finding("decisive", tuple(dict.fromkeys(each.feature.name for each in decisive))[:3])
    explained = evidence.explained(evidence.audit.views[Cue("overlap")].matrix)
    return Finding("related_texts" if explained >= _RELATED else "unrelated_texts", explained=explained)


def _spans(sample: Examples, named: Sequence[Cue], add_ons: Sequence[AddOn]) -> list[tuple[int, str, Finder]]:
    """The side, name and finder of each expression, and of each phrase that is part of a pattern or never fails."""
    found: list[tuple[int, str, Finder]] = []
    for side, texts in enumerate(sample.sides):
        found += [(side, cue.spec, Regex(cue.pattern)) for cue in named if cue.kind == "regex"]
        terms = [term for cue in named for term in cue.terms]
        for term, rows in zip(terms, Matcher(terms).rows(texts), strict=True):
            pattern = grow(term, [texts[row] for row in rows[:: len(rows) // 200 + 1]])
            is_add_on = any(each.side == side and Matcher([term]).spans(each.phrase) for each in add_ons)
            counts = sample.take(np.array(rows, np.int64)).class_counts().values()
            never_fails = len(rows) >= 20 and max(counts) >= NEVER_FAILS * len(rows)
            if pattern.has_slot or (not is_add_on and (len(pattern.before + pattern.after) >= 2 or never_fails)):
                found.append((side, str(pattern), pattern))
    return found


def _misspelt_columns(evidence: Evidence, treated: Sequence[Cue]) -> list[str]:
    """The texts whose misspellings are a strong cue, if that cue is among those to be treated."""
    if (cue := Cue("spelling")) not in treated:
        return []
    return list(dict.fromkeys(each.feature.column for each in evidence.strong if each.cue == cue))


def _never_fails(examples: Examples, matrix: Matrix) -> bool:
    logits = linear.out_of_fold(matrix, examples, splits.folds(examples, linear.FOLDS))
    return bool(
        (logits.argmax(1) == examples.labels).mean()
        >= max(NEVER_FAILS, 1 - np.bincount(examples.labels).min() / len(examples) / 10)
    )


def _with_terms_swapped(treatment: Treatment, lists: Sequence[Cue], wishes: Wishes) -> Treatment:
    examples, by_epoch = treatment.examples, []
    edits: list[Edit] = [
        SwapMates(side, cue.mates) if cue.mates else SwapAndInsert(side, cue.terms)
        for cue in lists
        for side, texts in enumerate(examples.sides)
        if any(Matcher(cue.terms).rows(texts))
    ]
    for epoch in range(wishes.epochs):
        edited, seed = examples, int(np.random.SeedSequence([wishes.seed, epoch]).generate_state(1)[0])
        for edit in edits:
            edited = edit(edited, seed)
        by_epoch.append(edited)
    findings, weights = [Finding("swapped", tuple(cue.spec for cue in lists))], None
    if with_mates := [cue for cue in lists if cue.mates]:  # names and topics still tell what the swapped words did
        findings.append(Finding("group_weights", tuple(cue.spec for cue in with_mates)))
        weights = _independence_weights(examples, with_mates)
    return Treatment(by_epoch[0], treatment.offsets, weights, None, tuple(findings), tuple(by_epoch[1:]))


def _independence_weights(examples: Examples, cues: Sequence[Cue]) -> np.ndarray:
    """p(label) / p(label | value), under which each value has the table's class shares. A rare group's is capped."""
    values = np.unique([cue.values(examples) for cue in cues], axis=1, return_inverse=True)[1].ravel()
    counts = np.zeros((values.max() + 1, len(examples.classes)))
    np.add.at(counts, (values, examples.labels), 1)
    expected = np.outer(counts.sum(1), counts.sum(0)) / len(examples)
    return np.asarray(np.minimum(expected / np.maximum(counts, 1), 20)[values, examples.labels])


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


def _log_odds(examples: Examples, offset: list[Matrix], kept_views: list[View]) -> np.ndarray:
    """log p(label | offset and kept cues) - log p(label | kept cues): no kept cue is offset through its correlates."""
    folds = splits.folds(examples, linear.OFFSET_FOLDS)

    def log_p(matrices: list[Matrix]) -> np.ndarray:
        if not matrices:
            return np.log(np.bincount(examples.labels) / len(examples))
        logits = linear.out_of_fold(sparse.hstack(matrices, format="csr"), examples, folds)
        return linear.calibrated(logits, examples.labels)

    kept = [view.transform(examples) for view in kept_views]
    return np.asarray(log_p([*offset, *kept]) - log_p(kept))
