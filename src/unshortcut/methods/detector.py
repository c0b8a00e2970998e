"""What a repair does for a model that flags rows, so that it still catches as much at its own threshold."""

from collections.abc import Sequence

import numpy as np
import torch

from unshortcut.arrays import Flags, Floats
from unshortcut.cues.cue import Cue
from unshortcut.data import Examples
from unshortcut.evaluation.detection import flagged_outputs
from unshortcut.methods.job import Job

_MOST_ROWS = 1000
_FEWEST_CAUGHT = 10
_MOST_COST = 0.05  # in balanced accuracy. A recall that only the cue gave can't be kept by flagging everything
_JUST_OVER = 1e-3


class Detector:
    """It is made before the repair, from rows in random order. It changes nothing for a model that flags no class."""

    def __init__(self, job: Job, rows: Examples, lists: Sequence[Cue] = ()) -> None:
        self._job = job
        self._all_rows = rows
        self._outputs = flagged_outputs(rows.classes, job.model.task, job.settings.positive)
        usual = np.arange(min(len(rows), _MOST_ROWS))
        # Most rows have no term of a list, so a fall in recall among those that do would not show in the whole.
        groups = [usual, *(cue.rows(rows)[:_MOST_ROWS] for cue in lists)]
        scored = np.unique(np.concatenate(groups))
        self._rows = rows.take(scored)
        self._groups = [np.searchsorted(scored, group) for group in groups]
        if self._outputs:
            before = job.logits("original", job.model, job.model.tokenize(self._rows))
            self._margins_before = self._margins(before.cpu().double().numpy())

    def flagged_texts(self) -> list[str]:
        is_flagged = self._all_rows.label_matrix()[:, self._outputs].any(1)
        return [" ".join(row) for row in self._all_rows.take(np.flatnonzero(is_flagged)).rows()]

    def typical(self, logits: Floats) -> Floats:
        """The median of [draws, rows, classes]. Of the two middle draws, a detector takes the one that flags more."""
        if not self._outputs:
            return np.asarray(np.median(logits, axis=0))
        highest = np.array([self._margins(draw).max(1) for draw in logits])
        chosen = np.argsort(highest, axis=0, kind="stable")[len(logits) // 2]
        return np.asarray(logits[chosen, np.arange(logits.shape[1])])

    @torch.no_grad()
    def keep_recall(self) -> list[str]:
        """Raise the intercept of each flagged class that the repair has made rarer. Returns their names."""
        model = self._job.model
        raised = []
        if not self._outputs or model.head.bias is None:
            return []
        logits = model.logits(model.tokenize(self._rows), "Checking the recall", model.hardware.precision)
        margins = self._margins(logits.cpu().double().numpy())
        for output, before, after in zip(self._outputs, self._margins_before.T, margins.T, strict=True):
            is_positive = self._rows.has_label(output)
            has_labels = not self._rows.has_model_labels
            shift = max(
                shift_to_keep_recall(before[rows], after[rows], is_positive[rows], has_labels=has_labels)
                for rows in self._groups
            )
            if shift:
                model.head.bias[output] += shift
                raised.append(self._rows.classes[output])
        return raised

    def _margins(self, logits: Floats) -> Floats:
        """How far each flagged class is above its threshold, in log-odds: [rows, flagged classes]."""
        task = self._job.model.task
        probabilities = task.from_class_logits(logits)
        return np.column_stack([task.lead(probabilities, output) for output in self._outputs])


def shift_to_keep_recall(before: Floats, after: Floats, is_positive: Flags, *, has_labels: bool) -> float:
    """What to add to a logit, from each row's margin over the threshold before and after. It is never negative."""
    caught = int((before[is_positive] >= 0).sum())
    if caught < _FEWEST_CAUGHT or is_positive.all():
        return 0.0
    # Against its own answers a model has no misses, so there the number of rows that it flags is kept instead.
    is_perfect = np.array_equal(before >= 0, is_positive)
    counted = after[is_positive] if has_labels and not is_perfect else after
    shifts = _JUST_OVER - np.sort(counted)[::-1][:caught]  # each catches one more row

    def balanced_accuracy(shift: float) -> float:
        is_flagged = after + shift >= 0
        return float(is_flagged[is_positive].mean() + (~is_flagged[~is_positive]).mean()) / 2

    least = balanced_accuracy(0) - _MOST_COST
    return max((float(shift) for shift in shifts[shifts > 0] if balanced_accuracy(shift) >= least), default=0.0)
