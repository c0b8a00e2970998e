"""Decide what to do about a table's cues: shuffle some, offset some, and leave the rest to the user."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse

from unshortcut.cues import linear
from unshortcut.cues.audit import worth_avoiding
from unshortcut.cues.cue import Cue
from unshortcut.cues.edits import Shuffle
from unshortcut.cues.matcher import words
from unshortcut.cues.treatment import Finding, Treatment
from unshortcut.cues.views import Matrix, View, presence
from unshortcut.data import Examples, splits
from unshortcut.methods.auto.add_ons import find_add_ons
from unshortcut.methods.auto.evidence import Evidence

# Shares of the labels' entropy that a linear model explains, out of fold.
_RELATED = 0.015  # by word overlap, for the label to be about how the two texts relate
_WORTH_SHUFFLING = 0.04


def treat(
    examples: Examples, avoid: Sequence[Cue], keep: Sequence[Cue], seed: int, erased_styles: Collection[str] = ()
) -> Treatment:
    """`erased_styles` are those that the encoder cannot see. To offset one would cost accuracy and gain nothing."""
    evidence = Evidence(examples, keep, erased_styles)
    kept = [cue.view(examples) for cue in keep]

    # 1. Only where the label is about how two texts relate is a cue in one of them surely a shortcut.
    if examples.pairs is None:
        picks_cues, findings = False, [Finding("single_texts")]
    else:
        explained = evidence.explained(evidence.audit.views[Cue("overlap")].matrix)
        picks_cues = explained >= _RELATED
        findings = [Finding("related_texts" if picks_cues else "unrelated_texts", explained=explained)]
    if stand_ins := evidence.stand_ins(avoid):
        findings.append(Finding("stand_ins", tuple(cue.spec for cue in stand_ins)))
    named = [*avoid, *stand_ins]
    named_views = [cue.view(examples) for cue in named]

    # 2. Shuffle the phrases that can move between rows, and audit again.
    add_ons = find_add_ons(evidence.sample, evidence.text_views, evidence.add_on_candidates(named, picks_cues))
    explained = evidence.explained(presence([each.rows for each in add_ons], len(evidence.sample))) if add_ons else 0
    if shuffles := explained >= _WORTH_SHUFFLING:
        findings.append(Finding("shuffled", tuple(each.phrase for each in add_ons), explained))
        for side in {each.side for each in add_ons}:
            examples = Shuffle(side, [each.phrase for each in add_ons if each.side == side])(examples, seed)
        evidence = Evidence(examples, keep, erased_styles)

    # 3. Offset what the named cues, and any others that are strong enough, still say about the label.
    offset = [view.transform(examples) for view in named_views]
    if avoid:
        findings.insert(1, Finding("offset_named", tuple(cue.spec for cue in avoid)))
    groups = evidence.worth_offsetting() if picks_cues else []
    for group in groups:
        offset.append(group.scale * evidence.audit.views[group.cue].transform(examples)[:, group.indices])
        findings.append(group.finding)
    if evidence.erased and Cue("style") not in avoid:
        findings.append(Finding("erased_styles", evidence.erased))
    if not offset and not shuffles:
        findings.append(Finding("nothing_to_treat"))

    # 4. Name the shortcuts that are left.
    treated = {*named, *(Cue("terms", terms=(" ".join(words(term)),)) for cue in named for term in cue.terms)}
    suspects = [
        shortcut
        for shortcut in evidence.audit.shortcuts
        if evidence.is_open(shortcut)
        and treated.isdisjoint([shortcut.cue, shortcut.narrowest_cue])
        and not any(group.covers(shortcut) for group in groups)
    ]
    if suspects:
        findings.append(
            Finding("suspects", tuple(each.feature.name for each in suspects), avoid=worth_avoiding(suspects))
        )
    return Treatment(examples, _log_odds(examples, offset, kept) if offset else None, findings=tuple(findings))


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
