"""Have another model answer a review. Its answers may cost money, so none is ever lost."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import xxhash

from unshortcut import files, log
from unshortcut.data import Examples, labels
from unshortcut.errors import InputError, UnshortcutError, listed, quoted
from unshortcut.evaluation.functions import FunctionPredictor
from unshortcut.evaluation.predictions import Predictor
from unshortcut.runs.predictors import GivenModel

JOURNAL = "asked.jsonl"
_HEADER = {"format": 1, "holds": "the answers of a review's models, as they arrived"}
_PAUSES = (0.5, 2.0, 8.0)  # seconds before each further try
_MOST_FAILURES = 3  # texts in a row


class Judge:
    """A model in a person's place. If it `resumes`, stored answers count even though its code has changed."""

    def __init__(self, model: GivenModel, classes: Sequence[str], folder: Path, *, resumes: bool) -> None:
        self._model = model
        self._classes = list(classes)
        self._path = folder / JOURNAL
        code = getattr(model.model, "__code__", None)
        described: object = ""
        if code:
            strings = [constant for constant in code.co_consts if isinstance(constant, str)]
            described = code.co_code, code.co_names, strings
        self._about = {"model": model.name, "classes": self._classes}
        self._code = xxhash.xxh3_64_hexdigest(repr(described).encode())
        self._known = {
            tuple(entry["texts"]): entry["label"]
            for entry in self._stored()
            if self._about.items() <= entry.items() and (resumes or entry["code"] == self._code)
        }

    def answers(self, examples: Examples) -> list[str | None]:
        """None for a text that it failed on, however often it was tried."""
        rows = examples.rows()
        failures = 0
        missing = [position for position, row in enumerate(rows) if row not in self._known]
        if len(missing) < len(rows):
            log.info(f"{len(rows) - len(missing):,} of {len(rows):,} answers are in {self._path} already.")
        with log.progress(f"Asking {self._model.name}", len(missing)) as advance:
            for position in missing:
                try:
                    label = self._with_retries(examples.with_rows([rows[position]]))
                except UnshortcutError as error:
                    failures += 1
                    if failures == _MOST_FAILURES:
                        raise self._stopped(error) from error
                    log.warning(f"{examples.name}, {examples.unit} {examples.lines[position]}, is skipped: {error}")
                else:
                    failures = 0
                    self._store(rows[position], label)
                advance(1)
        return [self._known.get(row) for row in rows]

    def _with_retries(self, row: Examples) -> str:
        for pause in _PAUSES:
            try:
                return self._answer(row)
            except InputError:  # it answered, but with no class
                continue
            except UnshortcutError:
                time.sleep(pause)
        return self._answer(row)

    def _answer(self, row: Examples) -> str:
        predictor = self._predictor()
        with log.reporting(quiet=True, nested=True):
            given = predictor.decide(row, predictor.predict_proba(row))
        predictor.task.require_classes(self._model.name, "`ask`", "Give a function that returns one label.")
        answer = predictor.classes[int(given[0].argmax())]
        found = labels.by_name(answer, self._classes)
        if len(found) != 1:
            raise InputError(
                f"{self._model.name} answers {quoted(answer)}. It must give one of {listed(self._classes)}."
            )
        return self._classes[found[0]]

    def _predictor(self) -> Predictor:
        """A function's predictor remembers its answers, and a bad one must be asked for again."""
        predictor = self._model.predictor
        if isinstance(predictor, FunctionPredictor):
            return self._model.as_function()
        return predictor

    def _stopped(self, error: UnshortcutError) -> UnshortcutError:
        if self._known:
            kept = f" {len(self._known):,} answers are kept: run the same command to go on."
        else:
            kept = ""
        return type(error)(f"{error}{kept}")

    def _store(self, row: tuple[str, ...], label: str) -> None:
        self._known[row] = label
        entry = self._about | {"code": self._code, "texts": row, "label": label}
        with files.writing(self._path.parent):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if not self._path.exists():
                files.write_text(self._path, json.dumps(_HEADER))
            # Each entry starts its own line, so that one that was cut short spoils no other.
            with self._path.open("a", encoding="utf-8") as file:
                file.write(f"\n{json.dumps(entry)}")

    def _stored(self) -> list[dict[str, str]]:
        if not self._path.exists():
            return []
        header, *lines = self._path.read_bytes().split(b"\n")
        if header != json.dumps(_HEADER).encode():
            raise InputError(f"{self._path} is in the way: this unshortcut did not write it. Choose another `out`.")
        entries = []
        for line in lines:
            with suppress(ValueError):
                entries.append(json.loads(line))
        return entries
