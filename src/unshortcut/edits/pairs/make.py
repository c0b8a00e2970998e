"""Make counter pairs from a table's rows."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from unshortcut.arrays import Floats
from unshortcut.data import Examples
from unshortcut.edits.base import Edit, Row
from unshortcut.edits.pairs.edits import PairEdit
from unshortcut.edits.treatment import Finding

MOST_MADE = 0.75  # synthetic rows for each real one, so that a run takes under twice as long


class _Pair(NamedTuple):
    origin: int
    edit: str
    pair: Row
    matches: bool


def make_counter_pairs(edits: Sequence[Edit], seed: int, epochs: int = 1, most: float = MOST_MADE) -> list[Examples]:
    """New rows for each epoch, or none. They differ from one epoch to the next, but their number and labels do not."""
    makers = [edit for edit in edits if isinstance(edit, PairEdit)]
    scale = most / max(sum(edit.rows_per_example for edit in makers), most)
    by_epoch: list[list[_Pair]] = [[] for _ in range(epochs)]
    for edit in makers:
        draw = random.Random(f"{edit.name} {seed}")
        rows_each = len(edit.made_from(("", ""), ("", "")))
        wanted = int(scale * edit.rows_per_example * len(edit.examples) / rows_each)
        drawn = [list(islice(_edited(edit, draw), wanted)) for _ in range(epochs)]
        for synthetic, changes in zip(by_epoch, drawn, strict=True):
            for origin, row, edited in changes[: min(map(len, drawn))]:
                synthetic += [_Pair(origin, edit.name, *new) for new in edit.made_from(row, edited)]
    return [_as_examples(makers[0].examples, makers[0].table.match, synthetic) for synthetic in by_epoch if synthetic]


def describe_pairs(synthetic: Examples, edits: Sequence[Edit]) -> Finding:
    match = next(edit.table.match for edit in edits if isinstance(edit, PairEdit))
    return Finding(
        "counter_pairs",
        tuple(dict.fromkeys(synthetic.edits or ())),
        rows=len(synthetic),
        label=synthetic.classes[match],
    )


def prior_offsets(synthetic: Examples, edits: Sequence[Edit]) -> Floats | None:
    """Offsets that are the synthetic rows' own log prior odds.

    Two in three are mismatches. Where those differ by a word, as paraphrases do, a model would doubt real matches.
    """
    by_a_word = [edit for edit in edits if isinstance(edit, PairEdit) and edit.differs_by_a_word]
    chosen = np.isin(list(synthetic.edits or ()), [edit.name for edit in by_a_word])
    if not chosen.any():
        return None
    return np.asarray(-np.log(2) * np.outer(chosen, np.arange(len(synthetic.classes)) == by_a_word[0].table.match))


def _edited(edit: PairEdit, draw: random.Random) -> Iterator[tuple[int, Row, Row]]:
    """Each usable row once, in random order: its position, the pair, and the edited pair."""
    examples, order = edit.examples, list(range(len(edit.examples)))
    draw.shuffle(order)
    for position in order:
        row = tuple(texts[position] for texts in examples.sides)
        if draw.random() < edit.self_paired:
            row = edit.start(row, draw)
        elif examples.labels[position] != edit.table.match:
            continue
        edited = edit.change(row, draw)
        if edited:
            yield position, row, edited


def _as_examples(examples: Examples, match: int, synthetic: list[_Pair]) -> Examples:
    origins, names, pairs, matches = zip(*synthetic, strict=True)
    others = np.delete(np.arange(len(examples.classes)), match)
    return replace(
        examples.with_rows(pairs, origins),
        labels=np.where(matches, match, others[np.arange(len(synthetic)) % len(others)]),
        edits=names,
        excluded=np.where(matches, -1, match) if len(others) > 1 else None,
    )
