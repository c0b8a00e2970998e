"""Adapt a trained model to its traffic: a teacher labels the traffic, and the model learns from those labels.

The saved model learns from every answer, so no answer can measure it. Two twins are made in the same way, each
without half of the randomly drawn answers, and each is measured on the half that it never saw.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from unshortcut import log
from unshortcut.arrays import Floats, Indices
from unshortcut.data import Examples, splits
from unshortcut.data.copies import copied_in
from unshortcut.edits.treatment import Finding, Treatment
from unshortcut.methods.base import Method
from unshortcut.methods.job import Job
from unshortcut.methods.result import MethodResult, Stages
from unshortcut.models.classifier import Classifier
from unshortcut.models.embedding import INNER_DEPTH, SentenceEncoder, encode_rows
from unshortcut.models.loading import is_narrow
from unshortcut.models.predictor import ModelPredictor
from unshortcut.models.sources import model_fingerprint
from unshortcut.records import Cause
from unshortcut.traffic.causes import find_causes
from unshortcut.traffic.rows import Traffic, in_two_folds
from unshortcut.traffic.teacher import Encoded, Teacher
from unshortcut.training import PASS_COST, Stage
from unshortcut.training.storage import State

_ANSWER_REPEATS = 3  # they are few, and the only true labels from where the model is used
_MOST_REPEATED = 500  # answers
_FEWEST_OLD_ROWS = 500
_MOST_OLD_ROWS = 5000  # for the teacher
_FEW_TEXTS = 1000  # with fewer, one epoch is too few steps
_TWIN_SHARE = 0.5  # of the rows, so that both twins together cost what the model does


@dataclass(frozen=True, kw_only=True)
class Adapt(Method):
    traffic: Traffic
    measured: Examples | None  # the answers that may judge it
    epochs: int | None = None  # by default, from the number of texts
    name: str = "traffic"
    keeps_head: bool = True

    def stages(self, job: Job) -> Stages:
        lesson = _Lesson(job, self.traffic)
        epochs = self.epochs or _default_epochs(self.traffic, job.model)
        held_out = self._scored_by_twins(job, lesson, epochs) if self.measured else None
        rows = lesson.rows(np.arange(len(self.traffic.answers or ())), 1.0)
        finding = Finding("adapted", rows=len(self.traffic.texts or ()), answers=len(self.traffic.answers or ()))
        yield _stage(Treatment(rows, findings=(finding,)), epochs)
        return MethodResult(held_out_answers=held_out, causes=lesson.causes())

    def _scored_by_twins(self, job: Job, lesson: "_Lesson", epochs: int) -> Floats:
        """The probabilities of each measuring answer, from the twin that did not learn it."""
        assert self.measured and self.traffic.answers
        answers = self.traffic.answers.examples
        model = job.model
        start = {name: weight.to("cpu", copy=True) for name, weight in model.learned().items()}
        probabilities = np.zeros((len(self.measured), len(model.classes)))
        for number, is_held in enumerate(in_two_folds(self.measured), 1):
            held = self.measured.take(np.flatnonzero(is_held))
            known = np.flatnonzero(~copied_in(answers, [held]))

            def train_and_score(name: str, held: Examples = held, known: Indices = known) -> State:
                job.engine.fit(model, replace(_stage(Treatment(lesson.rows(known, _TWIN_SHARE)), epochs), name=name))
                scored = ModelPredictor(model).predict_proba(held)
                model.load_learned(start)
                return State({"probabilities": torch.from_numpy(scored)})

            if len(held):
                decided_by = [lesson.identity, held, epochs, job.engine.config]
                state = job.engine.cached(f"twin {number}", decided_by, train_and_score)
                probabilities[is_held] = state.tensors["probabilities"].numpy()
        return probabilities


def _default_epochs(traffic: Traffic, model: Classifier) -> int:
    if is_narrow(model):
        return 3
    return 2 if len(traffic.texts or ()) < _FEW_TEXTS else 1


def work(traffic: Traffic, model: Classifier) -> float:
    """Its rough cost with the twins, in training rows."""
    texts = len(traffic.texts or ())
    answers = len(traffic.answers or ())
    old_rows = min(len(traffic.old_rows or ()), _MOST_OLD_ROWS)
    trained = 2 * (texts + min(old_rows, max(texts // 2, _FEWEST_OLD_ROWS))) + 7 * answers
    return _default_epochs(traffic, model) * trained + 2 * PASS_COST * (old_rows + texts + answers)


def _stage(treatment: Treatment, epochs: int) -> Stage:
    """The word table is frozen, so that what is learned reaches words that these few rows lack."""
    return Stage(treatment, trainable="layers", epochs=epochs)


class _Lesson:
    """The rows that the model is taught, from the teacher's view of the traffic."""

    def __init__(self, job: Job, traffic: Traffic) -> None:
        self._task = job.model.task
        self._seed = job.settings.seed
        self._answers = traffic.answers
        self._texts = len(traffic.texts or ())
        new_rows = traffic.new_rows()
        old_rows = traffic.old_rows
        if old_rows:
            old_rows = old_rows.take(splits.sample(old_rows.labels, _MOST_OLD_ROWS, self._seed))
        self.identity = [job.model.fingerprint(), traffic.fingerprints(), _encoder_fingerprint(job), INNER_DEPTH]
        self._classes = tuple(job.rows.classes)
        self._new = _encoded(job, "traffic", new_rows)
        self._old = _encoded(job, "old rows", old_rows) if old_rows else None
        self._teacher = Teacher(self._task, self._old, self._new)

    def rows(self, known: Indices, share: float) -> Examples:
        """A share of the traffic and of the old rows, with the answers at the positions `known`."""
        answers = self._answers.examples.take(known) if self._answers else None
        log.info(f"A teacher labels {self._texts:,} texts, from {len(known):,} answers.")
        targets = self._teacher.probabilities(self._texts + known, answers, np.arange(self._texts))
        if self._answers and answers:
            covered = self._answers.covers
            targets[np.ix_(self._texts + known, covered)] = answers.label_matrix()[:, covered]
        chosen_texts = np.random.default_rng(self._seed).permutation(self._texts)[: round(share * self._texts)]
        repeats = _ANSWER_REPEATS if len(known) <= _MOST_REPEATED else 1
        chosen = np.r_[chosen_texts, np.tile(self._texts + known, repeats)]
        rows = self._with_targets(self._new.examples.take(chosen), targets[chosen])
        if self._old is None:
            return rows
        count = round(share * max(self._texts // 2, _FEWEST_OLD_ROWS))
        old = self._old.examples.take(splits.sample(self._old.examples.labels, count, self._seed))
        return rows.concat(self._with_targets(old, old.label_matrix().astype(np.float64)))

    def causes(self) -> list[Cause]:
        """Of the mistakes that the model made before it was adapted."""
        if not self._answers or not self._old:
            return []
        answered = self._new.take(self._texts + np.arange(len(self._answers)))
        answered = answered._replace(examples=self._answers.examples)
        if self._task.exclusive:
            return find_causes(self._old, answered)
        is_wrong = self._task.decide(answered.probabilities) != answered.examples.label_matrix()
        worst = int((is_wrong.sum(0) * self._answers.covers).argmax())
        return find_causes(self._old.one_label(worst), answered.one_label(worst))

    def _with_targets(self, examples: Examples, targets: Floats) -> Examples:
        taught = self._task.with_teacher_targets(examples, targets, [], corrected=False)
        return replace(taught, classes=self._classes, extra={}, edits=None)


def _encoder_fingerprint(job: Job) -> str:
    if job.settings.word_model == "none":
        return ""
    return model_fingerprint(job.settings.word_model)


def _encoded(job: Job, name: str, examples: Examples) -> Encoded:
    word_model = job.settings.word_model

    def compute(_: str) -> State:
        encoder = None if word_model == "none" else SentenceEncoder(word_model, job.model.hardware)
        encoded = encode_rows(ModelPredictor(job.model), examples, encoder)
        arrays = [encoded.probabilities, *encoded.vectors]
        return State({str(number): torch.from_numpy(values) for number, values in enumerate(arrays)})

    decided_by = [job.model, job.model.tokenize(examples), _encoder_fingerprint(job), INNER_DEPTH]
    tensors = job.engine.cached(f"{name}-layers", decided_by, compute).tensors
    probabilities, *vectors = (tensors[number].numpy() for number in sorted(tensors))
    return Encoded(examples, probabilities, vectors)
