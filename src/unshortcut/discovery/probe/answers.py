"""A model's answers, and how an edit changes them."""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from unshortcut import log
from unshortcut.arrays import Flags, Floats
from unshortcut.data import Examples
from unshortcut.data.chats import edited_like
from unshortcut.edits.base import Row
from unshortcut.evaluation.predictions import Predictor

NO_LABEL = "(no label)"
_LARGE_SHIFT = 0.25  # a change of probability that counts as much as a new answer
_LEAST_SPREAD = 0.25  # of a score, in logits


class Change(NamedTuple):
    before: str
    after: str
    shifts: Floats  # of each class's logit
    score_change: str  # empty unless a score moved far

    @property
    def flipped(self) -> bool:
        return self.before != self.after

    @property
    def moved(self) -> bool:
        return self.flipped or bool(self.score_change)


class Answers:
    """Asks the model about each row once. `usual` are rows as they occur, whose scores show what a large shift is."""

    def __init__(self, model: Predictor, usual: Examples) -> None:
        self.model = model
        self._usual = usual
        self._keys: dict[Row, Hashable] = {}
        self._known: dict[Hashable, tuple[Floats, Flags]] = {}
        self._spread: Floats | None = None  # of each class's logit over the usual rows

    def __call__(self, rows: Sequence[Row]) -> tuple[Floats, Flags]:
        """Their probabilities, and the classes that they are given."""
        keys = self._keys_of(rows)
        while new_rows := {key: row for key, row in zip(keys, rows, strict=True) if key not in self._known}:
            self._ask(list(new_rows.values()))
        probabilities = np.array([self._known[key][0] for key in keys])
        decisions = np.array([self._known[key][1] for key in keys])
        return probabilities, decisions

    def _keys_of(self, rows: Sequence[Row]) -> list[Hashable]:
        """An edit of the case, of spaces or past the token limit may leave what the model reads as it was."""
        new_rows = [row for row in dict.fromkeys(rows) if row not in self._keys]
        if new_rows:
            self._keys.update(zip(new_rows, self.model.input_keys(self._usual.with_rows(new_rows)), strict=True))
        return [self._keys[row] for row in rows]

    def _ask(self, rows: list[Row]) -> None:
        """A function names its classes as it goes. A new one voids all the earlier answers."""
        classes_before = list(self.model.classes)
        task_before = self.model.task
        examples = self._usual.with_rows(rows)
        with log.reporting(quiet=True, nested=True):
            probabilities = self.model.predict_proba(examples)
        if list(self.model.classes) != classes_before or self.model.task != task_before:
            self._known = {}
            self._spread = None
        decisions = self.model.decide(examples, probabilities)
        for row, row_probabilities, row_decisions in zip(rows, probabilities, decisions, strict=True):
            self._known[self._keys[row]] = row_probabilities, row_decisions

    def labels(self, rows: Sequence[Row]) -> list[str]:
        _, decisions = self(rows)
        return [", ".join(compress(self.model.classes, flags)) or NO_LABEL for flags in decisions]

    def logits(self, probabilities: Floats) -> Floats:
        """A classifier's are bounded, since nothing hangs on the difference between two tiny probabilities."""
        least = 1e-15 if self.model.task.is_score else 1e-3
        return np.asarray(logit(probabilities.clip(least, 1 - least)))

    def changes(self, edited: Sequence[tuple[Row, Row]]) -> list[Change]:
        """From the first row of each pair to the second."""
        if not edited:
            return []
        rows = [before for before, _ in edited] + [edited_like(before, after) for before, after in edited]
        self(rows)  # first, since it may bring a new class
        large_logit_shift = self._large_logit_shift()
        probabilities, _ = self(rows)
        before, after = np.split(probabilities, 2)
        shifts = self.logits(after) - self.logits(before)
        relative_sizes = np.maximum(np.abs(shifts) / large_logit_shift, np.abs(after - before) / _LARGE_SHIFT)
        labels = self.labels(rows)
        changes = []
        for row, most_moved in enumerate(relative_sizes.argmax(1).tolist()):
            score_change = ""
            if relative_sizes[row, most_moved] >= 1:
                name = self.model.classes[most_moved]
                score_change = f"{name} {before[row, most_moved]:.3f} to {after[row, most_moved]:.3f}"
            changes.append(Change(labels[row], labels[len(edited) + row], shifts[row], score_change))
        return changes

    @property
    def has_varied_score(self) -> bool:
        """A reward or a rating has no threshold, so it tells texts apart even where all are on one side of zero."""
        return self.model.task.is_score and self._usual_spread().max() >= _LEAST_SPREAD

    def _large_logit_shift(self) -> Floats:
        spread = self._usual_spread()
        if self.model.task.is_score:
            return np.maximum(spread / 2, _LEAST_SPREAD)
        return np.maximum(spread, 1)

    def _usual_spread(self) -> Floats:
        if self._spread is None:
            probabilities, _ = self(self._usual.rows())
            self._spread = self.logits(probabilities).std(0)
        return self._spread
