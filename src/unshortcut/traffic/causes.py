"""Why a model is wrong on its traffic: the training rows that it takes each mistake for, and what the two share."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from unshortcut.arrays import Flags, Indices
from unshortcut.cues.matcher import words
from unshortcut.data import Examples
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.survey import Survey
from unshortcut.records import Cause, CounterPair
from unshortcut.traffic.teacher import Encoded

_CAUSES = 3
_PAIRS_SHOWN = 2
_FEWEST_MISTAKES = 2  # of a cause
_CONFIDENT = 0.7
_LEAST_EXCESS = 0.15  # of a cue's share of the mistakes, over its share of the like rows that the model gets right
_SAME_TOPIC = 0.3  # a cosine
_NEIGHBOURS = 10
_COMMON = 0.05  # a word in more of the training rows names no topic
_TOPIC_WORDS = 4


class _Group(NamedTuple):
    kind: str
    shared: str
    predicted: int
    mistakes: Flags  # of the answers
    training_rows: Indices  # that have the predicted label, and share it


def find_causes(training: Encoded, answered: Encoded) -> list[Cause]:
    """The largest groups of confident mistakes. Both sets of rows are labelled, with one class per row."""
    predicted = answered.probabilities.argmax(1)
    is_wrong = predicted != answered.examples.labels
    unexplained = is_wrong & (answered.probabilities.max(1) >= _CONFIDENT)
    confident_mistakes = int(unexplained.sum())
    if confident_mistakes < _FEWEST_MISTAKES:
        return []
    groups = [*_by_cue(training.examples, answered.examples, predicted), *_by_topic(training, answered, unexplained)]
    causes: list[Cause] = []
    while groups and len(causes) < _CAUSES:
        largest = max(groups, key=lambda group: int((group.mistakes & unexplained).sum()))
        rows = np.flatnonzero(largest.mistakes & unexplained)
        if len(rows) < _FEWEST_MISTAKES:
            break
        unexplained[rows] = False
        causes.append(_cause(largest, rows, confident_mistakes, training, answered))
    return causes


def _by_cue(training: Examples, answers: Examples, predicted: Indices) -> Iterator[_Group]:
    """Cues that point to a class in training, and that go with being wrongly given that class."""
    audit = Audit(training)
    features = {cue: view.transform(answers).tocsc() for cue, view in audit.views.items()}
    for shortcut in Survey(audit).strong:
        has_cue = features[shortcut.cue][:, [shortcut.index]].toarray()[:, 0] > 0
        is_other_class = answers.labels != shortcut.label
        misled = is_other_class & (predicted == shortcut.label)
        if not (has_cue & misled).any():
            continue
        not_misled = is_other_class & ~misled
        if has_cue[misled].mean() - has_cue[not_misled].sum() / max(not_misled.sum(), 1) >= _LEAST_EXCESS:
            rows = shortcut.rows[training.labels[shortcut.rows] == shortcut.label]
            kind = "words" if shortcut.is_phrase else "style"
            yield _Group(kind, shortcut.feature.name, shortcut.label, has_cue & misled, rows)


def _by_topic(training: Encoded, answered: Encoded, is_mistake: Flags) -> Iterator[_Group]:
    """Around each mistake: the like mistakes that are about the same thing, by the last encoder's last layer."""
    vectors = answered.vectors[-1]
    predicted = answered.probabilities.argmax(1)
    centred = normalize(vectors - vectors.mean(0))  # what all the traffic shares is no topic
    trained_words = _vocabularies(training.examples)
    answered_words = _vocabularies(answered.examples)
    rows_with_word = Counter(word for vocabulary in trained_words for word in vocabulary)
    for row in np.flatnonzero(is_mistake):
        members = is_mistake & (predicted == predicted[row]) & (centred @ centred[row] >= _SAME_TOPIC)
        of_class = np.flatnonzero(training.examples.labels == predicted[row])
        similarity = training.vectors[-1][of_class] @ vectors[members].mean(0)
        nearest = of_class[np.argsort(-similarity, kind="stable")[:_NEIGHBOURS]]
        in_mistakes = Counter(word for member in np.flatnonzero(members) for word in answered_words[member])
        in_nearest = Counter(word for near in nearest for word in trained_words[near])
        weights = {
            word: in_mistakes[word] * count / rows_with_word[word] ** 0.5
            for word, count in sorted(in_nearest.items())
            if in_mistakes[word] and count >= _FEWEST_MISTAKES and rows_with_word[word] < _COMMON * len(trained_words)
        }
        telling = sorted(weights, key=lambda word: -weights[word])[:_TOPIC_WORDS]
        if telling:
            yield _Group("topic", ", ".join(telling), int(predicted[row]), members, nearest)


def _vocabularies(examples: Examples) -> list[set[str]]:
    """Each row's words, without those that are too short to name a topic."""
    split = (words(" ".join(row)[:2000]) for row in examples.rows())
    return [{word for word in parts if word.isalpha() and (len(word) > 3 or not word.isascii())} for parts in split]


def _cause(group: _Group, rows: Indices, confident_mistakes: int, training: Encoded, answered: Encoded) -> Cause:
    classes = answered.examples.classes
    surest_first = rows[np.argsort(-answered.probabilities[rows].max(1), kind="stable")]
    pairs = []
    for row in surest_first[:_PAIRS_SHOWN]:
        views = zip(training.vectors, answered.vectors, strict=True)
        similarity = sum(trained[group.training_rows] @ answers[row] for trained, answers in views)
        partner = group.training_rows[np.argmax(similarity)]
        pairs.append(
            CounterPair(
                line=int(answered.examples.lines[row]),
                texts=[side[row] for side in answered.examples.sides],
                label=classes[answered.examples.labels[row]],
                training_line=int(training.examples.lines[partner]),
                training_texts=[side[partner] for side in training.examples.sides],
            )
        )
    return Cause(
        kind=group.kind,
        shared=group.shared,
        predicted=classes[group.predicted],
        mistakes=len(rows),
        confident_mistakes=confident_mistakes,
        pairs=pairs,
    )
