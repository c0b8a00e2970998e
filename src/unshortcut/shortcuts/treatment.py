"""What `auto` does about a table's cues: shuffle some, offset some, and leave the rest to the user."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import log_softmax

from unshortcut.data import splits
from unshortcut.data.rows import Indices, Rows
from unshortcut.data.words import words
from unshortcut.errors import listed
from unshortcut.scoring.calibration import fit_calibration
from unshortcut.shortcuts import add_ons, linear
from unshortcut.shortcuts.avoided import view_of
from unshortcut.shortcuts.cues import Cue, find_cues, significant_cues
from unshortcut.shortcuts.survey import SURVEYED_ROWS, Survey
from unshortcut.shortcuts.views import Matrix, View

_STRONG = 0.3  # a cue's lift, from its label's base rate to certainty
# Shares of the labels' entropy that a linear model explains, out of fold.
_RELATIONAL = 0.015  # by word overlap: the label is about how the two texts relate
_WORTH_SHUFFLING = 0.04
_WORTH_OFFSETTING = 0.10  # below this, an offset costs more on dev than the shortcut can cost elsewhere


@dataclass(frozen=True)
class Treatment:
    rows: Rows  # to train on
    offset: NDArray[np.float64] | None  # [rows, classes]: log p(label | cues) - log p(label)
    reasons: list[str]
    shuffled: list[str]
    offset_cues: list[str]
    suspects: list[dict[str, Any]]  # the cues that are left, as the audit describes them


def treat(rows: Rows, avoid: Sequence[str], keep: Sequence[str], seed: int) -> Treatment:
    case = _Case(rows, avoid, keep)
    is_open, reason = case.is_relational()
    reasons, shuffled = [reason], []

    found = add_ons.find_add_ons(case.sample, case.texts, case.candidates(is_open))
    if found and (share := case.explained(add_ons.presence(found, len(case.sample)))) >= _WORTH_SHUFFLING:
        shuffled = [add_on.phrase for add_on in found]
        reasons.append(
            f"It shuffles {listed(shuffled, 6)} among the rows: they explain {share:.0%} of the label, "
            "and go with nothing else in a row."
        )
        case = _Case(add_ons.shuffle(rows, found, seed), avoid, keep)

    chosen, names = [view.read(case.rows) for view in case.avoided], list(avoid)
    if avoid:
        reasons.append(f"It offsets what {listed(avoid, 6)} can {'still ' * bool(shuffled)}tell, as you asked.")
    for cues, share in case.worth_offsetting() if is_open else []:
        chosen.append(cues[0].view.read(case.rows)[:, [cue.feature for cue in cues]])
        names += [cue.name for cue in cues]
        reasons.append(
            f"It offsets {listed([cue.name for cue in cues], 6)}: they explain {share:.0%} of the label "
            "without relating the two texts."
        )
    if not chosen and not shuffled:
        reasons.append("No cue is both strong and surely a shortcut, so it trains plainly.")
    left = [cue for cue in find_cues(case.sample, case.survey.views)[0] if not case.is_kept(cue)]
    suspects = [cue.describe(case.sample) for cue in left if cue.name not in names and cue.avoid not in names]
    return Treatment(case.rows, case.offset(chosen) if chosen else None, reasons, shuffled, names, suspects)


class _Case:
    """A table, the audit of a sample of it, and the user's wishes."""

    def __init__(self, rows: Rows, avoid: Sequence[str], keep: Sequence[str]) -> None:
        self.rows, self.survey = rows, Survey.of(rows, SURVEYED_ROWS, other_columns=False)
        self.sample, self.texts = self.survey.rows, self.survey.views[: len(rows.sides)]
        self.avoided, self.kept = [view_of(rows, cue) for cue in avoid], [view_of(rows, cue) for cue in keep]
        self.folds = splits.folds(self.sample, linear.FOLDS)
        base = np.bincount(self.sample.labels) / len(self.sample)
        self.strong = [
            cue
            for cue in significant_cues(self.sample, self.survey.views)[0]
            if cue.precision - base[cue.label] >= _STRONG * (1 - base[cue.label]) and not self.is_kept(cue)
        ]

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

    def is_kept(self, cue: Cue) -> bool:
        return any(view.name == cue.view.name for view in self.kept) or (
            cue.view.kind == "words" and self._touches_kept(cue.name)
        )

    def _touches_kept(self, phrase: str) -> bool:
        terms = (name for view in self.kept if view.kind == "terms" for _, name in view.features)
        return any(set(words(term)) & set(words(phrase)) for term in terms)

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

    def worth_offsetting(self) -> list[tuple[list[Cue], float]]:
        """The strong cues of each view that sees one text at a time, where together they tell enough."""
        found: dict[View, tuple[list[Cue], float]] = {}
        for view in self.survey.views:
            cues = [cue for cue in self.strong if cue.view is view and not cue.name.startswith("difference in ")]
            cues = list({cue.feature: cue for cue in cues}.values())
            if cues and view.kind != "overlap":
                share = self.explained(view.matrix[:, [cue.feature for cue in cues]])
                found |= {view: (cues, share)} if share >= _WORTH_OFFSETTING else {}
        # If each text tells the label by itself, as a title and a body tell a topic, their words are the task.
        are_task = all(view in found for view in self.texts)
        return [chosen for view, chosen in found.items() if not (are_task and view in self.texts)]

    def explained(self, matrix: Matrix) -> float:
        labels = self.sample.labels
        logs, prior = _calibrated(matrix, self.sample, self.folds), np.bincount(labels) / len(labels)
        return float(1 - logs[np.arange(len(labels)), labels].mean() / np.log(prior[labels]).mean())

    def offset(self, chosen: list[Matrix]) -> NDArray[np.float64]:
        """What the chosen cues tell beyond the kept ones, so that a kept cue is not offset through its twins."""
        rows, kept = self.rows, [view.matrix for view in self.kept]
        folds = splits.folds(rows, 5)
        logs = _calibrated(sparse.hstack([*chosen, *kept], format="csr"), rows, folds)
        if kept:
            return logs - _calibrated(sparse.hstack(kept, format="csr"), rows, folds)
        return np.asarray(logs - np.log(np.bincount(rows.labels) / len(rows)))


def _calibrated(matrix: Matrix, rows: Rows, folds: Indices) -> NDArray[np.float64]:
    logits = linear.out_of_fold(matrix, rows.labels, len(rows.classes), folds)
    scale, intercepts = fit_calibration(logits, rows.labels)
    return np.asarray(log_softmax(scale * logits + intercepts, axis=1))
