"""The treatments that tables of both kinds get: spans, offsets, and swaps of listed terms."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from unshortcut.cues import linear
from unshortcut.cues.add_ons import AddOn
from unshortcut.cues.cue import Cue
from unshortcut.cues.edits import Edit, SwapAndInsert, SwapMates
from unshortcut.cues.matcher import Matcher
from unshortcut.cues.spans import Finder, Regex, grow
from unshortcut.cues.treatment import Finding, Treatment
from unshortcut.cues.views import Matrix, View
from unshortcut.data import Examples, splits
from unshortcut.methods.auto.evidence import NEVER_FAILS
from unshortcut.methods.auto.wishes import Wishes


def find_spans(sample: Examples, named: Sequence[Cue], add_ons: Sequence[AddOn]) -> list[tuple[int, str, Finder]]:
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


def is_exact(examples: Examples, matrix: Matrix) -> bool:
    logits = linear.out_of_fold(matrix, examples, splits.folds(examples, linear.FOLDS))
    return bool(
        (logits.argmax(1) == examples.labels).mean()
        >= max(NEVER_FAILS, 1 - np.bincount(examples.labels).min() / len(examples) / 10)
    )


def with_terms_swapped(treatment: Treatment, lists: Sequence[Cue], wishes: Wishes) -> Treatment:
    examples, by_epoch = treatment.examples, []
    edits: list[Edit] = [
        SwapMates(side, cue.mates) if cue.mates else SwapAndInsert(side, cue.terms)
        for cue in lists
        for side, texts in enumerate(examples.sides)
        if any(map(Matcher(cue.terms).spans, texts))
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


def log_odds(examples: Examples, offset: list[Matrix], kept_views: list[View]) -> np.ndarray:
    """log p(label | offset and kept cues) - log p(label | kept cues): no kept cue is offset through its correlates."""
    folds = splits.folds(examples, linear.OFFSET_FOLDS)

    def log_p(matrices: list[Matrix]) -> np.ndarray:
        if not matrices:
            return np.log(np.bincount(examples.labels) / len(examples))
        logits = linear.out_of_fold(sparse.hstack(matrices, format="csr"), examples, folds)
        return linear.calibrated(logits, examples.labels)

    kept = [view.transform(examples) for view in kept_views]
    return np.asarray(log_p([*offset, *kept]) - log_p(kept))
