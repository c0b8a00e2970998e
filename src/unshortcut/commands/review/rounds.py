"""The rounds of a review: the texts that are left to ask about, and the answers so far."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from unshortcut.arrays import Floats, Indices
from unshortcut.data import Examples, copies, splits
from unshortcut.data.answers_file import CHOSEN, RANDOM
from unshortcut.errors import InputError, listed
from unshortcut.evaluation.detection import Detector, Positive
from unshortcut.evaluation.predictions import Predictor
from unshortcut.records import ReviewRow
from unshortcut.runs.predictors import GivenModel
from unshortcut.settings import ReviewSettings
from unshortcut.tasks import SingleLabel
from unshortcut.traffic.questions import next_round
from unshortcut.traffic.rows import Answers
from unshortcut.traffic.teacher import Encoded, Teacher

_CANDIDATE_TEXTS, _OLD_ROWS = 2000, 1500  # that the teacher reads, so that a round takes under a minute


def with_one_answer(model: GivenModel, positive: str | None) -> Predictor:
    """A key gives one class, so a multi-label model is reviewed on one of its labels."""
    predictor = model.predictor
    if predictor.task.exclusive:
        if positive:
            raise InputError(f"`positive` is for a multi-label model, and {model.name} gives one class. Leave it out.")
        return predictor
    if not positive:
        raise InputError(f"{model.name} is multi-label. Name one of {listed(predictor.classes)} with `positive`.")
    return Detector(predictor, Positive.named(positive, predictor.classes), alone=True)


def in_random_order(texts: Examples, seed: int) -> Examples:
    """Each text once. The order depends on no model, so that a longer review starts with the same rows."""
    return texts.take(np.random.default_rng(seed).permutation(copies.distinct_rows(texts)))


def rows_of(answers: Answers) -> list[ReviewRow]:
    examples = answers.examples
    labellers = examples.extra.get("labelled_by", [""] * len(examples))
    return [
        ReviewRow(
            line=int(examples.lines[row]),
            texts=list(texts),
            drawn=RANDOM if answers.is_random[row] else CHOSEN,
            label=examples.classes[examples.labels[row]],
            labelled_by=labellers[row],
        )
        for row, texts in enumerate(examples.rows())
    ]


class Rounds:
    """`texts` are in random order. `answered` grows as answers come in."""

    def __init__(
        self,
        model: Predictor,
        texts: Examples,
        old_rows: Examples | None,
        earlier: Sequence[ReviewRow],
        settings: ReviewSettings,
    ) -> None:
        self._model = model
        self._old_rows = old_rows
        self._settings = settings
        self._earlier = texts.with_rows([row["texts"] for row in earlier]) if earlier else None
        is_answered = copies.copied_in(texts, [self._earlier] if self._earlier else [])
        self.texts = texts.take(np.flatnonzero(~is_answered))
        self.answered = list(earlier)
        self._unasked = np.arange(len(self.texts))
        self._asked_at: dict[tuple[str, ...], int] = {}

    def ask(self, size: int) -> list[ReviewRow]:
        random_answers = sum(row["drawn"] == RANDOM for row in self.answered)
        chosen = next_round(self._unasked, size, random_answers, len(self.answered), self._taught, self._settings.seed)
        positions = np.r_[chosen.random, chosen.chosen]
        self._unasked = self._unasked[~np.isin(self._unasked, positions)]
        asked = self.texts.take(positions)
        kinds = [RANDOM] * len(chosen.random) + [CHOSEN] * len(chosen.chosen)
        self._asked_at |= dict(zip(asked.rows(), positions.tolist(), strict=True))
        return [
            ReviewRow(line=int(line), texts=list(texts), drawn=kind)
            for line, texts, kind in zip(asked.lines, asked.rows(), kinds, strict=True)
        ]

    def _taught(self) -> Floats:
        """The teacher's probabilities for the first texts, from the answers so far."""
        teacher, read, candidates = self._teacher
        position = {row: place for place, row in enumerate(read.rows())}
        known = [row for row in self.answered if tuple(row["texts"]) in position]
        answered: Indices = np.array([position[tuple(row["texts"])] for row in known], np.int64)
        classes = list(self._model.classes)
        labels = np.array([classes.index(row["label"]) for row in known], np.int64)
        return teacher.probabilities(answered, read.take(answered).relabelled(labels, classes), answered[:0])[
            :candidates
        ]

    @cached_property
    def _teacher(self) -> tuple[Teacher, Examples, int]:
        """With the rows that it has read, and how many of those are the first of `texts`."""
        from unshortcut.models.embedding import SentenceEncoder, encode_rows
        from unshortcut.models.hardware import Hardware

        settings = self._settings
        encoder = None
        if settings.word_model != "none":
            encoder = SentenceEncoder(settings.word_model, Hardware.choose(settings))
        candidates = min(len(self.texts), max(_CANDIDATE_TEXTS, 4 * len(self._asked_at)))
        read = replace(self.texts.take(np.arange(candidates)), extra={})
        if self._earlier:
            read = read.concat(replace(self._earlier, extra={}))

        def encoded(examples: Examples) -> Encoded:
            if isinstance(self._model, Detector):
                found = encode_rows(self._model.model, examples, encoder)
                return found.one_label(self._model.positive.output)
            return encode_rows(self._model, examples, encoder)

        old = self._old_rows
        old = old.take(splits.sample(old.labels, _OLD_ROWS, settings.seed)) if old else None
        return Teacher(SingleLabel(), encoded(old) if old else None, encoded(read)), read, candidates
