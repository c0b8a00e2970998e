"""`Treatment`: what to train on, and the findings that led to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from unshortcut.arrays import Indices
from unshortcut.data import Examples

FindingKind = Literal[
    "single_texts", "unrelated_texts", "related_texts", "stand_ins", "shuffled", "offset_named", "offset",
    "offset_rare_words", "erased_styles", "nothing_to_treat", "suspects", "decisive", "spans", "swapped",
    "group_weights", "untreatable", "misspelt", "counter_pairs", "small_encoder", "undo", "copies", "several_labels",
    "few_rows", "edited", "unasked", "cheap_guess", "costly_guess", "averaged", "not_averaged", "whole_list",
    "costly_pairs", "only_if_named", "adapted", "kept_recall", "tried", "tried_in_vain",
]  # fmt: skip

# The columns that hold a treatment in a table of its own.
COLUMNS = ("sample_weight", "logit_offsets", "excluded_label", "origin", "edit")
WEIGHT, OFFSETS, EXCLUDED, ORIGIN, EDIT = COLUMNS


@dataclass(frozen=True)
class Finding:
    """Something that a method noticed or decided. `report/findings.py` has a sentence for each kind."""

    kind: FindingKind
    cues: Sequence[str] = ()
    explained: float = 0.0  # the share of the labels' entropy that those cues explain
    suggested: Sequence[str] = ()  # a value for `avoid` or `keep`
    rows: int = 0
    label: str = ""
    cost: float = 0.0  # the accuracy that is lost by treating them
    gain: float = 0.0  # the AUROC that is won in a trial
    evidence: str = ""  # that the trial was made on
    share: float = 0.0  # of the weights' change, or of the answers
    answers: int = 0


@dataclass(frozen=True)
class Treatment:
    """Training data. Each array has an entry for each example."""

    examples: Examples
    offsets: NDArray[np.floating] | None = None  # [rows, classes]: added to the logits, in training only
    weights: NDArray[np.floating] | None = None  # of each row's loss
    groups: Indices | None = None  # for losses that compare groups of rows
    findings: tuple[Finding, ...] = ()
    redrawn: tuple[Examples, ...] = ()  # for the epochs after the first: the same rows and labels, edited afresh

    def examples_of(self, epoch: int) -> Examples:
        return (self.examples, *self.redrawn)[epoch % (1 + len(self.redrawn))]

    def extended(self, synthetic: Sequence[Examples], own_offsets: NDArray[np.floating] | None = None) -> "Treatment":
        """With more rows, given for each epoch. They get the mean weight, and no offsets but their own."""
        first, *later = (self.examples_of(epoch).concat(rows) for epoch, rows in enumerate(synthetic))
        offsets = None if self.offsets is None else np.pad(self.offsets, ((0, len(synthetic[0])), (0, 0)))
        if own_offsets is not None:
            offsets = np.pad(own_offsets, ((len(self.examples), 0), (0, 0))) + (0 if offsets is None else offsets)
        weights = None if self.weights is None else np.pad(self.weights, (0, len(synthetic[0])), "mean")
        return Treatment(first, offsets, weights, None, self.findings, tuple(later))

    def cues(self, *kinds: FindingKind) -> list[str]:
        """The cues that the findings of these kinds name."""
        return [cue for finding in self.findings if finding.kind in kinds for cue in finding.cues]
