"""The rows that a probe edits, and the cases that it makes of them."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import compress, islice, zip_longest
from statistics import mean
from typing import NamedTuple, TypeVar

import numpy as np

from unshortcut.arrays import Floats
from unshortcut.cues.matcher import words
from unshortcut.data import Examples, copies
from unshortcut.data.chats import edited_like
from unshortcut.data.label_sets import rarest_labels
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.probe.answers import NO_LABEL, Answers
from unshortcut.discovery.survey import Survey
from unshortcut.edits.base import Case, Edit, Row
from unshortcut.edits.pairs.table import find_match_class
from unshortcut.evaluation.predictions import Predictor

Item = TypeVar("Item")

_MOST_TEXTS = 1000
_SEARCH_FACTOR = 5  # times as many texts are read where nearly all get one answer
_MOST_DRAWN = 20_000
_LONG = 40  # words. The longer the texts are beyond this, the fewer are read
_SPARE_CONTROLS = 3
_NEUTRAL_Z = 2  # a word whose z-score with the model's logits is lower counts as meaningless


class DrawnCase(NamedTuple):
    row: int
    case: Case


class Sample:
    """Its rows are labelled with the model's answers; where that is several labels, with the rarest."""

    def __init__(self, model: Predictor, table: Examples, test_rows: int, seed: int) -> None:
        self.seed = seed
        drawn = np.random.default_rng(seed).permutation(len(table))[: max(_MOST_DRAWN, 3 * _SEARCH_FACTOR * test_rows)]
        # A text that went viral would otherwise count as many, and its words as a template.
        distinct = drawn[copies.distinct_rows(table.take(drawn))]
        self.copies = len(drawn) - len(distinct)

        mean_words = mean(len(" ".join(row).split()) for row in table.take(distinct[:200]).rows())
        size = max(int(_MOST_TEXTS / max(mean_words / _LONG, 1)), 3 * test_rows)
        examples = table.take(distinct[:size])
        self.answers = Answers(model, examples)
        commonest_answer_rows = max(Counter(self.answers.labels(examples.rows())).values())
        if len(examples) - commonest_answer_rows < test_rows:
            examples = table.take(distinct[: _SEARCH_FACTOR * len(examples)])

        self.rows = examples.rows()
        probabilities, decisions = self.answers(self.rows)
        self.logits = self.answers.logits(probabilities)
        has_label = decisions.any(1)
        classes = list(model.classes)
        if not has_label.all():
            classes.append(NO_LABEL)
        self.examples = examples.relabelled(np.where(has_label, rarest_labels(decisions), len(model.classes)), classes)
        self.match = find_match_class(self.examples) if model.task.exclusive else None

    def answer(self, row: int) -> str:
        return self.examples.classes[int(self.examples.labels[row])]

    @property
    def match_name(self) -> str:
        """The answer that means that two texts match."""
        return self.examples.classes[self.match or 0]

    @cached_property
    def survey(self) -> Survey:
        return Survey(Audit(self.examples))

    @cached_property
    def associations(self) -> list[Floats]:
        """For each side, the z-score of each phrase with each class's logit: [phrases, classes]."""
        standardised = (self.logits - self.logits.mean(0)) / (self.logits.std(0) + 1e-3)
        by_side = []
        for view in self.survey.text_views:
            counts = view.matrix.sum(0)
            deviations = np.sqrt(np.maximum(counts * (1 - counts / len(self.rows)), 1))
            by_side.append(view.matrix.T @ standardised / deviations[:, None])
        return by_side

    def cases(self, edit: Edit, size: int, purpose: str = "", answer: str | None = None) -> list[DrawnCase]:
        """Up to so many distinct cases, with equally many for each answer while they last, or only for this one."""
        draw = random.Random(f"{self.seed} {purpose} {edit.test_name} {edit.cue.spec}")
        seen: set[tuple[Row, Row]] = set()

        def cases_of(rows: Iterable[int]) -> Iterator[DrawnCase]:
            for row in rows:
                case = edit.case(self.rows[row], draw)
                if not case or case.after == case.before or (case.before, case.after) in seen:
                    continue
                if any(map(str.strip, case.after)):
                    seen.add((case.before, case.after))
                    yield DrawnCase(row, case._replace(before=edited_like(self.rows[row], case.before)))

        shuffled_rows = draw.sample(range(len(self.rows)), len(self.rows))
        if not edit.uses_rows:
            return list(islice(cases_of([0] * 4 * size), size))
        if not edit.keeps_label and not edit.replaces_a_text:  # it breaks a match, so it needs one
            matches_first = sorted(shuffled_rows, key=lambda row: self.examples.labels[row] != self.match)
            drawn = list(islice(cases_of(matches_first), size))
            answers_before = self.answers.labels([case.before for _, case in drawn])
            return list(compress(drawn, (given == self.match_name for given in answers_before)))
        rows_by_answer = defaultdict(list)
        for row in shuffled_rows:
            if answer in (None, self.answer(row)):
                rows_by_answer[self.answer(row)].append(row)
        return list(islice(in_turn(map(cases_of, rows_by_answer.values())), size))

    def controls(self, edit: Edit, drawn: DrawnCase, size: int) -> list[Row]:
        """Of several, those that touch the least meaningful words. One that deletes "terrible" would hide a cue."""
        case = drawn.case
        candidates: list[Row | None] = [case.control]
        if edit.has_many_controls:
            draw = random.Random(f"{self.seed} {drawn.row}")
            candidates += [edit.control(case.before, draw) for _ in range(size + _SPARE_CONTROLS - 1)]
        distinct = [row for row in dict.fromkeys(candidates) if row and row not in (case.before, case.after)]

        def strongest_changed_word(control: Row) -> float:
            changed = " ".join(map(_difference, case.before, control))
            return max([_NEUTRAL_Z, *(self._strengths.get(word, 0) for word in words(changed))])

        return sorted(distinct, key=strongest_changed_word)[:size]

    @cached_property
    def _strengths(self) -> dict[str, float]:
        """Each phrase's largest z-score."""
        strengths: dict[str, float] = {}
        for view, z_scores in zip(self.survey.text_views, self.associations, strict=True):
            phrases = [feature.key for feature in view.features]
            strengths.update(zip(phrases, np.abs(z_scores).max(1).tolist(), strict=True))
        return strengths


def in_turn(groups: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """The first item of each group, then the second of each, and so on."""
    for items in zip_longest(*groups):
        yield from (item for item in items if item is not None)


def _difference(original: str, edited: str) -> str:
    """What each has between their common start and their common end, in whole words."""
    original_words = original.split(" ")
    edited_words = edited.split(" ")
    start = _common_prefix_length(original_words, edited_words)
    end = _common_prefix_length(original_words[start:][::-1], edited_words[start:][::-1])
    return " ".join(original_words[start : len(original_words) - end] + edited_words[start : len(edited_words) - end])


def _common_prefix_length(first: list[str], second: list[str]) -> int:
    for length, (first_word, second_word) in enumerate(zip(first, second, strict=False)):
        if first_word != second_word:
            return length
    return min(len(first), len(second))
