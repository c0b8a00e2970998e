"""A verdict as it is stored, and in words."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from unshortcut import log
from unshortcut.errors import listed, quoted
from unshortcut.evaluation import metrics
from unshortcut.evaluation.intervals import sign
from unshortcut.evaluation.thresholds import score_with_best_threshold
from unshortcut.evaluation.verdict import THRESHOLD_FREE, Comparison, in_words
from unshortcut.records import Verdict
from unshortcut.report.tables import exact_percent

_SCOPE = "One seed compares these two models only. To compare methods, run `compare` with three."
_OPENINGS = {
    "better": "Better than",
    "worse": "Worse than",
    "no clear difference": "No clear difference from",
    "cannot tell": "Cannot tell whether it is better or worse than",
}
_TITLES = {
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro-F1",
    "auroc": "AUROC",
    "worst_group": "the worst group's accuracy",
}


def verdict_of(
    comparison: Comparison, name: str, baseline: str, *, is_stress_set: bool = False, lender: str = ""
) -> Verdict:
    """`name` is that of the set that decides, and `lender` of the one whose positive rows were added to it."""
    ruling = comparison.ruling()
    gain = comparison.gain
    metric = str(comparison.metric)
    verdict = Verdict(
        outcome=ruling.outcome, baseline=baseline, set=name, made=is_stress_set, metric=metric, scope=_SCOPE
    )
    opening = f"{_OPENINGS[ruling.outcome]} {baseline}"
    if ruling.outcome == "no clear difference" and sign(gain) > 0:
        opening = f"A higher score than {baseline}, but no clear difference in skill"
    if math.isnan(gain["mean"]):
        return verdict | {"sentence": f"{opening} by {_title(comparison)} on '{name}': {ruling.reason}."}
    ours, theirs = comparison.judged.scores(comparison.measured)
    change = gain
    if metric == "false_alarm_rate":  # it is measured as 1 less that rate
        ours = 1 - ours
        theirs = 1 - theirs
        change = gain | {"mean": -gain["mean"], "low": -gain["high"], "high": -gain["low"]}
    verdict |= {"score": ours, "baseline_score": theirs, "gain": gain, "detectable": (gain["high"] - gain["low"]) / 2}
    verdict |= {"auroc_gain": comparison.auroc_gain, "only_shift": ruling.only_shift, "threshold_alone": None}
    if metric not in THRESHOLD_FREE and not comparison.is_agreement:
        verdict["threshold_alone"] = score_with_best_threshold(comparison.judged.theirs[0], comparison.measured)
    where = "a stress set made from dev by editing the cue" if is_stress_set else f"'{name}'"
    if comparison.hard is not None:
        where += ", with easy and hard rows weighted equally,"
    sentence = f"{opening}: {_title(comparison)} on {where} goes from {theirs:.1%} to {ours:.1%} ({in_words(change)})"
    if comparison.dev:
        verdict["dev_change"] = comparison.dev.gain(metrics.accuracy)
        on_dev = "agreement on dev" if comparison.is_agreement else "dev accuracy"
        sentence += f", and {on_dev} changes by {in_words(verdict['dev_change'])}"
    sentence += f"; {ruling.reason}." if ruling.reason else "."
    return verdict | {"sentence": log.wording.get()(" ".join([sentence, *_remarks(comparison, verdict, lender)]))}


def conditional(verdict: Verdict, cues: Sequence[str]) -> Verdict:
    """A stress set assumes that its cue is a shortcut. Where that was only guessed, it can't show a gain."""
    if verdict["outcome"] != "better":
        return verdict | {"conditional": True}
    baseline = verdict["baseline"]
    measured = verdict["sentence"]
    measured = measured.removeprefix(f"{_OPENINGS['better']} {baseline}: ")
    sentence = (
        f"{_OPENINGS['cannot tell']} {baseline}: it gains only if {listed(cues)} is a shortcut, which is a guess. "
        f"If so, {measured} To confirm that, give `avoid={list(cues)}`, or a `challenge` set of real rows."
    )
    return verdict | {"outcome": "cannot tell", "conditional": True, "sentence": log.wording.get()(sentence)}


def by_twins(verdict: Verdict) -> Verdict:
    scope = "The saved model has learned every answer, so each is scored by a twin of it that did not."
    return verdict | {"scope": f"{scope} {verdict['scope']}"}


def _title(comparison: Comparison) -> str:
    if comparison.is_agreement:
        return "agreement with its answers for the unedited texts"
    if comparison.metric == "false_alarm_rate":
        title = f"the false-alarm rate at {exact_percent(comparison.at_recall or 1)} recall"
    elif comparison.metric == "recall":
        title = f"recall at {exact_percent(comparison.at_false_alarms or 0)} false alarms"
    else:
        title = _TITLES.get(str(comparison.metric), str(comparison.metric))
    if comparison.labelled_by:
        return f"agreement with {comparison.labelled_by} (as {title})"
    return title


def _remarks(comparison: Comparison, verdict: Verdict, lender: str) -> Iterator[str]:
    if comparison.is_agreement:
        return
    first = comparison.judged.ours[0]
    commonest = np.bincount(first.gold).max() / len(first.gold)
    if commonest < 1 and max(comparison.judged.scores(metrics.accuracy)) <= commonest:
        yield f"Both models are no better than always answering the most common class, which scores {commonest:.1%}."
    is_unclear = verdict["outcome"] in ("no clear difference", "cannot tell") and not sign(verdict["gain"])
    if is_unclear and not comparison.judged.are_one_model:
        yield f"This set can't show a difference of under {100 * verdict['detectable']:.1f} points."
    alone = verdict["threshold_alone"]
    if alone is not None and verdict["gain"]["low"] > 0:
        yield f"The best threshold alone would give the baseline {alone:.1%}."
    if comparison.labelled_by:
        yield f"The labels are model-labelled, so this does not show accuracy unless {comparison.labelled_by} is right."
    if lender:
        yield (
            f"This set has only harmless rows, so the {quoted(comparison.positive)} rows are those of '{lender}'. "
            "That can't show whether the model still catches such rows from this set's source: label some of them."
        )
