"""`Treatment`: what to train on, and the findings that led to it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from unshortcut.data import Examples, Indices

FindingKind = Literal[
    "single_texts", "unrelated_texts", "related_texts", "stand_ins", "shuffled", "offset_named", "offset",
    "offset_rare_words", "erased_styles", "nothing_to_treat", "suspects",
]  # fmt: skip


@dataclass(frozen=True)
class Finding:
    """Something that a method noticed or decided. `report/findings.py` has a sentence for each kind."""

    kind: FindingKind
    cues: tuple[str, ...] = ()
    explained: float = 0.0  # the share of the labels' entropy that those cues explain
    avoid: tuple[str, ...] = ()  # a value of `avoid` to suggest


@dataclass(frozen=True)
class Treatment:
    """Training data. Each array has an entry for each example."""

    examples: Examples
    offsets: NDArray[np.floating] | None = None  # [rows, classes]: added to the logits, in training only
    weights: NDArray[np.floating] | None = None  # of each row's loss
    groups: Indices | None = None  # for losses that compare groups of rows
    findings: tuple[Finding, ...] = ()

    def cues(self, *kinds: FindingKind) -> list[str]:
        """The cues that the findings of these kinds name."""
        return [cue for finding in self.findings if finding.kind in kinds for cue in finding.cues]
