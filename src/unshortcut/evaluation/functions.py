"""A plain function, or an object with `predict_proba`, as a `Predictor`."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from numbers import Integral, Real
from typing import Literal, NamedTuple, cast

import numpy as np
import scipy

from unshortcut import log
from unshortcut.arrays import Flags, Floats
from unshortcut.data import Examples, labels
from unshortcut.data.table import Cell
from unshortcut.errors import InputError, UnshortcutError, first_line, listed, quoted
from unshortcut.evaluation.predictions import Predictor
from unshortcut.tasks import MultiLabel, OneScore, SingleLabel, Task

_BATCH = 64
_FORMS = "For each text, return a label, a {label: probability} dict, or a row of probabilities."
_SUM_ERROR = 0.05  # probabilities of classes that exclude each other sum to 1, but for rounding
Function = Callable[[list[Cell]], Cell]
_spelling = lru_cache(typed=True)(labels.spelling)  # every answer names the same few classes


class Answer(NamedTuple):
    """What a function said of one text."""

    scores: dict[str, float]  # a bare number has the name ""
    form: Literal["label", "labels", "top", "number", "scores"]
    given: list[str] | None = None  # the model's own decision, where it is not read from the scores


class FunctionPredictor(Predictor):
    """The function takes a list of texts, or of (text, pair) tuples. Its answers so far show its classes and its task.

    `decide` is an estimator's `predict`, whose threshold need not be a half. `own` are its classes, as it gives them.
    """

    def __init__(
        self,
        function: Function,
        name: str,
        classes: Sequence[object] = (),
        decide: Function | None = None,
        model_classes: Sequence[object] = (),
    ) -> None:
        self.function = function
        self.name = name
        self._decide = decide
        self._named, self._own = (
            list(map(labels.spelling, names)) for names in (classes or model_classes, model_classes)
        )
        if self._own and self._named != self._own and sorted(self._named) == sorted(self._own):
            raise InputError(f"`classes` has another order than {name}'s own, {listed(self._own)}. Leave it out.")
        self.is_named_by_position = bool(classes)
        self._seen: dict[str, None] = dict.fromkeys(self._named)
        self._known: dict[object, Answer] = {}  # a service may be slow, or charge by the text
        self._forms: set[str] = set()
        self._is_separate = self._is_unbounded = False

    @property
    def _is_one_score(self) -> bool:
        return "number" in self._forms or (len(self._seen) == 1 and self.has_scores)

    @property
    def classes(self) -> list[str]:
        if not self._is_one_score or len(self._seen) == 2:
            return list(self._seen)
        return OneScore().classes(list(self._seen) or ["LABEL_0"])

    @property
    def task(self) -> Task:
        if self._is_one_score:
            return OneScore()
        return MultiLabel.of(self.classes) if self._is_separate else SingleLabel()

    @property
    def has_scores(self) -> bool:
        return not self._forms <= {"label", "labels"}

    def threshold_of(self, output: int) -> float | None:
        return None if self._decide else super().threshold_of(output)

    def learn_classes(self, names: Sequence[str]) -> None:
        """A function that gives only its answers may never name some of a table's classes."""
        is_partial = not self.has_scores or ("top" in self._forms and (len(self._seen) > 1 or len(names) > 1))
        known = [name for name in names if labels.by_name(name, self.classes)]
        if is_partial and (known or not self._seen):
            self._seen |= dict.fromkeys(name for name in names if name not in known)

    def predict_proba(self, examples: Examples) -> Floats:
        answers = self._answers(examples)
        names = self.classes
        if self._is_one_score:
            values = np.array([next(iter(answer.scores.values())) for answer in answers])
            shares = scipy.special.expit(values) if self._is_unbounded else values
            return np.column_stack([1 - shares, shares])
        shares = np.array([[answer.scores.get(name, np.nan) for name in names] for answer in answers])
        missing = np.isnan(shares)
        shares = np.nan_to_num(shares)
        if self._is_separate:
            return np.asarray(shares)
        # A service that gives its top classes alone leaves the rest to the others.
        rest = np.minimum((1 - shares.sum(1)).clip(0) / missing.sum(1).clip(1), 0.999 * shares.max(1))
        return np.asarray(shares + missing * rest[:, None])

    def decide(self, examples: Examples, probabilities: Floats) -> Flags:
        if self._decide is None:
            return self.task.decide(probabilities)
        return np.array([[name in (answer.given or ()) for name in self.classes] for answer in self._answers(examples)])

    def _answers(self, examples: Examples) -> list[Answer]:
        inputs = [row if len(row) > 1 else row[0] for row in examples.rows()]
        unknown = [given for given in dict.fromkeys(inputs) if given not in self._known]
        with log.progress(f"Asking {self.name}", len(unknown)) as advance:
            for batch in (unknown[start : start + _BATCH] for start in range(0, len(unknown), _BATCH)):
                answers = list(map(self._read, self._call(self.function, batch)))
                self._note(answers)
                if self._decide:
                    decisions = map(self._decision, self._call(self._decide, batch))
                    answers = [answer._replace(given=given) for answer, given in zip(answers, decisions, strict=True)]
                self._known.update(zip(batch, answers, strict=True))
                advance(len(batch))
        return [self._known[given] for given in inputs]

    def _note(self, answers: Sequence[Answer]) -> None:
        for scores, form, _ in answers:
            self._forms.add(form)
            if form == "number":
                self._is_unbounded |= not 0 <= scores[""] <= 1  # then the numbers are logits, or rewards
                continue
            if self._named and (new := [name for name in scores if name not in self._named]):
                raise InputError(f"{self.name} answers {quoted(new[0])}, and `classes` has only {listed(self._named)}.")
            self._seen |= dict.fromkeys(scores)
            self._is_separate |= form == "labels" or (len(scores) > 1 and sum(scores.values()) > 1 + _SUM_ERROR)
        # Scores that sum to less may also be the top few of many classes, but then their names would differ.
        whole = [
            answer.scores for answer in answers if answer.form == "scores" and len(answer.scores) == len(self._seen) > 1
        ]
        self._is_separate |= len(whole) == len(answers) and any(sum(row.values()) < 1 - _SUM_ERROR for row in whole)

    def _call(self, function: Function, inputs: Sequence[object]) -> list[Cell]:
        try:
            answers: Cell = function(list(inputs))
            answers = cast(Cell, list(answers)) if isinstance(answers, Iterator) else answers
        except Exception as error:  # the user's code
            cause = f"{type(error).__name__}: {first_line(error)}"
            fix = f"It must take a list of {'texts' if isinstance(inputs[0], str) else '(text, pair) tuples'}."
            raise UnshortcutError(f"{self.name} failed on a list of {len(inputs)} inputs ({cause}). {fix}") from error
        if hasattr(answers, "columns") and list(answers.columns) != list(range(answers.shape[1])):
            answers = answers.to_dict("records")  # a DataFrame, whose columns are the classes
        elif hasattr(answers, "iloc"):
            answers = answers.to_numpy()
        elif isinstance(answers, list) and {getattr(part, "shape", ()) for part in answers} == {(len(inputs), 2)}:
            answers = np.stack(answers, axis=1)[:, :, 1]  # scikit-learn's array for each label
        answers = answers.tolist() if hasattr(answers, "tolist") else answers
        if not isinstance(answers, list | tuple) or len(answers) != len(inputs):
            if isinstance(answers, list | tuple):
                got = f"{len(answers)} answers"
            else:
                got = f"a {type(answers).__name__}"
            raise InputError(f"{self.name} returned {got} for {len(inputs)} texts. {_FORMS}")
        return [answer.tolist() if hasattr(answer, "tolist") else answer for answer in answers]

    def _read(self, answer: Cell) -> Answer:
        if isinstance(answer, str | Integral):
            return Answer({self._label(answer): 1.0}, "label")
        is_list = isinstance(answer, list | tuple | set)
        if is_list and all(isinstance(item, str) for item in answer):
            return Answer(dict.fromkeys(map(labels.spelling, answer), 1.0), "labels")
        items = list(answer) if is_list else [answer]
        if len(items) == 1 and isinstance(items[0], Real) and math.isfinite(items[0]):
            return Answer({"": float(items[0])}, "number")
        if all(
            isinstance(item, Mapping) and item.keys() >= {"label", "score"} for item in items
        ):  # as a pipeline gives
            return self._checked({item["label"]: item["score"] for item in items}, "scores" if items[1:] else "top")
        if isinstance(answer, Mapping) and answer.keys() >= {"labels", "scores"}:  # as a zero-shot pipeline gives
            answer = dict(zip(answer["labels"], answer["scores"], strict=True))
        elif is_list:
            self._named = self._named or list(map(str, range(len(items))))
            if len(items) != len(self._named):
                raise InputError(
                    f"{self.name} returned {len(items)} numbers for a text, and has the classes {listed(self._named)}."
                )
            answer = dict(zip(self._named, items, strict=True))
        return self._checked(answer, "scores")

    def _checked(self, scores: object, form: Literal["top", "scores"]) -> Answer:
        if not isinstance(scores, Mapping) or not scores:
            raise InputError(f"{self.name} returned {quoted(scores)} for a text, and not probabilities. {_FORMS}")
        if not all(isinstance(share, Real) and 0 <= float(share) <= 1 + 1e-6 for share in scores.values()):
            fix = "If they are logits, apply a softmax."
            raise InputError(
                f"{self.name} returned {quoted(scores)} for a text, and not probabilities from 0 to 1. {fix}"
            )
        return Answer({_spelling(name): float(share) for name, share in scores.items()}, form)

    def _label(self, answer: Cell) -> str:
        """A whole number is a position among the classes, unless they are numbers themselves."""
        is_position = isinstance(answer, Integral) and not any(map(labels.is_number, self._named))
        if is_position and 0 <= int(answer) < len(self._named):
            return self._named[int(answer)]
        return labels.spelling(answer)

    def _decision(self, answer: Cell) -> list[str]:
        if isinstance(answer, list) and len(answer) == len(self._named) and set(answer) <= {0, 1}:
            self._is_separate = True
            return list(compress(self._named, answer))
        name = labels.spelling(answer)
        if name not in self._own:
            raise InputError(f"{self.name}.predict answers {quoted(answer)}, and its classes are {listed(self._own)}.")
        return [self._named[self._own.index(name)]]
