"""A model's answers, and how an edit changes them."""

from collections.abc import Sequence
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
from unshortcut.tasks import OneScore

NO_LABEL = "(no label)"
_FAR = 0.25  # a change of probability that counts as much as a new answer
_LEAST_SPREAD = 0.25  # of one score, in logits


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
    """Each row is asked about once. `usual` are rows as they occur, whose scores show what a large shift is."""

    def __init__(self, model: Predictor, usual: Examples) -> None:
        self.model, self._usual = model, usual
        self._known: dict[Row, tuple[Floats, Flags]] = {}
        self._spread: Floats | None = None  # of each class's logit over the usual rows

    def __call__(self, rows: Sequence[Row]) -> tuple[Floats, Flags]:
        """Their probabilities, and the classes that they are given."""
        while new := [row for row in dict.fromkeys(rows) if row not in self._known]:
            form, examples = (list(self.model.classes), self.model.task), self._usual.with_rows(new)
            with log.reporting(quiet=True, nested=True):
                probabilities = self.model.predict_proba(examples)
            if form != (list(self.model.classes), self.model.task):  # a function names its classes as it goes
                self._known, self._spread = {}, None
            given = self.model.decide(examples, probabilities)
            self._known.update(zip(new, zip(probabilities, given, strict=True), strict=True))
        return np.array([self._known[row][0] for row in rows]), np.array([self._known[row][1] for row in rows])

    def labels(self, rows: Sequence[Row]) -> list[str]:
        return [", ".join(compress(self.model.classes, flags)) or NO_LABEL for flags in self(rows)[1]]

    def logits(self, probabilities: Floats) -> Floats:
        """A classifier's are bounded, since nothing hangs on the difference between two tiny probabilities."""
        least = 1e-15 if self._is_one_score else 1e-3
        return np.asarray(logit(probabilities.clip(least, 1 - least)))

    def changes(self, edited: Sequence[tuple[Row, Row]]) -> list[Change]:
        """From the first row of each to the second."""
        if not edited:
            return []
        size = len(edited)
        rows = [before for before, _ in edited] + [edited_like(before, after) for before, after in edited]
        probabilities = self(rows)[0]
        if (spread := self._spread) is None:
            probabilities, usual = np.split(self([*rows, *self._usual.rows()])[0], [2 * size])
            spread = self._spread = self.logits(usual).std(0)
        before, after = np.split(probabilities, 2)
        shifts = self.logits(after) - self.logits(before)
        far = np.maximum(spread / 2, _LEAST_SPREAD) if self._is_one_score else np.maximum(spread, 1)
        sizes = np.maximum(np.abs(shifts) / far, np.abs(after - before) / _FAR)
        labels, changes = self.labels(rows), []
        for at, most in enumerate(sizes.argmax(1).tolist()):
            moved = f"{self.model.classes[most]} {before[at, most]:.3f} to {after[at, most]:.3f}"
            changes.append(Change(labels[at], labels[size + at], shifts[at], moved if sizes[at, most] >= 1 else ""))
        return changes

    @property
    def has_varied_score(self) -> bool:
        """A reward or a rating has no threshold, so it tells texts apart even where all are on one side of zero."""
        return self._is_one_score and self.logits(self(self._usual.rows())[0]).std(0).max() >= _LEAST_SPREAD

    @property
    def _is_one_score(self) -> bool:
        return isinstance(self.model.task, OneScore)
