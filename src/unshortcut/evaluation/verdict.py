"""The verdict: whether a model is better than a baseline on the same rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from unshortcut.arrays import Floats, Indices
from unshortcut.evaluation import metrics
from unshortcut.evaluation.metrics import Metric, difference, measure
from unshortcut.evaluation.thresholds import score_with_best_threshold
from unshortcut.log import points
from unshortcut.records import Interval, Verdict
from unshortcut.tasks import Predictions

NO_BASELINE = "No verdict: without a baseline, this run can't show that it helped. Train with `baseline=True`."

Outcome = Literal["better", "worse", "no clear difference"]

_FEWEST_ROWS = 30
_FEWEST_CHANGES = 6  # fewer changed answers pass no sign test at 5%, even if all go one way
_NEAR_CHANCE = 0.02
_LEAST_AUROC_GAIN = 0.005  # with three classes, a new prior alone moves AUROC a little
_SCOPE = "One seed compares these two models only. To compare methods, run `compare` with three."
_TITLES = {
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro-F1",
    "auroc": "AUROC",
    "worst_group": "the worst group's accuracy",
}


class Both(NamedTuple):
    """Two models' predictions for one set."""

    ours: Predictions
    theirs: Predictions

    def gain(self, metric: Metric) -> Interval:
        return difference([self.ours], [self.theirs], metric)


@dataclass(frozen=True)
class Comparison:
    """What a verdict is drawn from."""

    name: str  # of the set that decides
    judged: Both
    baseline: str
    dev: Both | None = None  # ordinary rows, on which a change has its cost
    metric: str = "accuracy"
    groups: Mapping[str, Indices] | None = None  # for the worst group
    hard: Indices | None = None  # where dev itself decides: the rows that weigh as much as all the others
    is_made: bool = False  # whether that set is a stress set

    def scaled(self, metric: Metric) -> Metric:
        scale = 1 if self.hard is None else _equalizing_weights(self.judged.ours.gold, self.hard)
        return lambda predictions, weights: metric(predictions, weights * scale)

    def verdict(self) -> Verdict:
        is_worst = self.metric == "worst_group"
        metric = metrics.worst_group(self.groups or {}) if is_worst else self.scaled(getattr(metrics, self.metric))
        gain, auroc_gain = self.judged.gain(metric), self.judged.gain(self.scaled(metrics.auroc))
        if math.isnan(gain["mean"]):
            sentence = f"No clear difference from {self.baseline}: '{self.name}' has one class, and so no AUROC."
            return Verdict(
                outcome="no clear difference", sentence=sentence, baseline=self.baseline, set=self.name, scope=_SCOPE
            )
        rows = len(np.unique(self.judged.ours.groups))
        detectable = min(max((gain["high"] - gain["low"]) / 2, _FEWEST_CHANGES / len(self.judged.ours.gold)), 1)
        outcome, only_shift, reason = self._outcome(gain, auroc_gain, rows, detectable)
        ours, theirs = (measure(metric, each) for each in self.judged)
        found = Verdict(outcome=outcome, baseline=self.baseline, set=self.name, made=self.is_made, metric=self.metric)
        found |= {"score": ours, "baseline_score": theirs, "gain": gain, "detectable": detectable}
        found |= {"auroc_gain": None if math.isnan(auroc_gain["mean"]) else auroc_gain, "only_shift": only_shift}
        found["threshold_alone"] = (
            None if self.metric == "auroc" else score_with_best_threshold(self.judged.theirs, metric)
        )
        if self.dev:
            found["dev_change"] = self.dev.gain(metrics.accuracy)
        return found | {"sentence": self._sentence(found, reason), "scope": _SCOPE}

    def _outcome(self, gain: Interval, auroc_gain: Interval, rows: int, detectable: float) -> tuple[Outcome, bool, str]:
        """The outcome, whether a change of threshold explains it, and the reason in words."""
        unclear: Outcome = "no clear difference"
        skill = metrics.auroc if self.metric == "auroc" else metrics.balanced_accuracy
        leads = [_lead_over_chance(each, self.scaled(skill)) for each in self.judged]
        guesses = [_is_guessing(each) for each in self.dev or ()]
        if rows < _FEWEST_ROWS:
            return unclear, False, f"{rows} independent rows are too few to judge by"
        if guesses == [True, False]:
            return "worse", False, "on dev it does no better than guessing"
        if guesses == [True, True] or all(
            lead["low"] <= _NEAR_CHANCE and lead["high"] >= -_NEAR_CHANCE for lead in leads
        ):
            return unclear, False, "both models are near chance"
        if abs(gain["mean"]) < detectable or gain["low"] <= 0 <= gain["high"]:
            return unclear, False, ""
        auroc_moved = not auroc_gain["low"] <= 0 <= auroc_gain["high"] and abs(auroc_gain["mean"]) >= _LEAST_AUROC_GAIN
        # A worst group gains by giving up others, and a mean over all rows does not show that.
        if not auroc_moved and self.metric not in ("auroc", "worst_group"):
            reason = "a shift of threshold or class prior could explain that, as AUROC did not clearly move"
            return "worse" if gain["mean"] < 0 else unclear, True, reason
        if gain["mean"] < 0:
            return "worse", False, ""
        if auroc_gain["mean"] < 0 and self.metric != "worst_group":
            return unclear, True, "that is only a shift of threshold or class prior, as AUROC fell"
        if not (self._beats_noise(self.dev) if self.dev else not leads[0]["low"] <= 0):
            return unclear, False, "random answers would gain as much"
        return "better", False, ""

    def _beats_noise(self, dev: Both) -> bool:
        """Where the baseline is below chance, swapping some of its answers for coin flips raises its score.
        A real gain must exceed what as many flips would give as cost the same on dev."""
        mine, other = (measure(metrics.balanced_accuracy, each) for each in dev)
        margin, metric = other - dev.ours.chance, self.scaled(metrics.balanced_accuracy)
        flipped = min(max((other - mine) / margin, 0), 1) if margin > 0 else 1
        room = self.judged.ours.chance - measure(metric, self.judged.theirs)
        return room <= 0 or self.judged.gain(metric)["low"] > flipped * room

    def _sentence(self, found: Verdict, reason: str) -> str:
        opening = {"better": "Better than", "worse": "Worse than"}.get(
            found["outcome"] or "", "No clear difference from"
        )
        where = "a stress set made from dev by editing the cue" if self.is_made else f"'{self.name}'"
        where += "" if self.hard is None else ", with easy and hard rows weighted equally,"
        parts = [
            f"{opening} {self.baseline}: {_TITLES.get(self.metric, self.metric)} on {where} goes from "
            f"{found['baseline_score']:.1%} to {found['score']:.1%} ({_in_words(found['gain'])})",
            f", and dev accuracy changes by {_in_words(found['dev_change'])}" if self.dev else "",
            f"; {reason}." if reason else ".",
        ]
        if found["outcome"] == "no clear difference":
            parts.append(f" This set can't show a difference of under {100 * found['detectable']:.1f} points.")
        if (alone := found["threshold_alone"]) is not None and found["gain"]["low"] > 0:
            parts.append(f" The best threshold alone would give the baseline {alone:.1%}.")
        return "".join(parts)


def failed_gate(verdicts: list[Verdict], fail_on: str | None) -> str | None:
    """Why these verdicts fail a `fail_on` gate, if they do."""
    failing = {"worse": ["worse"], "not-better": ["worse", "no clear difference"]}.get(fail_on or "", [])
    found = next((each for each in verdicts if each["outcome"] in failing), None)
    return found and f"`fail_on={fail_on!r}`: the verdict on '{found['set']}' is \"{found['outcome']}\"."  # type: ignore[return-value]


def _in_words(found: Interval) -> str:
    return f"{points(found['mean'])} points, 95% interval {points(found['low'])} to {points(found['high'])}"


def _equalizing_weights(gold: Indices, hard: Indices) -> Floats:
    """Row weights under which each class's easy rows and hard rows weigh the same. Then neither
    a model that follows the shortcuts nor one that flips coins gets above a half."""
    cell = 2 * gold
    cell[hard] += 1
    sizes = np.bincount(cell)
    return np.asarray(sizes.max() / sizes[cell])


def _lead_over_chance(predictions: Predictions, metric: Metric) -> Interval:
    """Over a constant answer or, in a set with one class, over random ones."""
    guesses = np.zeros_like(predictions.probabilities)
    if len(np.unique(predictions.gold)) > 1:
        guesses[:, predictions.targets[predictions.gold[0]][0]] = 1
    else:
        guesses = np.random.default_rng(0).random(guesses.shape)
    return difference([predictions], [replace(predictions, probabilities=guesses)], metric)


def _is_guessing(dev: Predictions) -> bool:
    return _lead_over_chance(dev, metrics.balanced_accuracy)["low"] <= _NEAR_CHANCE
