"""The teacher: linear models on several views of the rows, fitted to the old labels and to the answers.

Each view leans on other cues, so their mean carries over to new texts better than any of them does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer

from unshortcut.arrays import Floats, Indices
from unshortcut.cues import linear
from unshortcut.cues.kinds import Overlap
from unshortcut.cues.matcher import words
from unshortcut.cues.views import Matrix
from unshortcut.data import Examples
from unshortcut.tasks import Task

_STRENGTH = 2.0  # the inverse of the penalty on the weights
_MARKER = 3.0  # the value of the intercept and of the feature that marks traffic, large so that they cost little
_OLD_WEIGHT = 0.5
_OWN_LABEL_WEIGHT = 0.05  # of the model's own answers, where they stand in for an unknown training table
_MOST_ANSWER_WEIGHT = 10.0
_ALL_ANSWERS_WEIGHT = 2000.0  # many answers need no help to be heard
_PSEUDO_LABEL_WEIGHT = 0.5
_SELF_TRAINING_ROUNDS = 3
_SUREST_SHARE = 0.7  # of each class's texts, that join in a round
_SHIFTING_STEPS = 30
_MOST_CHARACTERS = 2000
_MOST_WORDS = 20_000


class Encoded(NamedTuple):
    """Rows, and what models make of them."""

    examples: Examples
    probabilities: Floats  # the model's own
    vectors: Sequence[Floats]  # from each encoder's inner and last layer: [rows, width]

    def take(self, rows: Indices) -> "Encoded":
        return Encoded(self.examples.take(rows), self.probabilities[rows], [view[rows] for view in self.vectors])

    def one_label(self, label: int) -> "Encoded":
        """The yes/no question of one of several labels."""
        share = self.probabilities[:, label]
        examples = self.examples.one_label(label) if self.examples.classes else self.examples
        return Encoded(examples, np.c_[1 - share, share], self.vectors)


class Teacher:
    """`new` are rows of the traffic. Without `old` rows, the model's own answers for `new` take their place."""

    def __init__(self, task: Task, old: Encoded | None, new: Encoded) -> None:
        self._task = task
        self._own_probabilities = new.probabilities
        self._old_weight = _OLD_WEIGHT if old else _OWN_LABEL_WEIGHT
        self._old_targets = old.examples.label_matrix() if old else task.decide(new.probabilities)
        self._views = _views(old or new, new)

    def probabilities(self, answered: Indices, answers: Examples | None, unlabelled: Indices) -> Floats:
        """For every new row, from the `answers` for the rows `answered`. It self-trains on the rows `unlabelled`."""
        targets = answers.label_matrix() if answers else self._old_targets[:0]
        if self._task.exclusive:
            question = _Question(self._old_targets.argmax(1), targets.argmax(1), self._own_probabilities)
            return self._answer(question, answered, unlabelled)
        probabilities = self._own_probabilities.copy()
        for label in np.flatnonzero(targets.any(0)):
            shares = probabilities[:, label]
            question = _Question(self._old_targets[:, label] * 1, targets[:, label] * 1, np.c_[1 - shares, shares])
            probabilities[:, label] = self._answer(question, answered, unlabelled)[:, 1]
        return probabilities

    def _answer(self, question: "_Question", answered: Indices, unlabelled: Indices) -> Floats:
        old_rows = len(question.old_labels)
        classes = question.own_probabilities.shape[1]
        labels = np.r_[question.old_labels, np.zeros(len(question.own_probabilities), np.int64)]
        labels[old_rows + answered] = question.answers
        weights = np.zeros(len(labels))
        weights[:old_rows] = self._old_weight * _balancing_weights(question.old_labels)
        answer_weight = min(_MOST_ANSWER_WEIGHT, _ALL_ANSWERS_WEIGHT / max(len(answered), 1))
        weights[old_rows + answered] = answer_weight * _balancing_weights(question.answers)
        old_sizes = np.bincount(question.old_labels, minlength=classes).astype(np.float64)
        models = [linear.WeightedModel(view, classes, _STRENGTH) for view in self._views]

        def fitted(labels: Indices, weights: Floats) -> Floats:
            mean_logs = np.mean([model.fit(labels, weights)[old_rows:] for model in models], axis=0)
            if len(answered):
                return question.with_unanswered_classes_kept(softmax(mean_logs, axis=1))
            # A model that gives nearly all the traffic one class would only teach itself that.
            return _with_class_shares(mean_logs, old_sizes)

        probabilities = fitted(labels, weights)
        for _ in range(_SELF_TRAINING_ROUNDS if len(unlabelled) else 0):
            surest = _surest_of_each_class(probabilities, unlabelled)
            labels[old_rows + surest] = probabilities[surest].argmax(1)
            with_surest = weights.copy()
            with_surest[old_rows + surest] = _PSEUDO_LABEL_WEIGHT
            probabilities = fitted(labels, with_surest)
        if len(answered):
            return probabilities
        # Without answers the traffic's class shares are unknown, so the model's own estimate of them stays.
        return _with_class_shares(np.log(probabilities.clip(1e-300)), question.own_probabilities.mean(0))


@dataclass(frozen=True)
class _Question:
    """A choice of one class: all of a single-label task, or one label of a multi-label one."""

    old_labels: Indices
    answers: Indices
    own_probabilities: Floats

    def with_unanswered_classes_kept(self, probabilities: Floats) -> Floats:
        """That no answer has a class does not show that the model is wrong about it."""
        is_answered = np.isin(np.arange(probabilities.shape[1]), self.answers)
        kept = self.own_probabilities * ~is_answered
        shared = probabilities * is_answered
        shared /= shared.sum(1, keepdims=True).clip(1e-300)
        return np.asarray(kept + shared * (1 - kept.sum(1, keepdims=True)))


def _balancing_weights(labels: Indices) -> Floats:
    """Each class weighs the same, and the mean weight is 1."""
    _, label_ids, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.asarray(len(labels) / max(len(counts), 1) / counts[label_ids])


def _with_class_shares(logs: Floats, sizes: Floats) -> Floats:
    """Probabilities whose means are in proportion to `sizes`. Only the intercepts change."""
    for _ in range(_SHIFTING_STEPS):
        logs = logs + np.log(sizes.clip(1e-12) / softmax(logs, axis=1).mean(0).clip(1e-12))
    return np.asarray(softmax(logs, axis=1))


def _surest_of_each_class(probabilities: Floats, rows: Indices) -> Indices:
    predicted = probabilities[rows].argmax(1)
    confidence = probabilities[rows].max(1)
    surest = []
    for label in np.unique(predicted):
        members = np.flatnonzero(predicted == label)
        surest_first = members[np.argsort(-confidence[members], kind="stable")]
        surest.append(rows[surest_first[: int(_SUREST_SHARE * len(members))]])
    return np.concatenate(surest)


def _views(old: Encoded, new: Encoded) -> list[Matrix]:
    """Each has the old rows and then the new ones."""
    is_new = np.r_[np.zeros(len(old.examples)), np.ones(len(new.examples))]
    markers = _MARKER * np.c_[is_new, np.ones_like(is_new)].astype(np.float32)
    views = []
    for old_vectors, new_vectors in zip(old.vectors, new.vectors, strict=True):
        views.append(np.c_[np.r_[old_vectors, new_vectors], markers].astype(np.float32))
    word_features = _word_features(old.examples, new.examples)
    return [*views, sparse.hstack([*word_features, markers], format="csr", dtype=np.float32)]


def _word_features(old: Examples, new: Examples) -> list[Matrix]:
    """TF-IDF of the words and punctuation of each text; and for pairs, how far the two overlap."""
    features = []
    for old_texts, new_texts in zip(old.sides, new.sides, strict=True):
        # The empty word keeps the vocabulary from being empty.
        split = [["", *words(text[:_MOST_CHARACTERS])] for text in (*old_texts, *new_texts)]
        vectorizer = TfidfVectorizer(analyzer=list, min_df=2, max_features=_MOST_WORDS, sublinear_tf=True)
        features.append(vectorizer.fit_transform(split))
    if old.pairs is not None:
        overlap = Overlap().view(old)
        features.append(sparse.vstack([overlap.matrix, overlap.transform(new)]) / 3)
    return features
