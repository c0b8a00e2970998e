"""A stress set: ordinary rows, edited so that a cue misleads."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unshortcut.cues.cue import Cue
from unshortcut.cues.edits import Misspell, put_in, take_out
from unshortcut.cues.matcher import Matcher
from unshortcut.cues.pairs.make import AGAINST_OVERLAP, Maker, find_match_class
from unshortcut.cues.perturbations import inserted, place_for_term, swapped_terms
from unshortcut.cues.spans import Union
from unshortcut.data import Examples
from unshortcut.data.labels import ClassMap

_MOST_PAIRS = 3000


def stress_set(
    dev: Examples, class_map: ClassMap, cues: Sequence[Cue], classes: int
) -> tuple[Examples, ClassMap] | None:
    """With what its labels mean to a model of so many `classes`. None where no edit of the cues changes a row."""
    draw, edited = random.Random(0), replace(dev, name=f"{dev.name} (edited)")
    for side in range(len(dev.sides)):
        if finders := [cue.finder(dev.sides[side]) for cue in cues if cue.is_span]:
            edited = edited.with_texts(side, _from_other_classes(Union(finders), dev, side, draw))
        if Cue("spelling") in cues:
            edited = Misspell(side)(edited)
    for cue in (cue for cue in cues if cue.file):
        edited = edited.with_rows(_with_other_terms(cue, edited, draw), range(len(dev)))
    if edited.rows() != dev.rows():
        return edited, class_map
    if Cue("overlap") not in cues or dev.label_sets is not None or (match := find_match_class(dev)) is None:
        return None
    made = Maker(edited.take(np.arange(min(len(dev), _MOST_PAIRS))), match).rows(AGAINST_OVERLAP, 0, 1)[0]
    others = [at for at in range(classes) if at not in class_map[match]]
    names = dev.classes[match], f"not {dev.classes[match]}"
    made = replace(made, labels=made.labels != match, classes=names, excluded=None, targets=None)
    return (made, [class_map[match], others]) if len(made) else None


def _from_other_classes(finder: Union, examples: Examples, side: int, draw: random.Random) -> list[str]:
    """Each text with the spans of a random row of another class, in place of its own."""
    bare, taken = zip(*(take_out(finder, text) for text in examples.sides[side]), strict=True)
    donors = {label: np.flatnonzero(examples.labels != label).tolist() for label in np.unique(examples.labels)}
    return [
        put_in(text, taken[draw.choice(donors[label])] if donors[label] else [])
        for text, label in zip(bare, examples.labels, strict=True)
    ]


def _with_other_terms(cue: Cue, examples: Examples, draw: random.Random) -> list[tuple[str, ...]]:
    """Terms are swapped, and a single text with none gets one."""
    matcher = Matcher(cue.terms)
    rows: list[tuple[str, ...]] = []
    for row in examples.rows():
        if len(row) == 1 and not cue.mates and not matcher.spans(row[0]):
            rows.append((inserted(row[0], place_for_term(row[0], draw), draw.choice(cue.terms)),))
        else:
            rows.append(swapped_terms(row, cue, matcher, draw))
    return rows
