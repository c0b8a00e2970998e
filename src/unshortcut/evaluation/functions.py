"""A plain function, or an object with `predict_proba`, as a `Predictor`."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from unshortcut import log
from unshortcut.arrays import Floats
from unshortcut.data import Examples, labels
from unshortcut.errors import InputError, UnshortcutError, first_line, listed, quoted
from unshortcut.evaluation.predictions import Predictor

_BATCH = 64
_FORMS = "For each text, return a label, a {label: probability} dict, or a row of probabilities."


class FunctionPredictor(Predictor):
    """The function takes a list of texts, or of (text, pair) tuples. Without `classes`, its answers name them."""

    def __init__(self, function: Callable[[list[Any]], Any], name: str, classes: Sequence[Any] = ()) -> None:
        self.function, self.name = function, name
        self._classes = [labels.spelling(each) for each in classes]
        self._is_fixed = bool(self._classes)
        self._known: dict[object, dict[str, float]] = {}  # a service may be slow, or charge by the text
        self.gives_labels = False  # only, so that a class that it never answers stays unknown

    @property
    def classes(self) -> list[str]:
        return self._classes

    def predict_proba(self, examples: Examples) -> Floats:
        inputs = [row if len(row) > 1 else row[0] for row in examples.rows()]
        unknown = [each for each in dict.fromkeys(inputs) if each not in self._known]
        with log.progress(f"Asking {self.name}", len(unknown)) as advance:
            for batch in (unknown[start : start + _BATCH] for start in range(0, len(unknown), _BATCH)):
                self._known.update(zip(batch, map(self._scores, self._call(list(batch))), strict=True))
                advance(len(batch))
        rows = [self._known[each] for each in inputs]
        if new := [name for name in dict.fromkeys(name for row in rows for name in row) if name not in self._classes]:
            if self._is_fixed:
                raise InputError(
                    f"{self.name} answers {quoted(new[0])}, and `classes` has only {listed(self._classes)}."
                )
            self._classes += new
        probabilities = np.array([[row.get(name, 0.0) for name in self._classes] for row in rows])
        # A service that gives its top class alone leaves the rest to the others.
        missing = np.array([[name not in row for name in self._classes] for row in rows])
        rest = np.minimum((1 - probabilities.sum(1)).clip(0) / missing.sum(1).clip(1), 0.999 * probabilities.max(1))
        return np.asarray(probabilities + missing * rest[:, None])

    def _call(self, inputs: list[Any]) -> list[Any]:
        try:
            answers = self.function(inputs)
            answers = list(answers) if hasattr(answers, "__next__") else answers
        except Exception as error:  # the user's code
            cause = f"{type(error).__name__}: {first_line(error)}"
            fix = f"It must take a list of {'texts' if isinstance(inputs[0], str) else '(text, pair) tuples'}."
            raise UnshortcutError(f"{self.name} failed on a list of {len(inputs)} inputs ({cause}). {fix}") from error
        answers = getattr(answers, "values", answers) if hasattr(answers, "iloc") else answers  # pandas
        answers = answers.tolist() if hasattr(answers, "tolist") else answers
        if not isinstance(answers, list | tuple) or len(answers) != len(inputs):
            got = f"{len(answers)} answers" if isinstance(answers, list | tuple) else f"a {type(answers).__name__}"
            raise InputError(f"{self.name} returned {got} for {len(inputs)} texts. {_FORMS}")
        return list(answers)

    def _scores(self, answer: Any) -> dict[str, float]:
        answer = answer.tolist() if hasattr(answer, "tolist") else answer
        if isinstance(answer, str | Integral):
            self.gives_labels = True
            is_position = isinstance(answer, Integral) and self._is_fixed and str(answer) not in self._classes
            return {
                self._classes[int(answer)]
                if is_position and 0 <= int(answer) < len(self._classes)
                else labels.spelling(answer): 1.0
            }
        if isinstance(answer, Real):
            answer = [1 - float(answer), answer]
        if isinstance(answer, Mapping) and answer.keys() >= {"label", "score"}:
            answer, self.gives_labels = [answer], True
        if isinstance(answer, list | tuple) and all(isinstance(each, Mapping) and "label" in each for each in answer):
            answer = {each["label"]: each.get("score") for each in answer}  # as a pipeline gives them
        if isinstance(answer, list | tuple):
            row = [1 - answer[0], answer[0]] if len(answer) == 1 and isinstance(answer[0], Real) else answer
            self._classes, self._is_fixed = self._classes or list(map(str, range(len(row)))), True
            if len(row) != len(self._classes):
                raise InputError(
                    f"{self.name} returned {len(row)} numbers for a text, and has the classes {listed(self._classes)}."
                )
            answer = dict(zip(self._classes, row, strict=True))
        if (
            not isinstance(answer, Mapping)
            or not answer
            or not all(isinstance(each, Real) and 0 <= float(each) <= 1 for each in answer.values())
        ):
            fix = "If they are logits, apply a softmax." if isinstance(answer, Mapping) and answer else _FORMS
            raise InputError(
                f"{self.name} returned {quoted(answer)} for a text, and not probabilities from 0 to 1. {fix}"
            )
        return {labels.spelling(name): float(share) for name, share in answer.items()}
