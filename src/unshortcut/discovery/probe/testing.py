"""One test: whether an edit of a cue moves more answers than its controls do, on the same rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, compress, islice, pairwise
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import stats

from unshortcut.discovery.probe.answers import Answers, Change
from unshortcut.discovery.probe.sample import DrawnCase, Sample
from unshortcut.edits.base import Case, Edit, Row
from unshortcut.evaluation.intervals import wilson
from unshortcut.records import Direction, ProbeExample, ProbeTest

SIGNIFICANCE = 0.02  # the chance that any test of a probe stands out by luck
_WRONG_LABELS = 0.15  # up to this share of the edits that should break a match do not
_MOST_SURVIVING = 0.8  # up to this share of an honest model's answers survive when one text of a pair is replaced
_LEAST_RATIO = 1.5  # of an edit's moves to its controls'. With many rows, a trifling excess would be significant
_PROMISING_P_VALUE = 0.3
_PROMISING_RATE = 0.03
_MOST_CONTROLS = 24  # of one row
_BATCH = 20  # rows whose controls are scored before a test may stop
_EARLY_LOOKS = (0.25, 0.5)  # shares of a repeated test's rows, after which it stops if it is significant
_FEWEST_EARLY = 20  # rows
_EARLY_WEIGHT = 0.05  # of such a look's significance level, against that of a look at all the rows
_EXAMPLES = 3
_ALL = ""  # the name of the group that has every row


class EditedRow(NamedTuple):
    """What the edit and its controls did to one row."""

    drawn: DrawnCase
    change: Change
    flipped: bool
    moved: bool
    control_rows: list[Row]
    controls: list[Change]  # filled in when they are scored


Group = Sequence[EditedRow]


def matched_p_value(moved: Sequence[bool], controls_moved: Sequence[Sequence[bool]]) -> float:
    """The chance of so many moves, if each row's edit were just another of its controls.

    With one control for each row, this is McNemar's exact test.
    """
    distribution = np.ones(1)  # of the number of moves
    for row_moved, row_controls in zip(moved, controls_moved, strict=True):
        chance = (row_moved + sum(row_controls)) / (1 + len(row_controls))
        if chance:
            distribution = np.convolve(distribution, [1 - chance, chance])
    return min(float(distribution[sum(moved) :].sum()), 1.0)


class Test:
    """It is judged on all its rows, and on those of each answer: a cue may switch off one rare class.

    `comparisons` is always the factor of Bonferroni's correction, over all the tests of the probe.
    """

    def __init__(self, edit: Edit, sample: Sample, answers: Answers, size: int) -> None:
        self.edit = edit
        self.sample = sample
        self.answers = answers
        self.rows = self._edit_rows(sample.cases(edit, size), controls=1)
        self.groups = self._grouped_by_answer()
        self._unfinished: Group | None = None  # the group that an early look is judged on

    @property
    def comparisons(self) -> float:
        """Its part of that factor: one for each group, one for a repeat, and a little for its early looks."""
        return len(self.groups) + 1 + _EARLY_WEIGHT * len(_EARLY_LOOKS)

    def compare(self, size: int, comparisons: float, *, may_repeat: bool) -> None:
        """Score the controls. Where a test is promising but not significant, repeat its best group with more rows."""

        def is_open() -> bool:
            if self._significant_groups(comparisons):
                return True
            return may_repeat and any(map(self._is_promising, self.groups.values()))

        self._score_controls(self.rows, is_open)
        if not may_repeat or not self.rows or not self.edit.keeps_label or self._significant_groups(comparisons):
            return
        best = min(self.groups, key=lambda name: self._p_value(self.groups[name]))
        if self._is_promising(self.groups[best]):
            self.groups[best] = self._repeat(best, size, comparisons) or self.groups[best]

    def record(self, artefact: str | None, comparisons: float) -> ProbeTest:
        edit = self.edit
        significant = self._significant_groups(comparisons)
        reported = significant or [self.rows]
        flips = sum(row.flipped for row in self.rows)
        control_flips = [row.controls[0].flipped for row in self.rows if row.controls]
        p_values = [comparisons * self._p_value(group) for group in self.groups.values() if self._is_complete(group)]
        return {
            "name": f"{edit.span}: {edit.test_name}",
            "cue": edit.cue.spec,
            "span": edit.span,
            "edit": edit.test_name,
            "column": None if edit.side is None else self.sample.examples.columns.texts[edit.side],
            "artefact": artefact,
            "should_change": not edit.keeps_label,
            "replaces_a_text": edit.replaces_a_text,
            "rows": len(self.rows),
            "flip_rate": flips / max(len(self.rows), 1),
            "interval": wilson(flips, len(self.rows)),
            "control_flip_rate": sum(control_flips) / max(len(control_flips), 1),
            "directions": self._directions(significant),
            "worst_rate": max(map(_moved_rate, reported)),
            "p_value": min([1.0, *p_values]),
            "stands_out": bool(significant),
            "answers_after": dict(Counter(row.change.after for row in self.rows)),
            "examples": self._examples(reported),
        }

    def _grouped_by_answer(self) -> dict[str, Group]:
        if self.edit.replaces_a_text:  # an honest model's "no match" survives any other text
            return {_ALL: self.rows}
        starts_from_sampled_row = self.edit.uses_rows and self.edit.keeps_label
        groups = defaultdict(list)
        for row in self.rows:
            answer = self.sample.answer(row.drawn.row) if starts_from_sampled_row else row.change.before
            groups[answer].append(row)
        if len(groups) > 1:
            groups[_ALL] = self.rows
        return dict(groups)

    def _repeat(self, name: str, size: int, comparisons: float) -> Group:
        """On new cases, each with more controls. It stops early once it is significant."""
        answer = name if name != _ALL and self.edit.uses_rows else None
        cases = self.sample.cases(self.edit, 2 * size, "again", answer)
        controls = min(4 * size // max(len(cases), 1), _MOST_CONTROLS)
        early_ends = [int(share * len(cases)) for share in _EARLY_LOOKS]
        early_ends = [end for end in early_ends if end >= _FEWEST_EARLY]
        group: list[EditedRow] = []
        is_significant = partial(self._is_significant, group, comparisons)
        for start, end in pairwise([0, *early_ends, len(cases)]):
            for row in self._edit_rows(cases[start:end], controls):
                if self.edit.uses_rows or name in (_ALL, row.change.before):
                    group.append(row)
            self._unfinished = group if end < len(cases) else None
            self._score_controls([row for row in group if not row.controls], is_significant)
            if is_significant():
                break
        return group

    def _score_controls(self, rows: Group, is_open: Callable[[], bool]) -> None:
        """Stop once the test would fail even if no other control moved. That can change no outcome."""
        for start in range(0, len(rows), _BATCH):
            if start and not is_open():
                return
            batch = rows[start : start + _BATCH]
            pairs = [(row.drawn.case.before, control) for row in batch for control in row.control_rows]
            changes = iter(self.answers.changes(pairs))
            for row in batch:
                row.controls.extend(islice(changes, len(row.control_rows)))

    def _edit_rows(self, cases: Sequence[DrawnCase], controls: int) -> list[EditedRow]:
        """A case that has no control is left out."""
        control_rows = [self.sample.controls(self.edit, drawn, controls) for drawn in cases]
        cases = list(compress(cases, control_rows))
        changes = self.answers.changes([(case.before, case.after) for _, case in cases])
        failures = self._failures([case for _, case in cases], changes)
        rows = []
        for drawn, change, fails, row_controls in zip(
            cases, changes, failures, filter(None, control_rows), strict=True
        ):
            flipped = fails and (change.flipped or not self.edit.keeps_label)
            rows.append(EditedRow(drawn, change, flipped, fails, row_controls, []))
        return rows

    def _failures(self, cases: Sequence[Case], changes: Sequence[Change]) -> list[bool]:
        """Whether the model did what an honest one would not: it moved, or it stayed where it should have moved."""
        if self.edit.replaces_a_text:
            return [not change.moved for change in changes]
        if not self.edit.keeps_label:
            return [change.after == self.sample.match_name for change in changes]
        # A move counts only if the same edit, made in another way, agrees.
        moved = [index for index, change in enumerate(changes) if change.moved]
        other_ways = []
        for index in moved:
            case = cases[index]
            other_ways.append((case.before, self.edit.another_way(case.before) or case.after))
        failures = [False] * len(cases)
        for index, other_change in zip(moved, self.answers.changes(other_ways), strict=True):
            failures[index] = _agree(changes[index], other_change)
        return failures

    def _p_value(self, group: Group) -> float:
        moved = [row.moved for row in group]
        if not self.edit.keeps_label:
            honest_rate = _MOST_SURVIVING if self.edit.replaces_a_text else _WRONG_LABELS
            return float(stats.binom.sf(sum(moved) - 1, len(moved), honest_rate))
        # A control that is not yet scored counts as unmoved, which gives the lowest p-value that can still come.
        controls = [[control.moved for control in row.controls] or [False] * len(row.control_rows) for row in group]
        p_value = matched_p_value(moved, controls)
        return p_value / _EARLY_WEIGHT if group is self._unfinished else p_value

    def _is_complete(self, group: Group) -> bool:
        """Whether every control that its p-value needs has been scored."""
        return not self.edit.keeps_label or all(row.controls for row in group)

    def _is_promising(self, group: Group) -> bool:
        return self._p_value(group) < _PROMISING_P_VALUE and _moved_rate(group) > _PROMISING_RATE

    def _is_significant(self, group: Group, comparisons: float) -> bool:
        if self.edit.keeps_label and _moved_rate(group) < _LEAST_RATIO * _control_rate(group, attrgetter("moved")):
            return False
        return comparisons * self._p_value(group) < SIGNIFICANCE

    def _significant_groups(self, comparisons: float) -> list[Group]:
        return [group for group in self.groups.values() if self._is_significant(group, comparisons)]

    def _directions(self, significant: list[Group]) -> list[Direction]:
        """The significant ones first, and then by their flips."""

        def rank(direction: Direction) -> tuple[bool, float, float]:
            is_significant = any(self.groups[direction["before"]] is group for group in significant)
            return is_significant, direction["flip_rate"], direction["moved_rate"]

        directions = [_direction(name, group) for name, group in self.groups.items() if name != _ALL]
        return sorted(directions, key=rank, reverse=True)

    def _examples(self, groups: Sequence[Group]) -> list[ProbeExample]:
        """The shortest flips, and no text twice."""
        distinct = {}
        for row in chain.from_iterable(groups):
            if row.moved:
                distinct[row.drawn.row if self.edit.uses_rows else id(row)] = row
        ranked = sorted(distinct.values(), key=lambda row: (not row.flipped, len("".join(row.drawn.case.after))))
        return [self._example(row) for row in ranked[:_EXAMPLES]]

    def _example(self, row: EditedRow) -> ProbeExample:
        example = ProbeExample(
            line=int(self.sample.examples.lines[row.drawn.row]) if self.edit.uses_rows else None,
            before=list(row.drawn.case.before),
            after=list(row.drawn.case.after),
            answer_before=row.change.before,
            answer_after=row.change.after,
        )
        if not row.flipped:
            example["score_change"] = row.change.score_change
        return example


def _agree(first: Change, second: Change) -> bool:
    """Whether the second moves the model the same way."""
    has_same_new_answer = first.flipped and first.after == second.after
    return second.moved and bool(has_same_new_answer or first.shifts @ second.shifts > 0)


def _moved_rate(group: Group) -> float:
    return sum(row.moved for row in group) / max(len(group), 1)


def _control_rate(group: Group, counts: Callable[[Change], bool]) -> float:
    """The share of the controls that count. One that is not yet scored does not."""
    return sum(fmean(map(counts, row.controls)) for row in group if row.controls) / max(len(group), 1)


def _direction(before: str, group: Group) -> Direction:
    new_answers = Counter(row.change.after for row in group if row.flipped)
    return {
        "before": before,
        "after": max(new_answers, key=new_answers.__getitem__, default=None),
        "rows": len(group),
        "flip_rate": new_answers.total() / len(group),
        "moved_rate": _moved_rate(group),
        "control_flip_rate": _control_rate(group, attrgetter("flipped")),
        "control_moved_rate": _control_rate(group, attrgetter("moved")),
    }
