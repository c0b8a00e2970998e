"""Did it help? One model against a baseline, on the same rows."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from unshortcut.data.rows import Indices
from unshortcut.scoring import measures
from unshortcut.scoring.answers import Answers, Shares
from unshortcut.scoring.intervals import Difference, difference, points
from unshortcut.scoring.measures import Measure, measure

NO_BASELINE = "No verdict: without a baseline, this run can't show that it helped. Train with --baseline to find out."

_LEAST_RANKING_GAIN = 0.005  # with three classes, a new prior alone moves AUROC a little


def verdict(ours: Mapping[str, Answers], theirs: Mapping[str, Answers], hard: Indices, baseline: str) -> dict[str, Any]:
    """The first challenge set decides. Without one, dev does, with its easy and hard rows weighing the same."""
    name = next((name for name in ours if name != "dev"), "dev")
    mine, other = ours[name], theirs[name]
    scale = np.ones(len(mine.gold)) if name != "dev" else _evening(mine.gold, hard)
    where = f"accuracy on '{name}'" if name != "dev" else "dev accuracy with easy and hard rows weighted equally"

    def scaled(how: Measure) -> Measure:
        return lambda answers, weights: how(answers, weights * scale)

    gain = difference([mine], [other], scaled(measures.accuracy))
    ranking = difference([mine], [other], scaled(measures.auroc))
    cost = difference([ours["dev"]], [theirs["dev"]], measures.accuracy)
    ranks_alike = (
        math.isnan(ranking.mean) or ranking.low <= 0 <= ranking.high or abs(ranking.mean) < _LEAST_RANKING_GAIN
    )
    only_shift = ranks_alike and (gain.low > 0 or gain.high < 0)
    outcome, reason = "no clear difference", ""
    if _is_guessing(ours["dev"]) and not _is_guessing(theirs["dev"]):
        outcome, reason = "worse", "on dev it does no better than guessing"
    elif only_shift:
        outcome = "worse" if gain.high < 0 else outcome
        reason = "that can't be told from a shift of threshold or class prior, as AUROC did not clearly move"
    elif gain.high < 0:
        outcome = "worse"
    elif gain.low > 0 and ranking.mean < 0:
        only_shift, reason = True, "that is only a shift of threshold or class prior, as AUROC fell"
    elif gain.low > 0 and not _beats_noise(ours, theirs, name, scaled(measures.balanced_accuracy)):
        reason = "random answers would gain as much at that cost on dev"
    elif gain.low > 0:
        outcome, reason = "better", f"it is not just a shift of threshold or class prior (AUROC {points(ranking.mean)})"
    opening = {"better": "Better than", "worse": "Worse than"}.get(outcome, "No clear difference from")
    scores = [measure(scaled(measures.accuracy), answers) for answers in (mine, other)]
    sentence = (
        f"{opening} {baseline}: {where} goes from {scores[1]:.1%} to {scores[0]:.1%} ({_in_words(gain)}), "
        f"and dev accuracy changes by {_in_words(cost)}{'; ' if reason else ''}{reason}."
    )
    return {
        "outcome": outcome,
        "sentence": sentence,
        "baseline": baseline,
        "set": name,
        "gain": asdict(gain),
        "auroc_gain": None if math.isnan(ranking.mean) else asdict(ranking),
        "dev_change": asdict(cost),
        "only_shift": only_shift,
        "scope": "One seed speaks of these two models only. To speak of methods, run `unshortcut compare` with three.",
    }


def _in_words(found: Difference) -> str:
    return f"{points(found.mean)} points, 95% interval {points(found.low)} to {points(found.high)}"


def _evening(gold: Indices, hard: Indices) -> Shares:
    """Row weights under which each class's easy rows and hard rows weigh the same. Then neither
    a model that follows the shortcuts nor one that flips coins gets above a half."""
    cell = 2 * gold
    cell[hard] += 1
    sizes = np.bincount(cell)
    return np.asarray(sizes.max() / sizes[cell])


def _is_guessing(dev: Answers) -> bool:
    """Whether balanced accuracy is not clearly above that of a constant answer."""
    constant = np.zeros_like(dev.probabilities)
    constant[:, dev.options[dev.gold[0]][0]] = 1
    return difference([dev], [replace(dev, probabilities=constant)], measures.balanced_accuracy).low <= 0


def _beats_noise(ours: Mapping[str, Answers], theirs: Mapping[str, Answers], name: str, how: Measure) -> bool:
    """Where the baseline is below chance, swapping some of its answers for coin flips raises its score.
    A real gain must exceed what as many flips would give as cost the same on dev."""
    if _is_guessing(ours["dev"]):
        return False
    mine, other = (measure(measures.balanced_accuracy, answers["dev"]) for answers in (ours, theirs))
    margin = other - 1 / len(np.unique(ours["dev"].gold))
    flipped = min(max((other - mine) / margin, 0), 1) if margin > 0 else 1
    room = 1 / len(np.unique(ours[name].gold)) - measure(how, theirs[name])
    return room <= 0 or difference([ours[name]], [theirs[name]], how).low > flipped * room
