"""Score a text that is longer than a model reads in overlapping windows, so that no passage goes unread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

import numpy as np
from transformers import PreTrainedTokenizerBase

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.data import Examples
from unshortcut.data.chats import Chat
from unshortcut.evaluation.predictions import Predictor
from unshortcut.models.tokens import Tokens, report_truncation
from unshortcut.tasks import Task

OVERLAP = 4  # neighbouring windows share one part in this many of their tokens


class TokenPredictor(Predictor, Protocol):
    """A model that can also score rows that are already tokenised."""

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase: ...

    def tokenize(self, examples: Examples) -> Tokens: ...

    def probabilities_of(self, tokens: Tokens, title: str) -> Floats: ...


class Window(NamedTuple):
    ids: Sequence[int]
    segments: Sequence[int] | None
    start: int  # in characters of the text that is divided
    end: int


class ScoredRows(NamedTuple):
    probabilities: Floats
    spans: Indices  # [rows, 2]: where the window that decided starts and ends, in the row's longer text
    is_cut: Flags  # whether a part of the row was not read


@dataclass(frozen=True)
class Windowed(Predictor):
    """`rule` is max, mean or first. `output` is the class whose strongest window decides; None for the surest one."""

    model: TokenPredictor
    rule: str
    output: int | None

    @property
    def classes(self) -> Sequence[str]:
        return self.model.classes

    @property
    def task(self) -> Task:
        return self.model.task

    def for_answers(self) -> Predictor:
        """A mean can be near a decision although no window is, so it needs exact scores."""
        quicker = self.model.for_answers()
        return self if self.rule == "mean" else Windowed(quicker, self.rule, self.output)  # type: ignore[arg-type]

    def predict_proba(self, examples: Examples) -> Floats:
        return self.scored(examples).probabilities

    def truncated(self, examples: Examples) -> int:
        return int(self.scored(examples).is_cut.sum())

    def report_truncation(self, name: str, truncated: int, rows: int) -> None:
        report_truncation(name, truncated, rows, self.model.tokenizer.model_max_length)

    @cached_property
    def scored(self) -> Callable[[Examples], ScoredRows]:
        """Its callers ask about the same rows several times in turn, so the last result is kept."""
        return lru_cache(maxsize=1)(self._score)

    def _score(self, examples: Examples) -> ScoredRows:
        tokenizer = self.model.tokenizer
        rows = examples.rows()
        tokens = self.model.tokenize(examples)
        is_cut = np.zeros(len(rows), bool)
        spans = np.array([(0, max(map(len, row))) for row in rows])
        windows_of: dict[int, list[Window]] = {}
        for row in np.flatnonzero(tokens.lengths == tokenizer.model_max_length).tolist():
            windows = _windows(tokenizer, rows[row])
            if windows is None:
                is_cut[row] = self.model.tokenize(examples.take(np.array([row]))).truncated
            elif self.rule == "first":
                is_cut[row] = len(windows) > 1
                spans[row] = windows[0].start, windows[0].end
            else:
                windows_of[row] = windows
        probabilities = np.zeros((len(rows), len(self.classes)))
        whole_rows = np.setdiff1d(np.arange(len(rows)), list(windows_of))
        if len(whole_rows):
            probabilities[whole_rows] = self.model.probabilities_of(tokens.take(whole_rows), f"Scoring {examples.name}")
        for (row, windows), by_window in zip(windows_of.items(), self._by_window(windows_of), strict=True):
            probabilities[row], deciding = self._combined(by_window)
            if deciding is not None:
                spans[row] = windows[deciding].start, windows[deciding].end
        return ScoredRows(probabilities, spans, is_cut)

    def _by_window(self, windows_of: dict[int, list[Window]]) -> list[Floats]:
        """For each row, the probabilities of its windows."""
        windows = [window for row_windows in windows_of.values() for window in row_windows]
        if not windows:
            return []
        segments = None if windows[0].segments is None else [window.segments or () for window in windows]
        tokens = Tokens.of([window.ids for window in windows], segments)
        probabilities = self.model.probabilities_of(tokens, "Scoring the windows of long texts")
        return np.split(probabilities, np.cumsum(list(map(len, windows_of.values())))[:-1])

    def _combined(self, by_window: Floats) -> tuple[Floats, int | None]:
        """A row's probabilities, and the window that decided, if one did."""
        if self.rule == "mean":
            mean_logits = self.task.logits(by_window).mean(0, keepdims=True)
            return self.task.from_class_logits(mean_logits)[0], None
        if self.output is None:
            deciding = int(by_window.max(1).argmax())
        else:
            deciding = int(self.task.lead(by_window, self.output).argmax())
        return self.task.strongest(by_window, deciding), deciding


def _windows(tokenizer: PreTrainedTokenizerBase, row: Sequence[str]) -> list[Window] | None:
    """Of a pair, the longer text is divided.

    None where a window would not be a whole input: a part of a chat's template, or of a pair of two long texts.
    """
    if not tokenizer.is_fast or (isinstance(row[0], Chat) and tokenizer.chat_template):
        return None
    longer_side = int(np.argmax(list(map(len, row))))
    whole = tokenizer(*row, return_offsets_mapping=True, verbose=False)
    divided_places = [place for place, side in enumerate(whole.sequence_ids()) if side == longer_side]
    room = tokenizer.model_max_length - (len(whole.input_ids) - len(divided_places))
    if room < tokenizer.model_max_length // 2:
        return None
    text_start = divided_places[0]
    text_end = divided_places[-1] + 1

    def with_surroundings(values: list[int], start: int, end: int) -> list[int]:
        return [*values[:text_start], *values[start:end], *values[text_end:]]

    last_start = max(text_end - room, text_start)
    windows = []
    for start in [*range(text_start, last_start, room - room // OVERLAP), last_start]:
        end = min(start + room, text_end)
        ids = with_surroundings(whole.input_ids, start, end)
        if "token_type_ids" in whole:
            segments = with_surroundings(whole.token_type_ids, start, end)
        else:
            segments = None
        windows.append(Window(ids, segments, whole.offset_mapping[start][0], whole.offset_mapping[end - 1][1]))
    return windows
