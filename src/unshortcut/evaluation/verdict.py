"""The verdict: whether a model is better than a baseline on the same rows. Every command and study uses this one."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from unshortcut.arrays import Floats, Indices
from unshortcut.errors import quoted
from unshortcut.evaluation import metrics
from unshortcut.evaluation.intervals import difference, share_difference, sign
from unshortcut.evaluation.metrics import Metric, measure
from unshortcut.log import points
from unshortcut.records import Interval, Outcome, Verdict
from unshortcut.tasks import Predictions

NO_BASELINE = "No verdict: without a baseline, this run can't show that it helped. Train with `baseline=True`."
THRESHOLD_FREE = ("auroc", "false_alarm_rate", "recall")  # metrics that no shift of threshold changes
_NEAR_CHANCE = 0.02
_LEAST_AUROC_CHANGE = 0.005  # with three classes, a new prior alone moves AUROC a little
# "No clear difference" passes a gate, so the rows must rule out a loss of this size.
_TOLERATED_LOSS = 0.05
_TOLERATED_RECALL_LOSS = 0.15
# The chance that a check besides the metric is wrong. With the metric's 2.5%, under 5% of verdicts are.
_CHECK_ERROR = 0.003
_COLLAPSED = 0.25  # a class that keeps less of its recall is lost, whatever the others gain
_WORST_FIRST: tuple[Outcome, ...] = ("worse", "cannot tell", "no clear difference", "better")


class Both(NamedTuple):
    """Two models' predictions for one set, by seed."""

    ours: Sequence[Predictions]
    theirs: Sequence[Predictions]

    def gain(self, metric: Metric) -> Interval:
        return difference(self.ours, self.theirs, metric)

    def scores(self, metric: Metric) -> list[float]:
        return [float(np.mean([measure(metric, seed) for seed in side])) for side in self]

    def recall_gains(self) -> dict[str, Interval]:
        our_seeds = [predictions.recalled() for predictions in self.ours]
        their_seeds = [predictions.recalled() for predictions in self.theirs]
        gains = {}
        for name, (rows, _) in our_seeds[0].items():
            if name in their_seeds[0]:
                we_are_right = [by_class[name][1] for by_class in our_seeds]
                they_are_right = [by_class[name][1] for by_class in their_seeds]
                gains[name] = share_difference(we_are_right, they_are_right, self.ours[0].groups[rows])
        return gains

    def collapsed(self) -> list[str]:
        """The classes that the baseline finds, and that the model has clearly and nearly lost."""
        ours, theirs = (side[0].recalled() for side in self)
        fell = _changed(self.recall_gains(), -1)
        return [name for name in fell if ours[name][1].mean() < _COLLAPSED * theirs[name][1].mean()]

    def leads(self, metric: Metric) -> list[Interval]:
        """Each model's, over a constant answer."""
        first = self.ours[0]
        constant = np.zeros_like(first.probabilities)
        constant[:, first.targets[first.gold[0]][0]] = 1
        guess = replace(first, probabilities=constant, decisions=None)
        return [difference(side, [guess] * len(side), metric) for side in self]

    @property
    def has_scores(self) -> bool:
        return self.ours[0].has_scores and self.theirs[0].has_scores

    @property
    def are_one_model(self) -> bool:
        """Scores that vary, and still agree on every row, are no coincidence however few the rows."""
        return self.has_scores and all(
            len(np.unique(ours.summed.round(3), axis=0)) > 2
            and np.array_equal(ours.correct, theirs.correct)
            and ours.summed.shape == theirs.summed.shape
            and np.allclose(ours.summed, theirs.summed, atol=1e-3)
            for ours, theirs in zip(self.ours, self.theirs, strict=True)
        )


class Ruling(NamedTuple):
    outcome: Outcome
    reason: str = ""
    only_shift: bool = False  # whether a change of threshold explains the difference


@dataclass(frozen=True)
class Comparison:
    """What a verdict is drawn from."""

    judged: Both
    dev: Both | None = None  # ordinary rows, on which a change has its cost
    metric: str | Metric = "accuracy"
    groups: Mapping[str, Indices] | None = None  # for the worst group
    hard: Indices | None = None  # where dev itself decides: the rows that weigh as much as all the others
    positive: str | None = None  # for a detector, whose predictions are then those of that yes/no question
    at_recall: float | None = None
    at_false_alarms: float | None = None
    is_agreement: bool = False  # the labels are the baseline's own answers
    labelled_by: str = ""  # or those of this other model

    @cached_property
    def measured(self) -> Metric:
        if self.metric == "worst_group":
            return metrics.worst_group(self.groups or {})
        if self.metric == "false_alarm_rate":
            return self._scaled(metrics.specificity_at(self.at_recall or 1))
        if self.metric == "recall":
            return self._scaled(metrics.recall_at(self.at_false_alarms or 0))
        return self._scaled(getattr(metrics, self.metric) if isinstance(self.metric, str) else self.metric)

    @cached_property
    def gain(self) -> Interval:
        return self.judged.gain(self.measured)

    @cached_property
    def auroc_gain(self) -> Interval | None:
        gain = self.judged.gain(self._scaled(metrics.auroc))
        return None if math.isnan(gain["mean"]) else gain

    @cached_property
    def _balanced_gain(self) -> Interval:
        return self.judged.gain(self._scaled(metrics.balanced_accuracy))

    @cached_property
    def _recalls(self) -> dict[str, Interval]:
        gains = self.judged.recall_gains()
        if self.hard is None:
            return gains
        return {name: self.judged.gain(self._scaled(partial(_recall, name))) for name in gains}

    @property
    def _has_one_class(self) -> bool:
        return self.judged.ours[0].exclusive and len(self._recalls) == 1

    @property
    def _needs_no_threshold(self) -> bool:
        return self.metric in THRESHOLD_FREE

    def ruling(self) -> Ruling:
        """The first rule that applies decides."""
        if self.is_agreement:
            return Ruling("cannot tell", "agreement does not show which model is right. Give a labelled `dev`")
        if self.judged.are_one_model and (self.dev is None or self.dev.are_one_model):
            return Ruling("no clear difference", "the two models give the same scores")
        return (
            self._without_skill() or self._loss() or self._lost_class() or self._gain() or self._doubt() or self._tie()
        )

    def _without_skill(self) -> Ruling | None:
        if self.dev and len(self.dev.ours[0].recalled()) > 1:
            guesses = [lead["low"] <= _NEAR_CHANCE for lead in self.dev.leads(metrics.balanced_accuracy)]
            if guesses == [True, False] and sign(self.dev.gain(metrics.balanced_accuracy), _CHECK_ERROR) < 0:
                return Ruling("worse", "on dev it does no better than guessing")
            if all(guesses) and sign(self.gain) >= 0:
                return Ruling("cannot tell", "on dev both models are near chance")
        if self._has_one_class:
            return None
        ranks = self._needs_no_threshold and self.judged.has_scores
        leads = self.judged.leads(self._scaled(metrics.auroc if ranks else metrics.balanced_accuracy))
        if all(lead["low"] <= _NEAR_CHANCE and lead["high"] >= -_NEAR_CHANCE for lead in leads):
            rows = len(self.judged.ours[0].gold)
            return Ruling("cannot tell", f"on its {rows:,} rows, neither model is clearly away from chance")
        return None

    def _loss(self) -> Ruling | None:
        if sign(self.gain) < 0:
            return Ruling("worse", only_shift=self.auroc_gain is not None and not _moved(self.auroc_gain))
        # A worst group gains by giving up others, and a mean over all rows does not show that.
        if self.metric != "worst_group" and _moved(self.auroc_gain or self._balanced_gain, _CHECK_ERROR) < 0:
            return Ruling("worse", f"{'AUROC' if self.auroc_gain else 'balanced accuracy'} fell")
        fell = _changed(self._recalls, -1)
        rose = _changed(self._recalls, 1)
        is_uncompensated = not rose or self.positive in fell or sign(self._balanced_gain, _CHECK_ERROR) < 0
        if fell and is_uncompensated and not (self._needs_no_threshold or self.metric == "worst_group"):
            return Ruling("worse", self._recall_fell(fell[0]))
        return None

    def _lost_class(self) -> Ruling | None:
        """As the model decides, whatever the metric: that is how it will be used."""
        if self.metric == "recall":  # an old threshold that broke the budget caught more only by doing so
            return None
        fell = _changed(self._recalls, -1)
        if self.positive in fell and self.metric != "worst_group":
            return Ruling("worse", f"at the threshold that it decides by, {self._recall_fell(str(self.positive))}")
        for name in self.judged.collapsed():
            return Ruling("worse", f"at the threshold that it decides by, {self._recall_fell(name)}")
        if not self.dev:
            return None
        on_dev = self.dev.recall_gains()
        unjudged = [name for name in _changed(on_dev, -1) if name not in self._recalls]
        # Dev's classes can be finer than the judged set's, and then a small fall is part of dev's cost.
        lost = [name for name in unjudged if on_dev[name]["mean"] < -_TOLERATED_RECALL_LOSS]
        for name in (*self.dev.collapsed(), *lost):
            return Ruling("worse", f"on dev, the recall of {quoted(name)} changes by {in_words(on_dev[name])}")
        return None

    def _gain(self) -> Ruling | None:
        if math.isnan(self.gain["mean"]):
            if self._has_one_class:
                lacking = "this set has one class"
            else:
                lacking = "a model gives labels without scores"
            return Ruling("cannot tell", f"{lacking}, so there is no such score")
        if sign(self.gain) <= 0:
            return None
        if self._has_one_class:
            return Ruling("cannot tell", "this set has one class, so a shift of threshold would gain as much", True)
        fell = _changed(self._recalls, -1, 0.025)
        # Without scores, a shift of threshold shows as one class's recall traded for another's.
        if self.auroc_gain:
            ranks_better = _moved(self.auroc_gain, 0.01) > 0
        else:
            ranks_better = sign(self._balanced_gain) > 0 and not fell
        if not ranks_better and not self._needs_no_threshold and self.metric != "worst_group":
            if self.auroc_gain:
                why = "AUROC did not clearly rise"
            else:
                why = "a model gives no scores to rule that out"
            reason = f"a shift of threshold or class prior could explain that, as {why}"
            return Ruling("cannot tell" if fell or self._doubt() else "no clear difference", reason, True)
        if not self._beats_noise():
            return self._doubt() or Ruling("no clear difference", "random answers would gain as much")
        if fell and not self._needs_no_threshold and (self.positive in fell or self._balanced_gain["mean"] <= 0):
            return Ruling("cannot tell", self._recall_fell(fell[0]))
        return Ruling("better", f"but {self._recall_fell(fell[0])}" if fell else "")

    def _doubt(self) -> Ruling | None:
        """A loss that is likely but not sure, or one that the rows can't rule out."""
        if self.metric != "recall" and (fell := _changed(self._recalls, -1, 0.025)):
            return Ruling("cannot tell", self._recall_fell(fell[0]))
        if self.auroc_gain and _moved(self.auroc_gain) < 0:
            return Ruling("cannot tell", "AUROC seems to have fallen")
        if self.gain["low"] < -_TOLERATED_LOSS:
            rows = len(self.judged.ours[0].gold)
            return Ruling("cannot tell", f"its {rows:,} rows are too few to rule out a loss{self._rows_needed()}")
        if self.metric == "recall":
            return None
        # Among many classes some are always small, so only one that did fall counts.
        end: Literal["low", "mean"] = "low" if len(self._recalls) <= 2 else "mean"
        unsure = [name for name, gain in self._recalls.items() if gain[end] < -_TOLERATED_RECALL_LOSS]
        if unsure:
            rows = len(self.judged.ours[0].recalled()[unsure[0]][0])
            reason = f"its {rows:,} rows of {quoted(unsure[0])} are too few to rule out a loss of that class's recall"
            return Ruling("cannot tell", reason + self._rows_needed())
        return None

    def _rows_needed(self) -> str:
        """An interval narrows with the root of the rows. A rare class may need more than its share of them."""
        recalled = self.judged.ours[0].recalled()
        total = _more_rows(self.gain, len(self.judged.ours[0].gold), _TOLERATED_LOSS)
        by_class = {
            name: _more_rows(gain, len(recalled[name][0]), _TOLERATED_RECALL_LOSS)
            for name, gain in self._recalls.items()
        }
        scarcest = max(by_class, key=lambda name: (by_class[name], -len(recalled[name][0])))
        share = len(recalled[scarcest][0]) / len(self.judged.ours[0].gold)
        of_class = max(by_class[scarcest], math.ceil(share * total))
        if not of_class:
            return ""
        return f". Label about {max(total, of_class):,} more, at least {of_class:,} of them {quoted(scarcest)}"

    def _tie(self) -> Ruling:
        if self.dev and self.dev.ours[0] is not self.judged.ours[0]:
            on_dev = Comparison(self.dev, positive=self.positive)
            if on_dev._loss():
                return Ruling("worse", "it gains nothing here, and clearly loses on dev")
        return Ruling("no clear difference")

    def _recall_fell(self, name: str) -> str:
        return f"the recall of {quoted(name)} changes by {in_words(self._recalls[name])}"

    def _beats_noise(self) -> bool:
        """Where the baseline is below chance, swapping some of its answers for coin flips raises its score.

        A real gain must exceed what as many flips would give as cost the same on dev.
        """
        metric = self._scaled(metrics.auroc if self._needs_no_threshold else metrics.balanced_accuracy)
        if not self.dev:
            return self.judged.leads(metric)[0]["low"] > 0
        chance = 0.5 if self._needs_no_threshold else self.judged.ours[0].chance
        ours, theirs = self.dev.scores(metrics.balanced_accuracy)
        margin = theirs - self.dev.ours[0].chance
        flipped = min(max((theirs - ours) / margin, 0), 1) if margin > 0 else 1
        room = chance - self.judged.scores(metric)[1]
        return room <= 0 or self.judged.gain(metric)["low"] > flipped * room

    def _scaled(self, metric: Metric) -> Metric:
        scale = 1 if self.hard is None else _equalizing_weights(self.judged.ours[0].gold, self.hard)
        return lambda predictions, weights: metric(predictions, weights * scale)


def _recall(name: str, predictions: Predictions, weights: Floats) -> Floats:
    rows, is_right = predictions.recalled()[name]
    return np.asarray(weights[:, rows] @ is_right / weights[:, rows].sum(1).clip(1e-9))


def _more_rows(gain: Interval, rows: int, tolerated: float) -> int:
    """For the interval to reach no further than `tolerated` from its mean. Rounded up to tens."""
    half_width = (gain["high"] - gain["low"]) / 2
    missing = rows * ((half_width / tolerated) ** 2 - 1)
    return 10 * math.ceil(missing / 10) if missing > 0 else 0


def _moved(gain: Interval, error: float = 0.025) -> int:
    return sign(gain, error) if abs(gain["mean"]) >= _LEAST_AUROC_CHANGE else 0


def _changed(recalls: Mapping[str, Interval], direction: int, error: float = _CHECK_ERROR) -> list[str]:
    """The classes whose recall clearly moved that way, the furthest first. More classes get more chances to by luck."""
    corrected = error / max(len(recalls) / 2, 1)
    names = [name for name, gain in recalls.items() if sign(gain, corrected) == direction]
    return sorted(names, key=lambda name: -abs(recalls[name]["mean"]))


def in_words(change: Interval) -> str:
    return f"{points(change['mean'])} points, 95% interval {points(change['low'])} to {points(change['high'])}"


def worst_first(verdicts: Iterable[Verdict]) -> list[Verdict]:
    return sorted(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict["outcome"] or "cannot tell"))


def failed_gate(verdicts: Sequence[Verdict], fail_on: str | None) -> str | None:
    """Why these verdicts fail a `fail_on` gate, if they do. A gate that can't tell fails."""
    passing = ["better", "no clear difference"] if fail_on == "worse" else ["better"]
    for verdict in worst_first(verdicts) if fail_on else ():
        if verdict["outcome"] not in passing:
            return f"`fail_on={fail_on!r}`: the verdict on '{verdict['set']}' is \"{verdict['outcome']}\"."
    return None


def _equalizing_weights(gold: Indices, hard: Indices) -> Floats:
    """Row weights under which each class's easy rows and hard rows weigh the same. Then neither
    a model that follows the shortcuts nor one that flips coins gets above a half."""
    cell = 2 * gold
    cell[hard] += 1
    sizes = np.bincount(cell)
    return np.asarray(sizes.max() / sizes[cell])
