"""A stress set: ordinary rows, edited so that a cue misleads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unshortcut.cues.cue import Cue
from unshortcut.data import Examples, splits
from unshortcut.data.labels import ClassMap
from unshortcut.edits.pairs.make import make_counter_pairs
from unshortcut.edits.pairs.table import find_match_class
from unshortcut.edits.registry import edits_against

_MOST_PAIRS = 3000


def stress_set(
    dev: Examples, class_map: ClassMap, cues: Sequence[Cue], classes: int
) -> tuple[Examples, ClassMap] | None:
    """With what its labels mean to a model of so many `classes`. None where no edit of the cues changes a row."""
    edited = replace(dev, name=f"{dev.name} (edited)")
    for edit in edits_against(cues, dev, "stress"):
        if edit.keeps_label:
            edited = edit(edited, misleading=True)
    if edited.rows() != dev.rows():
        return edited, class_map
    sample = edited.take(splits.sample(edited.labels, _MOST_PAIRS, 0))
    synthetic = make_counter_pairs(edits_against(cues, sample, "stress"), seed=0)
    if not synthetic or (match := find_match_class(sample)) is None:
        return None
    others = [output for output in range(classes) if output not in class_map[match]]
    names = dev.classes[match], f"not {dev.classes[match]}"
    return synthetic[0].relabelled((synthetic[0].labels != match).astype(np.int64), names), [class_map[match], others]
