"""One test: whether an edit of a cue moves more answers than its controls do, on the same rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import islice, pairwise
from statistics import mean
from typing import NamedTuple

import numpy as np
from scipy import stats

from unshortcut.discovery.probe.answers import Answers, Change
from unshortcut.discovery.probe.sample import Drawn, Sample
from unshortcut.edits.base import Case, Edit, Row
from unshortcut.edits.one_text import ReplaceOtherText
from unshortcut.evaluation.intervals import wilson
from unshortcut.records import Direction, ProbeExample, ProbeTest

SIGNIFICANCE = 0.02  # the chance that any test of a probe stands out by luck
_WRONG_LABELS = 0.15  # up to this share of the edits that should break a match do not
_MOST_SURVIVING = 0.8  # up to this share of an honest model's answers survive when one text of a pair is replaced
_LEAST_RATIO = 1.5  # of an edit's moves to its controls'. With many rows, a trifling excess would be significant
_PROMISING_P, _PROMISING_RATE = 0.3, 0.03
_MOST_CONTROLS = 24  # of one row
_BATCH = 20  # rows whose controls are scored before a test may stop
_EARLY_LOOKS = (0.25, 0.5)  # shares of a repeated test's rows, after which it stops if it is sure
_FEWEST_EARLY = 20  # rows
_EARLY_WEIGHT = 0.05  # of such a look's significance level, against that of a look at all the rows
_ALL = ""


class Trial(NamedTuple):
    """What the edit and its controls did to one row."""

    drawn: Drawn
    change: Change
    flipped: bool
    moved: bool
    control_rows: list[Row]
    controls: list[Change]  # filled in when they are scored


def matched_p_value(moved: Sequence[bool], controls: Sequence[Sequence[bool]]) -> float:
    """The chance of so many moves, if each row's edit were just another of its controls.

    With one control for each row, this is McNemar's exact test.
    """
    chances = [(own + sum(others)) / (1 + len(others)) for own, others in zip(moved, controls, strict=True)]
    counts = reduce(np.convolve, ([1 - chance, chance] for chance in chances if chance), np.ones(1))
    return min(float(counts[sum(moved) :].sum()), 1.0)


class Test:
    """It is judged on all its rows, and on those of each answer: a cue may switch off one rare class."""

    def __init__(self, edit: Edit, sample: Sample, answers: Answers, size: int) -> None:
        self.edit, self.sample, self.answers = edit, sample, answers
        self.trials = self._tried(sample.cases(edit, size), 1)
        self.groups: dict[str, list[Trial]] = defaultdict(list)
        for trial in self.trials:
            is_own_row = edit.uses_rows and edit.keeps_label
            self.groups[sample.answer(trial.drawn.row) if is_own_row else trial.change.before].append(trial)
        if isinstance(edit, ReplaceOtherText):  # an honest model's "no match" survives any other text
            self.groups = {_ALL: self.trials}
        elif len(self.groups) > 1:
            self.groups[_ALL] = self.trials
        self._cut_short: Sequence[Trial] | None = None  # the group that an early look is judged on

    @property
    def comparisons(self) -> float:
        """Its weight in Bonferroni's correction: one for each group, one for a repeat, and its early looks."""
        return len(self.groups) + 1 + _EARLY_WEIGHT * len(_EARLY_LOOKS)

    def compare(self, size: int, comparisons: float, *, may_repeat: bool) -> None:
        """Score the controls. Where a test is promising but not sure, repeat its best group with more of both."""

        def is_open(trials: Sequence[Trial]) -> bool:
            return self._is_sure(trials, comparisons) or (may_repeat and self._is_promising(trials))

        self._score_controls(self.trials, lambda: any(map(is_open, self.groups.values())))
        if not may_repeat or not self.trials or not self.edit.keeps_label or self._sure(comparisons):
            return
        name = min(self.groups, key=lambda name: self._p_value(self.groups[name]))
        if self._is_promising(trials := self.groups[name]):
            self.groups[name] = self._repeated(name, size, comparisons) or trials

    def _repeated(self, name: str, size: int, comparisons: float) -> list[Trial]:
        answer = name if name != _ALL and self.edit.uses_rows else None
        cases = self.sample.cases(self.edit, 2 * size, "again", answer)
        controls = min(4 * size // max(len(cases), 1), _MOST_CONTROLS)
        early = [end for share in _EARLY_LOOKS if (end := int(share * len(cases))) >= _FEWEST_EARLY]
        again: list[Trial] = []
        is_sure = partial(self._is_sure, again, comparisons)
        for start, end in pairwise([0, *early, len(cases)]):
            tried = self._tried(cases[start:end], controls)
            again += [one for one in tried if self.edit.uses_rows or name in (_ALL, one.change.before)]
            self._cut_short = again if end < len(cases) else None
            self._score_controls([one for one in again if not one.controls], is_sure)
            if is_sure():
                break
        return again

    def _score_controls(self, trials: Sequence[Trial], is_open: Callable[[], bool]) -> None:
        """Stop once the test would fail even if no other control moved. That can change no outcome."""
        for start in range(0, len(trials), _BATCH):
            if start and not is_open():
                return
            batch = trials[start : start + _BATCH]
            pairs = [(trial.drawn.case.before, row) for trial in batch for row in trial.control_rows]
            changes = iter(self.answers.changes(pairs))
            for trial in batch:
                trial.controls.extend(islice(changes, len(trial.control_rows)))

    def record(self, artefact: str | None, comparisons: float) -> ProbeTest:
        edit, size, sure = self.edit, len(self.trials), self._sure(comparisons)
        flips = sum(trial.flipped for trial in self.trials)
        controls = [trial.controls[0].flipped for trial in self.trials if trial.controls]
        shown = {
            trial.drawn.row if edit.uses_rows else id(trial): trial
            for trials in sure or [self.trials]
            for trial in trials
            if trial.moved
        }
        whole = [own for own in self.groups.values() if not edit.keeps_label or all(one.controls for one in own)]
        shortest = sorted(shown.values(), key=lambda trial: (not trial.flipped, len("".join(trial.drawn.case.after))))
        directions = [_direction(name, trials) for name, trials in self.groups.items() if name != _ALL]
        return {
            "name": f"{edit.span}: {edit.test_name}",
            "cue": edit.cue.spec,
            "span": edit.span,
            "edit": edit.test_name,
            "column": None if edit.side is None else self.sample.examples.columns.texts[edit.side],
            "artefact": artefact,
            "should_change": not edit.keeps_label,
            "replaces_a_text": isinstance(edit, ReplaceOtherText),
            "rows": size,
            "flip_rate": flips / max(size, 1),
            "interval": wilson(flips, size),
            "control_flip_rate": sum(controls) / max(len(controls), 1),
            "directions": sorted(
                directions,
                key=lambda one: (self.groups[one["before"]] not in sure, -one["flip_rate"], -one["moved_rate"]),
            ),
            "worst_rate": max(map(_moved, sure or [self.trials])),
            "p_value": min([1.0, *(comparisons * self._p_value(trials) for trials in whole)]),
            "stands_out": bool(sure),
            "answers_after": dict(Counter(trial.change.after for trial in self.trials)),
            "examples": list(map(self._example, shortest[:3])),
        }

    def _tried(self, cases: Sequence[Drawn], controls: int) -> list[Trial]:
        made = [(drawn, rows) for drawn in cases if (rows := self.sample.controls(self.edit, drawn, controls))]
        changes = self.answers.changes([(drawn.case.before, drawn.case.after) for drawn, _ in made])
        outcomes = self._outcomes([drawn.case for drawn, _ in made], changes)
        return [
            Trial(drawn, change, flipped, moved, rows, [])
            for (drawn, rows), change, (flipped, moved) in zip(made, changes, outcomes, strict=True)
        ]

    def _outcomes(self, cases: Sequence[Case], changes: Sequence[Change]) -> list[tuple[bool, bool]]:
        """Whether each flipped, and whether it moved. A move counts if the same edit, made another way, agrees."""
        if isinstance(self.edit, ReplaceOtherText):
            return [(not change.moved, not change.moved) for change in changes]
        if not self.edit.keeps_label:
            match = self.sample.examples.classes[self.sample.match or 0]
            return [(change.after == match, change.after == match) for change in changes]
        moved = [at for at, change in enumerate(changes) if change.moved]
        again = [(cases[at].before, self.edit.another_way(cases[at].before) or cases[at].after) for at in moved]
        outcomes = [(False, False)] * len(cases)
        for at, second in zip(moved, self.answers.changes(again), strict=True):
            first = changes[at]
            if second.moved and (first.shifts @ second.shifts > 0 or first.after == second.after != first.before):
                outcomes[at] = first.flipped, True
        return outcomes

    def _p_value(self, trials: Sequence[Trial]) -> float:
        moved = [trial.moved for trial in trials]
        if not self.edit.keeps_label:
            honest_rate = _MOST_SURVIVING if isinstance(self.edit, ReplaceOtherText) else _WRONG_LABELS
            return float(stats.binom.sf(sum(moved) - 1, len(moved), honest_rate))
        # A control that is not yet scored counts as unmoved, which gives the lowest p-value that can still come.
        controls = [[own.moved for own in trial.controls] or [False] * len(trial.control_rows) for trial in trials]
        return matched_p_value(moved, controls) / (_EARLY_WEIGHT if trials is self._cut_short else 1)

    def _is_promising(self, trials: Sequence[Trial]) -> bool:
        return self._p_value(trials) < _PROMISING_P and _moved(trials) > _PROMISING_RATE

    def _is_sure(self, trials: Sequence[Trial], comparisons: float) -> bool:
        """With Bonferroni's correction."""
        is_large = not self.edit.keeps_label or _moved(trials) >= _LEAST_RATIO * _control_rates(trials)[1]
        return is_large and comparisons * self._p_value(trials) < SIGNIFICANCE

    def _sure(self, comparisons: float) -> list[list[Trial]]:
        return [trials for trials in self.groups.values() if self._is_sure(trials, comparisons)]

    def _example(self, trial: Trial) -> ProbeExample:
        example = ProbeExample(
            line=int(self.sample.examples.lines[trial.drawn.row]) if self.edit.uses_rows else None,
            before=list(trial.drawn.case.before),
            after=list(trial.drawn.case.after),
            answer_before=trial.change.before,
            answer_after=trial.change.after,
        )
        if not trial.flipped:
            example["score_change"] = trial.change.score_change
        return example


def _moved(trials: Sequence[Trial]) -> float:
    return mean(trial.moved for trial in trials) * 1.0 if trials else 0.0


def _control_rates(trials: Sequence[Trial]) -> tuple[float, float]:
    """Of flips and of moves. A control that is not yet scored counts as neither."""
    flips = sum(mean(control.flipped for control in trial.controls) for trial in trials if trial.controls)
    moves = sum(mean(control.moved for control in trial.controls) for trial in trials if trial.controls)
    return flips / max(len(trials), 1), moves / max(len(trials), 1)


def _direction(before: str, trials: Sequence[Trial]) -> Direction:
    control_flip_rate, control_moved_rate = _control_rates(trials)
    after = Counter(trial.change.after for trial in trials if trial.flipped)
    return {
        "before": before,
        "after": max(after, key=after.__getitem__, default=None),
        "rows": len(trials),
        "flip_rate": after.total() / len(trials),
        "moved_rate": _moved(trials),
        "control_flip_rate": control_flip_rate,
        "control_moved_rate": control_moved_rate,
    }
