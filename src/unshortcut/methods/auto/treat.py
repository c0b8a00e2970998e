"""Decide what to do about a table's cues: edit some, offset some, make rows against others, and leave the rest."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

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
from unshortcut.cues.views import Matrix, View, presence
from unshortcut.data import Examples, splits
from unshortcut.methods.auto.evidence import NEVER_FAILS, Evidence

# Shares of the labels' entropy that a linear model explains, out of fold.
_RELATED = 0.015  # by word overlap, for the label to be about how the two texts relate
_WORTH_SHUFFLING = 0.04
_WORTH_COUNTERING = 0.05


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


def treat(examples: Examples, wishes: Wishes) -> Treatment:
    keep, is_current = wishes.keep, wishes.version > 1
    evidence, kept = Evidence(examples, keep, wishes.erased_styles, is_current), [cue.view(examples) for cue in keep]
    lists = [cue for cue in wishes.avoid if cue.file and is_current]
    avoid = [cue for cue in wishes.avoid if cue not in lists]

    # 1. Only where the label is about how two texts relate is a cue in one of them surely a shortcut.
    findings = [_kind_of_table(evidence, wishes)]
    picks_cues = findings[0].kind == "related_texts"
    if stand_ins := evidence.stand_ins(avoid):
        findings.append(Finding("stand_ins", tuple(cue.spec for cue in stand_ins)))
    named = [*avoid, *stand_ins]
    named_views = [cue.view(examples) for cue in named]

    # 2. Shuffle what can move between rows, and audit again: add-ons, and the spans that named words are part of.
    add_ons = find_add_ons(evidence.sample, evidence.text_views, evidence.add_on_candidates(named, picks_cues))
    explained = evidence.explained(presence([each.rows for each in add_ons], len(evidence.sample))) if add_ons else 0
    add_ons = add_ons if explained >= _WORTH_SHUFFLING else []
    spans = _spans(evidence.sample, named, add_ons) if is_current else []
    if add_ons:
        findings.append(Finding("shuffled", tuple(each.phrase for each in add_ons), explained))
    if spans:
        findings.append(Finding("spans", tuple(dict.fromkeys(name for _, name, _ in spans))))
    moved: list[tuple[int, str | Finder]] = [(each.side, each.phrase) for each in add_ons]
    moved += [(side, finder) for side, _, finder in spans]
    for side in {side for side, _ in moved}:
        examples = Shuffle(side, [part for own, part in moved if own == side])(examples, wishes.seed)
    if moved:
        evidence = Evidence(examples, keep, wishes.erased_styles, is_current)

    groups = evidence.worth_offsetting() if picks_cues else []
    misspelt = _misspelt_columns(evidence, [*avoid, *(group.cue for group in groups)]) if is_current else []
    for column in misspelt:
        examples = Misspell(examples.columns.texts.index(column))(examples, wishes.seed)
    if misspelt:
        findings.append(Finding("misspelt", tuple(misspelt)))
        evidence = Evidence(examples, keep, wishes.erased_styles, is_current)
        groups = evidence.worth_offsetting() if picks_cues else []

    # 3. Offset what the named cues, and any others that are strong enough, still say about the label.
    offset = [view.transform(examples) for view in named_views]
    untreatable = [
        cue for cue, matrix in zip(avoid, offset, strict=False) if is_current and _never_fails(examples, matrix)
    ]
    offset = [matrix for cue, matrix in zip(named, offset, strict=True) if cue not in untreatable]
    if treatable := [cue for cue in avoid if cue not in untreatable]:
        findings.insert(1, Finding("offset_named", tuple(cue.spec for cue in treatable)))
    if untreatable:
        findings.append(Finding("untreatable", tuple(cue.spec for cue in untreatable)))
    for group in groups:
        offset.append(group.scale * evidence.audit.views[group.cue].transform(examples)[:, group.indices])
        findings.append(group.finding)
    if evidence.erased and Cue("style") not in avoid:
        findings.append(Finding("erased_styles", evidence.erased))
    treatment = Treatment(examples, _log_odds(examples, offset, kept) if offset else None)

    # 4. Swap the terms of lists, and make counter pairs.
    if lists:
        treatment = _with_terms_swapped(treatment, lists, wishes)
        findings += treatment.findings
    undo = [f"only:{examples.columns.texts[each.side]}" for each in add_ons if picks_cues and not named]
    undo += [group.cue.spec for group in groups] + (
        [Cue("spelling").spec] if misspelt and Cue("spelling") not in avoid else []
    )
    if (
        picks_cues
        and is_current
        and (match := find_match_class(examples)) is not None
        and (edits := _edits_against(evidence, keep))
    ):
        if not wishes.learns_counter_pairs:
            findings.append(Finding("small_encoder"))
        elif len((made := make_counter_pairs(examples, match, list(edits), wishes.seed, wishes.epochs))[0]):
            treatment, used = treatment.extended(made), tuple(dict.fromkeys(made[0].edits or ()))
            findings.append(Finding("counter_pairs", used, rows=len(made[0]), label=examples.classes[match]))
            undo += [spec for name in used for spec in edits[name]]
    if undo:
        findings.append(Finding("undo", suggested=tuple(dict.fromkeys(undo))))
    if treatment.offsets is None and not treatment.examples.edits and not moved:
        findings.append(Finding("nothing_to_treat"))

    # 5. Name the shortcuts that are left.
    terms = (Cue("terms", terms=(" ".join(words(term)),)) for cue in (*named, *lists) for term in cue.terms)
    treated = {*named, *terms, *([Cue("overlap")] if "overlap" in undo else [])}
    left = (each for each in evidence.audit.shortcuts if treated.isdisjoint([each.cue, each.narrowest_cue]))
    if suspects := [
        each for each in left if evidence.is_open(each) and not any(group.covers(each) for group in groups)
    ]:
        findings.append(
            Finding(
                "suspects",
                tuple(each.feature.name for each in suspects),
                suggested=worth_avoiding(suspects, evidence.sample),
            )
        )
    return replace(treatment, findings=tuple(findings))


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
            never_fails = len(rows) >= 20 and np.bincount(sample.labels[rows]).max() >= NEVER_FAILS * len(rows)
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
