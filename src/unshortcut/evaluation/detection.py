"""Detectors: models that flag one class, and are judged by their false alarms and misses."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, Self, cast

import numpy as np

from unshortcut.arrays import Flags, Floats
from unshortcut.config import LabelMap
from unshortcut.data import Examples, labels
from unshortcut.errors import InputError, listed, quoted, suggestion
from unshortcut.evaluation.intervals import wilson
from unshortcut.evaluation.predictions import EvalSet, Predictor
from unshortcut.records import Alarms, Detection
from unshortcut.tasks import Predictions, SingleLabel, Task, task_of

_FOLDS = 10
_HARMFUL = ("spam", "toxic")
_POSITIVE = ("1", "true", "yes", "positive", "label_1", *_HARMFUL)
_HARMLESS = ("normal", "ok", "none", "clean", "harmless", "safe", "benign", "ham")
_NEGATIVE = ("0", "false", "no", "negative", *_HARMLESS)


class Positive(NamedTuple):
    """The class that is flagged, as one model has it."""

    name: str
    output: int

    @classmethod
    def named(cls, name: str, classes: Sequence[str]) -> Self:
        found = labels.by_name(labels.spelling(name), classes)
        if len(found) != 1:
            raise InputError(f"`positive`: the model has no class {quoted(name)}. {suggestion(name, classes)}")
        return cls(classes[found[0]], found[0])

    def question(self, predictions: Predictions) -> Predictions:
        return predictions.against_rest(self.name, self.output)


def usual_positive(classes: Sequence[str], first: EvalSet) -> str | None:
    """Of two classes: the one that the other negates, or that is named so, or else the rarer in the first table."""
    if len(classes) != 2 or not task_of(first.examples).exclusive:
        return None
    for name, other in (classes, classes[::-1]):
        if labels.key(name) in _POSITIVE or _is_negative(other, name):
            return name
    outputs = np.array([ours[0] for ours in first.class_map])[first.examples.labels]
    return classes[int(np.bincount(outputs, minlength=2)[::-1].argmax())]


def flagged_outputs(classes: Sequence[str], task: Task, positive: str | None) -> list[int]:
    """The outputs with which a model flags rows. There are none where its classes are alike, as two moods are."""
    if not task.exclusive:
        return list(range(len(classes)))
    if positive:
        return [Positive.named(positive, classes).output]
    if len(classes) != 2:
        return []
    for output, (name, other) in enumerate((classes, classes[::-1])):
        if labels.key(name) in _HARMFUL or labels.key(other) in _HARMLESS or _negates(other, name):
            return [output]
    return []


def _is_negative(name: str, positive: str) -> bool:
    return labels.key(name) in _NEGATIVE or _negates(name, positive)


def _negates(name: str, positive: str) -> bool:
    return bool(re.fullmatch(rf"no[nt]?[-_ ]?{re.escape(labels.key(positive))}", labels.key(name)))


def as_yes_no(examples: Examples, positive: str, label_map: LabelMap | None) -> Examples:
    """A table of any kind as the one question of a label, for a model that gives several."""
    if not task_of(examples).exclusive:
        found = labels.by_name(positive, examples.classes)
        mapped = [label for label, name in enumerate(examples.classes) if positive in (label_map or {}).get(name, ())]
        has_label = np.any([np.zeros(len(examples), bool), *map(examples.has_label, mapped or found)], axis=0)
    else:
        meanings = [(label_map or {}).get(name, [name])[0] for name in examples.classes]
        is_yes = [labels.key(name) in (labels.key(positive), "1", "true", "yes") for name in meanings]
        if not any(is_yes) and not all(_is_negative(name, positive) for name in meanings):
            fix = f"Say what each means with `label_map={ ({examples.classes[0]: positive}) }`, or 'not {positive}'."
            raise InputError(f"{examples.name} has no label {quoted(positive)}, only {listed(examples.classes)}. {fix}")
        has_label = np.array(is_yes)[examples.labels]
    return examples.relabelled(has_label.astype(np.int64), (f"not {positive}", positive))


def as_one_label(examples: Examples, positive: str, label_map: LabelMap | None) -> Examples:
    """The same, as a table that gives one of such a model's labels and says nothing of the others."""
    has_label = as_yes_no(examples, positive, label_map).labels == 1
    return replace(
        examples, labels=np.zeros(len(examples), np.int64), classes=(positive,), label_sets=has_label[:, None]
    )


def with_positives_of(harmless: Predictions, other: Predictions) -> Predictions:
    """A yes/no question on harmless rows alone, with the positive rows of another set."""
    rows = np.flatnonzero(other.gold == 1)
    answers = np.r_[harmless.answers, other.answers[rows]] == 1
    return replace(
        harmless,
        probabilities=np.r_[harmless.probabilities, other.probabilities[rows]],
        labels=np.r_[harmless.labels, other.labels[rows]],
        groups=np.r_[harmless.groups, other.groups[rows] + harmless.groups.max() + 1],
        decisions=np.c_[~answers, answers],
    )


def detection(
    question: Predictions, at_recall: float | None, own_threshold: float | None, at_false_alarms: float | None = None
) -> Detection:
    """`own_threshold` is the one by which the model decides, if it has one."""
    positives = int(question.gold.sum())
    negatives = len(question.gold) - positives
    chosen = as_it_decides = _alarms(question.gold == 1, question.answers == 1, own_threshold)
    if at_recall is not None and positives:
        chosen = _cross_fitted_alarms(question, 1, partial(threshold_for_recall, recall=at_recall))
    if at_false_alarms is not None and negatives:
        chosen = _cross_fitted_alarms(question, 0, partial(threshold_for_false_alarms, rate=at_false_alarms))
    found = {"positive": question.classes[1], **chosen, "positives": positives, "negatives": negatives}
    found |= {"at_recall": at_recall, "as_it_decides": as_it_decides}
    return cast(Detection, found if at_false_alarms is None else found | {"at_false_alarms": at_false_alarms})


def _cross_fitted_alarms(question: Predictions, label: int, fit: Callable[[Floats], float]) -> Alarms:
    """The threshold is fitted on the rows of one label, so each of those is counted at one that other folds give."""
    if not question.has_scores:
        raise InputError("`at_recall` and `false_alarms` need probabilities, and this model gives labels alone.")
    scores = question.probabilities[:, 1]
    is_fitted_on = question.gold == label
    threshold = fit(scores[is_fitted_on])
    is_flagged = scores >= threshold
    folds = np.full(len(scores), -1)
    folds[is_fitted_on] = np.unique(question.groups[is_fitted_on], return_inverse=True)[1] % _FOLDS
    for fold in range(folds.max() + 1):
        others = scores[is_fitted_on & (folds != fold)]
        if others.size:
            is_flagged[folds == fold] = scores[folds == fold] >= fit(others)
    return _alarms(question.gold == 1, is_flagged, threshold)


def threshold_for_false_alarms(harmless_scores: Floats, rate: float) -> float:
    """A new harmless row lies above the k-th highest of n with a chance of k / (n + 1)."""
    rank = max(int(rate * (len(harmless_scores) + 1) + 1e-9), 1)
    score = np.sort(harmless_scores)[-rank]
    return float(np.nextafter(score + 1e-5 * score * (1 - score), 2))  # a little higher, against rounding


def threshold_for_recall(positive_scores: Floats, recall: float) -> float:
    """A new positive row falls below the k-th lowest of n with a chance of k / (n + 1)."""
    rank = max(int((1 - recall) * (len(positive_scores) + 1) + 1e-9), 1)
    # A little lower, so that rounding in another batch does not lose the row that it was read from.
    return float(np.sort(positive_scores)[rank - 1] * (1 - 1e-5))


def _alarms(is_positive: Flags, is_flagged: Flags, threshold: float | None) -> Alarms:
    positives = int(is_positive.sum())
    negatives = int((~is_positive).sum())
    caught = int(is_flagged[is_positive].sum())
    false_alarms = int(is_flagged[~is_positive].sum())
    return {
        "threshold": threshold,
        "false_alarms": false_alarms,
        "false_alarm_rate": false_alarms / negatives if negatives else None,
        "false_alarm_interval": wilson(false_alarms, negatives) if negatives else None,
        "misses": positives - caught,
        "recall": caught / positives if positives else None,
        "recall_interval": wilson(caught, positives) if positives else None,
    }


@dataclass(frozen=True)
class Detector(Predictor):
    """A model with a threshold of the user's for one class or, if `alone`, seen through that label only."""

    model: Predictor
    positive: Positive
    threshold: float | None = None
    alone: bool = False

    @property
    def classes(self) -> Sequence[str]:
        if self.alone:
            return [f"not {self.positive.name}", self.positive.name]
        return self.model.classes

    @property
    def task(self) -> Task:
        return SingleLabel() if self.alone else self.model.task

    @property
    def has_scores(self) -> bool:
        return self.model.has_scores

    def predict_proba(self, examples: Examples) -> Floats:
        probabilities = self._all(examples)
        share = probabilities[:, self.positive.output]
        return np.c_[1 - share, share] if self.alone else probabilities

    def decide(self, examples: Examples, probabilities: Floats) -> Flags:
        if self.threshold is None:
            given = self.model.decide(examples, self._all(examples))
        else:
            given = self.model.task.decide_at(self._all(examples), self.positive.output, self.threshold)
        if self.alone:
            is_flagged = given[:, self.positive.output]
            return np.column_stack([~is_flagged, is_flagged])
        return given

    def threshold_of(self, output: int) -> float | None:
        if self.threshold is None:
            return self.model.threshold_of(self.positive.output)
        return self.threshold

    def truncated(self, examples: Examples) -> int:
        return self.model.truncated(examples)

    def report_truncation(self, name: str, truncated: int, rows: int) -> None:
        self.model.report_truncation(name, truncated, rows)

    @cached_property
    def _all(self) -> Callable[[Examples], Floats]:
        """The model's own probabilities. A decision follows them at once, so the last are kept."""
        return lru_cache(maxsize=1)(self.model.predict_proba)
