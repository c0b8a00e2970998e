"""`Traffic`: the texts that a model meets, the answers for some of them, and the rows that it was trained on."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress

import numpy as np

from unshortcut.arrays import Flags
from unshortcut.data import Examples, splits
from unshortcut.data.label_sets import rarest_labels

ANSWERS = "answers"  # the name of the set that measures
_FEWEST_SPARE_ANSWERS = 20


@dataclass(frozen=True)
class Answers:
    """In the model's classes."""

    examples: Examples
    is_random: Flags  # for each row: whether it was drawn at random, so that it can measure a model
    covers: Flags  # for each class: whether the answers say anything of it

    def __len__(self) -> int:
        return len(self.examples)

    def as_chats_of(self, table: Examples) -> "Answers":
        """A file of answers holds only what was said."""
        return replace(self, examples=replace(self.examples, texts=table.as_own_chats(self.examples.texts)))

    def measuring_set(self, chosen: Flags) -> Examples:
        """The chosen rows, with only the labels that the answers cover."""
        rows = self.examples.take(np.flatnonzero(chosen))
        if rows.label_sets is None:
            return rows
        label_sets = rows.label_sets[:, self.covers]
        classes = tuple(compress(rows.classes, self.covers))
        return replace(rows, classes=classes, labels=rarest_labels(label_sets), label_sets=label_sets)


@dataclass(frozen=True)
class Traffic:
    texts: Examples | None  # unlabelled. None of them has an answer, or is scored
    answers: Answers | None
    old_rows: Examples | None  # labelled, in the model's classes. None where its training table is unknown

    def new_rows(self) -> Examples:
        """The texts and then the answers, without their labels."""
        parts = [examples for examples in (self.texts, self.answers and self.answers.examples) if examples]
        bare = [replace(part.relabelled(np.full(len(part), -1), ()), extra={}) for part in parts]
        return reduce(Examples.concat, bare)

    def spare_answers(self) -> Examples | None:
        """Those that were not drawn at random, and so measure nothing, if they are enough to try a cue on."""
        if not self.answers or (~self.answers.is_random).sum() < _FEWEST_SPARE_ANSWERS:
            return None
        return self.answers.examples.take(np.flatnonzero(~self.answers.is_random))

    def fingerprints(self) -> dict[str, str]:
        tables = {"traffic": self.texts, "earlier training": self.old_rows}
        found = {name: examples.fingerprint() for name, examples in tables.items() if examples}
        if self.answers:
            found["answers'"] = self.answers.examples.fingerprint()  # with the column that marks the random ones
        return found


def in_two_folds(measured: Examples) -> list[Flags]:
    """Each class is split evenly, and near-copies stay together."""
    groups = splits.dependent_groups(measured)
    first_rows = np.unique(groups, return_index=True)[1]
    shuffled = np.random.default_rng(0).permutation(len(first_rows))
    by_class = shuffled[np.argsort(measured.labels[first_rows[shuffled]], kind="stable")]
    fold_of_group = np.argsort(by_class) % 2
    return [fold_of_group[groups] == fold for fold in range(2)]
