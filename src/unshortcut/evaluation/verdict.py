"""The verdict: whether a model is better than a baseline on the same rows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from unshortcut.data import Indices
from unshortcut.evaluation import metrics
from unshortcut.evaluation.metrics import Metric, difference, measure
from unshortcut.evaluation.predictions import Floats, Predictions
from unshortcut.log import points
from unshortcut.records import Interval, Verdict

NO_BASELINE = "No verdict: without a baseline, this run can't show that it helped. Train with `baseline=True`."

_LEAST_AUROC_GAIN = 0.005  # with three classes, a new prior alone moves AUROC a little


def verdict(ours: dict[str, Predictions], theirs: dict[str, Predictions], hard: Indices, baseline: str) -> Verdict:
    """Compare a model's predictions on each set with a baseline's.

    The first challenge set decides. Without one, dev does, with its easy rows and its `hard` rows weighted equally.
    """
    name = next((name for name in ours if name != "dev"), "dev")
    mine, other = ours[name], theirs[name]
    scale = np.ones(len(mine.gold)) if name != "dev" else _equalizing_weights(mine.gold, hard)
    where = f"accuracy on '{name}'" if name != "dev" else "dev accuracy with easy and hard rows weighted equally"

    def scaled(metric: Metric) -> Metric:
        return lambda predictions, weights: metric(predictions, weights * scale)

    gain = difference([mine], [other], scaled(metrics.accuracy))
    auroc_gain = difference([mine], [other], scaled(metrics.auroc))
    cost = difference([ours["dev"]], [theirs["dev"]], metrics.accuracy)
    auroc_moved = not auroc_gain["low"] <= 0 <= auroc_gain["high"] and abs(auroc_gain["mean"]) >= _LEAST_AUROC_GAIN
    only_shift = not auroc_moved and (gain["low"] > 0 or gain["high"] < 0)
    outcome: Literal["better", "worse", "no clear difference"] = "no clear difference"
    reason = ""
    if _is_guessing(ours["dev"]) and not _is_guessing(theirs["dev"]):
        outcome, reason = "worse", "on dev it does no better than guessing"
    elif only_shift:
        outcome = "worse" if gain["high"] < 0 else outcome
        reason = "that can't be told from a shift of threshold or class prior, as AUROC did not clearly move"
    elif gain["high"] < 0:
        outcome = "worse"
    elif gain["low"] > 0 and auroc_gain["mean"] < 0:
        only_shift, reason = True, "that is only a shift of threshold or class prior, as AUROC fell"
    elif gain["low"] > 0 and not _beats_noise(ours, theirs, name, scaled(metrics.balanced_accuracy)):
        reason = "random answers would gain as much at that cost on dev"
    elif gain["low"] > 0:
        outcome = "better"
        reason = f"it is not just a shift of threshold or class prior (AUROC {points(auroc_gain['mean'])})"
    opening = {"better": "Better than", "worse": "Worse than"}.get(outcome, "No clear difference from")
    scores = [measure(scaled(metrics.accuracy), predictions) for predictions in (mine, other)]
    ending = f"; {reason}." if reason else "."
    sentence = (
        f"{opening} {baseline}: {where} goes from {scores[1]:.1%} to {scores[0]:.1%} ({_in_words(gain)}), "
        f"and dev accuracy changes by {_in_words(cost)}{ending}"
    )
    found = Verdict(outcome=outcome, sentence=sentence, baseline=baseline, set=name, only_shift=only_shift)
    found |= {"gain": gain, "auroc_gain": None if math.isnan(auroc_gain["mean"]) else auroc_gain, "dev_change": cost}
    return found | {"scope": "One seed compares these two models only. To compare methods, run `compare` with three."}


def _in_words(found: Interval) -> str:
    return f"{points(found['mean'])} points, 95% interval {points(found['low'])} to {points(found['high'])}"


def _equalizing_weights(gold: Indices, hard: Indices) -> Floats:
    """Row weights under which each class's easy rows and hard rows weigh the same. Then neither
    a model that follows the shortcuts nor one that flips coins gets above a half."""
    cell = 2 * gold
    cell[hard] += 1
    sizes = np.bincount(cell)
    return np.asarray(sizes.max() / sizes[cell])


def _is_guessing(dev: Predictions) -> bool:
    """Whether balanced accuracy is not clearly above that of a constant answer."""
    constant = np.zeros_like(dev.probabilities)
    constant[:, dev.targets[dev.gold[0]][0]] = 1
    return difference([dev], [replace(dev, probabilities=constant)], metrics.balanced_accuracy)["low"] <= 0


def _beats_noise(ours: Mapping[str, Predictions], theirs: Mapping[str, Predictions], name: str, metric: Metric) -> bool:
    """Where the baseline is below chance, swapping some of its answers for coin flips raises its score.
    A real gain must exceed what as many flips would give as cost the same on dev."""
    if _is_guessing(ours["dev"]):
        return False
    mine, other = (measure(metrics.balanced_accuracy, predictions["dev"]) for predictions in (ours, theirs))
    margin = other - 1 / len(np.unique(ours["dev"].gold))
    flipped = min(max((other - mine) / margin, 0), 1) if margin > 0 else 1
    room = 1 / len(np.unique(ours[name].gold)) - measure(metric, theirs[name])
    return room <= 0 or difference([ours[name]], [theirs[name]], metric)["low"] > flipped * room
