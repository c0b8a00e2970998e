"""The evidence that `auto` goes by: which cues are strong, and how much of the label they explain."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats
from scipy.special import log_softmax

from unshortcut.data import splits
from unshortcut.data.rows import Indices, Rows
from unshortcut.data.words import words
from unshortcut.errors import listed
from unshortcut.scoring.calibration import fit_calibration
from unshortcut.shortcuts import linear
from unshortcut.shortcuts.cues import Cue, significant_cues
from unshortcut.shortcuts.survey import SURVEYED_ROWS, Survey
from unshortcut.shortcuts.views import Matrix, View

_STRONG = 0.3  # a cue's lift, from its label's base rate to certainty
# Shares of the labels' entropy that a linear model explains, out of fold.
_RELATIONAL = 0.015  # by word overlap: the label is about how the two texts relate
_WORTH_OFFSETTING = 0.10  # below this, an offset costs more on dev than the shortcut can cost elsewhere
_APART = 0.1  # two words exclude each other if they meet this seldom, as a share of what their labels would predict
_LEVEL = 0.01  # the chance that any seems to by luck
_RARE_SCALE = 3  # loosens the linear model's penalty, which would else flatten the weight of a rare word


class Offset(NamedTuple):
    """Features of one view that are offset together."""

    view: View
    features: list[int]
    names: list[str]
    title: str
    share: float  # of the label, that they explain
    scale: int = 1


class Case:
    """A table, the audit of a sample of it, and the user's wishes."""

    def __init__(self, rows: Rows, avoided: Sequence[View], kept: Sequence[View], hidden: Collection[str]) -> None:
        self.rows, self.survey, self.hidden = rows, Survey.of(rows, SURVEYED_ROWS, other_columns=False), hidden
        self.sample, self.texts = self.survey.rows, self.survey.views[: len(rows.sides)]
        self.avoided, self.kept = list(avoided), kept
        terms = (name for view in kept if view.kind == "terms" for _, name in view.features)
        self._kept_words = {word for term in terms for word in words(term)}
        self.folds = splits.folds(self.sample, linear.FOLDS)
        base = np.bincount(self.sample.labels) / len(self.sample)
        strong = [
            cue
            for cue in significant_cues(self.sample, self.survey.views)[0]
            if cue.precision - base[cue.label] >= _STRONG * (1 - base[cue.label])
        ]
        self.strong = list(filter(self.is_at_stake, strong))
        self.unseen = list(dict.fromkeys(cue.name for cue in strong if self._is_hidden(cue)))

    def is_relational(self) -> tuple[bool, str]:
        """Only then is a cue in one text surely not the meaning."""
        if self.rows.pairs is None:
            return False, "In a single text a shortcut and an honest word look alike, so auto picks no cue itself."
        share = self.explained(next(view for view in self.survey.views if view.kind == "overlap").matrix)
        if share < _RELATIONAL:
            return False, "Word overlap says nothing of the label, so one text may decide it, and auto picks no cue."
        return True, (
            f"Word overlap explains {share:.0%} of the label, so auto takes the label to be about how the two "
            "texts relate. It leaves overlap alone, and treats strong cues in one text as shortcuts."
        )

    def is_at_stake(self, cue: Cue) -> bool:
        """Neither kept by the user nor hidden from the encoder."""
        is_kept = self._is_kept(cue.view) or (cue.view.kind == "words" and self._touches_kept(cue.name))
        return not is_kept and not self._is_hidden(cue)

    def _is_hidden(self, cue: Cue) -> bool:
        return cue.view.kind == "style" and cue.name.removeprefix(f"{cue.column} ") in self.hidden

    def _is_kept(self, view: View) -> bool:
        return any(own.name == view.name for own in self.kept)

    def _touches_kept(self, phrase: str) -> bool:
        return not self._kept_words.isdisjoint(words(phrase))

    def stand_ins(self) -> list[str]:
        """Strong words that take a named word's place in the other rows, as "laptop" does in "Sent from my phone".

        To shuffle the one and leave the other would leave the shortcut whole.
        """
        named = [view.read(self.sample) for view in self.avoided if view.kind == "terms"]
        if not named:
            return []
        cues = [cue for cue in self.strong if cue.view.kind == "words" and " " not in cue.name]
        labels, marked, found = self.sample.labels, sparse.hstack(named).sum(1) > 0, []
        rates = np.bincount(labels, marked) / np.bincount(labels)
        for cue in cues:
            met, expected = marked[cue.rows].sum(), rates[labels[cue.rows]].sum()
            if met <= _APART * expected and stats.poisson.cdf(met, expected) * len(cues) < _LEVEL:
                found.append(cue.name)
        return list(dict.fromkeys(found))

    def candidates(self, is_open: bool) -> Iterator[tuple[int, str, Indices]]:
        """Words that may be add-ons: those that the user named, and strong cues where auto may pick them."""
        side_of, named = self.rows.columns.texts.index, {view.name for view in self.avoided}
        for view in self.avoided:
            if view.kind == "terms":
                columns = view.read(self.sample).tocsc()
                for (column, term), having in zip(
                    view.features, np.split(columns.indices, columns.indptr[1:-1]), strict=True
                ):
                    yield side_of(column), term, having
        for cue in self.strong:
            is_style = "style" in named and not any(map(str.isalnum, cue.name))
            if cue.view.kind == "words" and (is_open or is_style or cue.view.name in named):
                yield side_of(cue.column), cue.name, cue.rows

    def worth_offsetting(self) -> list[Offset]:
        """The cues of each view that sees one text at a time, where together they tell enough."""
        found = [own for view in self.survey.views if view.kind != "overlap" for own in self._offsets(view)]
        # If each text tells the label by itself, as a title and a body tell a topic, their words are the task.
        are_task = set(self.texts) <= {own.view for own in found}
        return [own for own in found if not (are_task and own.view in self.texts)]

    def _offsets(self, view: View) -> Iterator[Offset]:
        cues = [cue for cue in self.strong if cue.view is view and not cue.name.startswith("difference in ")]
        names = {cue.feature: cue.name for cue in cues}
        share = self.explained(view.matrix[:, list(names)]) if names else 0
        if share >= _WORTH_OFFSETTING:
            yield Offset(view, list(names), list(names.values()), listed(names.values(), 6), share)
        if view in self.texts and not self._is_kept(view):
            # A large family of words can give the label away, though each is too rare to stand out.
            free = [
                at for at, (_, name) in enumerate(view.features) if " " not in name and not self._touches_kept(name)
            ]
            if (whole := self.explained(_RARE_SCALE * view.matrix[:, free])) - share >= _WORTH_OFFSETTING:
                title = f"all the words of {view.name.removeprefix('only:')}, for many rare ones go with the label"
                yield Offset(view, free, [view.name], title, whole, _RARE_SCALE)

    def explained(self, matrix: Matrix) -> float:
        labels = self.sample.labels
        logs, prior = _calibrated(matrix, self.sample, self.folds), np.bincount(labels) / len(labels)
        return float(1 - logs[np.arange(len(labels)), labels].mean() / np.log(prior[labels]).mean())

    def offset(self, chosen: list[Matrix]) -> NDArray[np.float64]:
        """What the chosen cues tell beyond the kept ones, so that a kept cue is not offset through its twins."""
        rows, kept = self.rows, [view.read(self.rows) for view in self.kept]
        folds = splits.folds(rows, 5)
        logs = _calibrated(sparse.hstack([*chosen, *kept], format="csr"), rows, folds)
        if kept:
            return logs - _calibrated(sparse.hstack(kept, format="csr"), rows, folds)
        return np.asarray(logs - np.log(np.bincount(rows.labels) / len(rows)))


def _calibrated(matrix: Matrix, rows: Rows, folds: Indices) -> NDArray[np.float64]:
    logits = linear.out_of_fold(matrix, rows.labels, len(rows.classes), folds)
    scale, intercepts = fit_calibration(logits, rows.labels)
    return np.asarray(log_softmax(scale * logits + intercepts, axis=1))
