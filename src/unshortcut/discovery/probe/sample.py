"""The rows that a probe edits, and the cases that it makes of them."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, compress, count, islice, repeat, zip_longest
from operator import ne
from statistics import mean
from typing import NamedTuple

import numpy as np

from unshortcut.cues.matcher import words
from unshortcut.data import Examples, copies
from unshortcut.data.chats import edited_like
from unshortcut.data.label_sets import rarest_labels
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.probe.answers import NO_LABEL, Answers
from unshortcut.discovery.survey import Survey
from unshortcut.edits.base import Case, Edit, Row
from unshortcut.edits.pairs.edits import PairEdit
from unshortcut.edits.pairs.table import find_match_class
from unshortcut.evaluation.predictions import Predictor

_MOST_TEXTS = 1000
_SEARCHED = 5  # times as many are read where nearly all get one answer
_MOST_DRAWN = 20_000
_LONG = 40  # words. The longer the texts, the fewer are read
_SPARE_CONTROLS = 3


class Drawn(NamedTuple):
    row: int
    case: Case


class Sample:
    """Its rows are labelled with the model's answers; where that is several labels, with the rarest."""

    def __init__(self, model: Predictor, table: Examples, test_rows: int, seed: int) -> None:
        self.seed = seed
        # A text that went viral would otherwise count as many, and its words as a template.
        drawn = np.random.default_rng(seed).permutation(len(table))[: max(_MOST_DRAWN, 3 * _SEARCHED * test_rows)]
        order = drawn[copies.distinct_rows(table.take(drawn))]
        self.copies = len(drawn) - len(order)
        length = max(mean(len(" ".join(row).split()) for row in table.take(order[:200]).rows()) / _LONG, 1)
        examples = table.take(order[: max(int(_MOST_TEXTS / length), 3 * test_rows)])
        self.answers = Answers(model, examples)
        if len(examples) - max(Counter(self.answers.labels(examples.rows())).values()) < test_rows:
            examples = table.take(order[: _SEARCHED * len(examples)])
        self.rows = examples.rows()
        probabilities, given = self.answers(self.rows)
        self.logits = self.answers.logits(probabilities)
        rarest = np.where(given.any(1), rarest_labels(given), len(model.classes))
        self.examples = examples.relabelled(rarest, [*model.classes, *[NO_LABEL][: int(not given.any(1).all())]])
        self.match = find_match_class(self.examples) if model.task.exclusive else None

    def answer(self, row: int) -> str:
        return self.examples.classes[int(self.examples.labels[row])]

    @cached_property
    def survey(self) -> Survey:
        return Survey(Audit(self.examples))

    @cached_property
    def associations(self) -> list[np.ndarray]:
        """For each side, the z-score of each phrase with each class's logit: [phrases, classes]."""
        centred, found = (self.logits - self.logits.mean(0)) / (self.logits.std(0) + 1e-3), []
        for view in self.survey.text_views:
            counts = view.matrix.sum(0)
            found.append(
                view.matrix.T @ centred / np.sqrt(np.maximum(counts * (1 - counts / len(centred)), 1))[:, None]
            )
        return found

    def cases(self, edit: Edit, size: int, purpose: str = "", answer: str | None = None) -> list[Drawn]:
        """Up to so many distinct cases, with equally many for each answer while they last, or only for this one."""
        draw, seen = random.Random(f"{self.seed} {purpose} {edit.test_name} {edit.cue.spec}"), set()

        def made(rows: Iterable[int]) -> Iterator[Drawn]:
            for row in rows:
                case = edit.case(self.rows[row], draw)
                if case and case.after != case.before and case[:2] not in seen and any(map(str.strip, case.after)):
                    seen.add(case[:2])
                    yield Drawn(row, case._replace(before=edited_like(self.rows[row], case.before)))

        order = draw.sample(range(len(self.rows)), len(self.rows))
        if not edit.uses_rows:
            return list(islice(made(repeat(0, 4 * size)), size))
        if isinstance(edit, PairEdit) and not edit.keeps_label:  # only a match can be broken
            drawn = list(islice(made(sorted(order, key=lambda row: self.examples.labels[row] != self.match)), size))
            said = self.answers.labels([case.before for _, case in drawn])
            return [
                one for one, given in zip(drawn, said, strict=True) if given == self.examples.classes[self.match or 0]
            ]
        by_answer = defaultdict(list)
        for row in order:
            by_answer[self.answer(row)].append(row)
        in_turn = zip_longest(*(made(rows) for own, rows in by_answer.items() if answer in (None, own)))
        return list(islice(filter(None, chain.from_iterable(in_turn)), size))

    def controls(self, edit: Edit, drawn: Drawn, size: int) -> list[Row]:
        """Of several, those that touch the least meaningful words. One that deletes "terrible" would hide a cue."""
        (before, after, first), draw = drawn.case, random.Random(f"{self.seed} {drawn.row}")
        more = (edit.control(before, draw) for _ in range(size + _SPARE_CONTROLS - 1 if edit.has_many_controls else 0))
        distinct = [row for row in dict.fromkeys([first, *more]) if row and row not in (before, after)]

        def meaning(row: Row) -> float:
            changed = " ".join(map(_difference, before, row))
            return max([2, *(self._strengths.get(word, 0) for word in words(changed))])

        return sorted(distinct, key=meaning)[:size]

    @cached_property
    def _strengths(self) -> dict[str, float]:
        return {
            feature.key: strength
            for view, scores in zip(self.survey.text_views, self.associations, strict=True)
            for feature, strength in zip(view.features, np.abs(scores).max(1).tolist(), strict=True)
        }


def _difference(first: str, second: str) -> str:
    """What each has between their common start and their common end, in whole words."""
    ours, theirs = first.split(" "), second.split(" ")
    start = next(compress(count(), map(ne, ours, theirs)), min(len(ours), len(theirs)))
    end = next(
        compress(count(), map(ne, ours[start:][::-1], theirs[start:][::-1])), min(len(ours), len(theirs)) - start
    )
    return " ".join(ours[start : len(ours) - end] + theirs[start : len(theirs) - end])
