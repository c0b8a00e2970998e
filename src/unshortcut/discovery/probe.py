"""Probe a model: edit cues in and out of texts, and count the answers that flip. It needs no labels."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, cycle, islice
from statistics import mean

import numpy as np
from scipy import stats

from unshortcut import log
from unshortcut.arrays import Floats
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Overlap, TermList
from unshortcut.cues.kinds.terms import LISTS
from unshortcut.cues.matcher import words
from unshortcut.data import Examples
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.candidates import Candidate, find_candidates
from unshortcut.discovery.survey import Survey
from unshortcut.edits.base import Case, Edit, Row
from unshortcut.edits.pairs.edits import PairEdit
from unshortcut.edits.pairs.lexicon import ENGLISH
from unshortcut.edits.pairs.table import find_match_class
from unshortcut.edits.registry import edits_against
from unshortcut.edits.terms import SwapTerms
from unshortcut.evaluation.predictions import Predictor
from unshortcut.records import ProbeExample, ProbeResult, ProbeTest

FEWEST_ROWS = 20  # a test on fewer can find a fault, and never clears a model
_MOST_TEXTS = 1000
_SCREENING_ROWS = 8
_MOST_ARTEFACTS = 5  # of the phrases that are screened, so many are tested
_MOST_WORDS = 3
_LONG = 40  # words. The longer the texts, the fewer are read
_SIGNIFICANCE = 0.01
_OVERRIDING = 0.9  # an honest word adds to what a text says, and does not settle nearly every answer by itself
_WRONG_LABELS = 0.15  # up to this share of the edits that should break a match do not
_MEANING_WEIGHT = 0.25  # in the ranking


class Answers:
    """A model's answers, each asked for once."""

    def __init__(self, model: Predictor, like: Examples) -> None:
        self.model, self._like = model, like
        self._known: dict[Row, Floats] = {}

    def probabilities(self, rows: Sequence[Row]) -> Floats:
        if new := [row for row in dict.fromkeys(rows) if row not in self._known]:
            with log.reporting(quiet=True, nested=True):
                self._known.update(zip(new, self.model.predict_proba(self._like.with_rows(new)), strict=True))
        size = len(self.model.classes)  # a function may name new classes as it goes
        return np.array([np.pad(self._known[row], (0, size - len(self._known[row]))) for row in rows]).reshape(-1, size)

    def __call__(self, rows: Sequence[Row]) -> list[str]:
        if not rows:
            return []
        given = self.model.task.decide(self.probabilities(rows))
        return [", ".join(compress(self.model.classes, flags)) or "(no label)" for flags in given]


class Probe:
    """The tests for one model and table. `run` can also put another model through the same ones."""

    def __init__(
        self, model: Predictor, examples: Examples, rows: int = 100, seed: int = 0, *, hide_phrases: bool = False
    ) -> None:
        self.hide_phrases = hide_phrases
        order = np.random.default_rng(seed).permutation(len(examples))
        length = max(mean(len(" ".join(row).split()) for row in examples.take(order[:200]).rows()) / _LONG, 1)
        sample = examples.take(order[: max(int(_MOST_TEXTS / length), 3 * rows)])
        self.total, self.size, self.seed, self.answers = len(examples), rows, seed, Answers(model, sample)
        self.rows = sample.rows()
        self.probabilities = self.answers.probabilities(self.rows)
        self.examples = sample.relabelled(self.probabilities.argmax(1), model.classes)
        self.match = find_match_class(self.examples) if model.task.exclusive else None
        self.planned: list[tuple[Edit, str | None]] = []  # each with why its cue is likely an artefact
        self.untested: list[str] = []
        self.named: Sequence[Cue] = ()

    def plan(
        self,
        cues: Sequence[Cue] = (),
        keep: Sequence[Cue] = (),
        *,
        only_named: bool = False,
        only_artefacts: bool = False,
    ) -> None:
        self.named = cues
        named = edits_against(cues, self.examples, "probe")
        planned: list[tuple[Edit, str | None]] = [(edit, edit.cue.form or "named") for edit in named]
        if not only_named:
            found = find_candidates(Survey(Audit(self.examples)), self.probabilities, named)
            planned += [(edit, one.artefact) for one in self._screened(found, keep) for edit in self._of_span(one)]
            general = edits_against([cue for cue in self._general_cues() if cue not in cues], self.examples, "probe")
            planned += [(edit, edit.cue.form or "negation") for edit in general]
        self.planned = [(edit, why) for edit, why in planned if edit.cue not in keep and (why or not only_artefacts)]
        tested = {edit.cue for edit, _ in self.planned}
        self.untested += [f"{cue.spec}: no edit of these texts tests it." for cue in cues if cue not in tested]

    def _general_cues(self) -> list[Cue]:
        cues = [cue for cue in Audit(self.examples).cues if cue != Overlap() or self.match is not None]
        parts = [word for row in self.rows[:200] for text in row for word in words(text)]
        if sum(word in ENGLISH for word in parts) > 0.1 * len(parts):
            cues += map(TermList, LISTS)
        else:
            self.untested.append("The built-in lists are in English, and these texts are not.")
        if self.match is None and self.examples.pairs is not None:
            self.untested.append("Word overlap, order and negation: no answer of the model means that two texts match.")
        return cues

    def run(self, name: str, model: Predictor | None = None) -> ProbeResult:
        answers = self.answers if model is None else Answers(model, self.examples)
        tests, thin = [], []
        with log.progress("Probing", len(self.planned)) as advance:
            for edit, artefact in self.planned:
                size = self.size if artefact else max(self.size // 2, FEWEST_ROWS)
                test = self._test(edit, artefact, self._cases(edit, size), answers)
                if test["rows"] >= FEWEST_ROWS or test["stands_out"]:
                    tests.append(test)
                else:
                    thin.append(test)
                advance(1)
        for span in dict.fromkeys(test["span"] for test in tests if test["artefact"] is None and _overrides(test)):
            for test in tests:
                test["artefact"] = "overrides the text" if test["span"] == span else test["artefact"]
        tests.sort(key=_worry, reverse=True)
        untested = [
            *self.untested,
            *_too_few([test for test in thin if not self.hide_phrases or test["cue"].startswith("list:")]),
        ]
        if len(self.rows) < self.total:
            untested.append(f"{self.total - len(self.rows):,} of the {self.total:,} rows: a random sample was used.")
        untested.append("Any cue that these texts lack, or that is not a word, a span, a listed term or a style.")
        said = answers(self.rows)
        result: ProbeResult = {
            "format": 1, "model": name, "table": self.examples.name, "rows": len(self.rows),
            "answers": {label: said.count(label) for label in dict.fromkeys(said)},
            "outcome": "nothing found", "sentence": "", "tests": tests, "not_tested": untested,
            "untested_cues": [cue.spec for cue in self.named if cue.spec not in {test["cue"] for test in tests}],
            "next": None,
        }  # fmt: skip
        if findings(result):
            result["outcome"] = "relies on a cue"
        elif len(set(self.rows)) < 2 * FEWEST_ROWS:
            result["outcome"] = "too few rows"
        return result

    def _of_span(self, candidate: Candidate) -> list[Edit]:
        return [edit for edit in edits_against([candidate.cue], self.examples, "probe") if edit.side == candidate.side]

    def _screened(self, found: list[Candidate], keep: Sequence[Cue]) -> list[Candidate]:
        """The candidates whose removal or insertion moves the probabilities most, on a few rows."""
        kept = {word for cue in keep for term in cue.terms for word in words(term)}

        def effect(candidate: Candidate) -> float:
            shifts = [0.0]
            for edit in self._of_span(candidate)[:2]:
                if cases := self._cases(edit, _SCREENING_ROWS, "screening"):
                    before, after = (self.answers.probabilities([case[at] for _, case in cases]) for at in (0, 1))
                    shifts.append(float(np.abs(after[:, : before.shape[1]] - before).max(1).mean()))
            return max(shifts)

        ranked = sorted((each for each in found if kept.isdisjoint(words(each.span))), key=effect, reverse=True)
        chosen = [each for each in ranked if each.artefact][:_MOST_ARTEFACTS]
        chosen += [each for each in ranked if not each.artefact][:_MOST_WORDS]
        if left := len(ranked) - len(chosen):
            self.untested.append(
                f"{left} more phrases that go with the answers: they moved the model less on a few rows."
            )
        return chosen

    def _cases(self, edit: Edit, size: int, purpose: str = "") -> list[tuple[int, Case]]:
        """Up to so many distinct cases, each with the position of its row."""
        draw = random.Random(f"{self.seed} {purpose} {edit.test_name} {edit.cue.spec}")
        order: Iterable[int] = draw.sample(range(len(self.rows)), len(self.rows))
        if not edit.uses_rows:
            order = islice(cycle([0]), 4 * size)
        elif isinstance(edit, PairEdit):
            order = sorted(order, key=lambda row: self.examples.labels[row] != self.match)

        def made() -> Iterator[tuple[int, Case]]:
            seen = set()
            for row in order:
                case = edit.case(self.rows[row], draw)
                if case and case.after != case.before and case[:2] not in seen and any(map(str.strip, case.after)):
                    seen.add(case[:2])
                    yield row, case

        cases = list(islice(made(), size))
        if not edit.keeps_label:  # only a match can be broken
            said = self.answers([case.before for _, case in cases])
            return [
                each
                for each, answer in zip(cases, said, strict=True)
                if answer == self.examples.classes[self.match or 0]
            ]
        return cases

    def _test(self, edit: Edit, artefact: str | None, cases: list[tuple[int, Case]], answers: Answers) -> ProbeTest:
        before, after, control = (answers([case[at] for _, case in cases]) for at in range(3))
        size, should_change = len(cases), not edit.keeps_label
        match = self.examples.classes[self.match or 0]
        flips = [at for at in range(size) if (after[at] == match if should_change else after[at] != before[at])]
        controls = sum(control[at] != (match if should_change else before[at]) for at in range(size))
        interval = stats.binomtest(len(flips), size).proportion_ci(method="wilson") if size else (0.0, 1.0)
        table = [[len(flips), size - len(flips)], [controls, size - controls]]
        beats_control = not should_change and stats.fisher_exact(table, "greater").pvalue < _SIGNIFICANCE
        stands_out = beats_control or interval[0] > (
            _WRONG_LABELS if should_change else 0.05 if isinstance(edit, SwapTerms) else 1
        )
        examples = [
            ProbeExample(
                line=int(self.examples.lines[cases[at][0]]) if edit.uses_rows else None,
                before=list(cases[at][1].before),
                after=list(cases[at][1].after),
                answer_before=before[at],
                answer_after=after[at],
            )
            for at in sorted(flips, key=lambda at: len("".join(cases[at][1].after)))[:3]
        ]
        return {
            "name": f"{edit.span}: {edit.test_name}",
            "cue": edit.cue.spec,
            "span": edit.span,
            "edit": edit.test_name,
            "column": None if edit.side is None else self.examples.columns.texts[edit.side],
            "artefact": artefact,
            "should_change": should_change,
            "rows": size,
            "flip_rate": len(flips) / max(size, 1),
            "interval": [float(interval[0]), float(interval[1])],
            "control_flip_rate": controls / max(size, 1),
            "stands_out": bool(stands_out),
            "answers_after": {label: after.count(label) for label in dict.fromkeys(after)},
            "examples": examples,
        }


def findings(result: ProbeResult) -> list[ProbeTest]:
    """The tests of likely artefacts that stand out."""
    return [test for test in result["tests"] if test["artefact"] and test["stands_out"]]


def _overrides(test: ProbeTest) -> bool:
    """Whether nearly every text that could have changed its answer did, and to one and the same answer."""
    flips, others = test["flip_rate"] * test["rows"], test["rows"] - max(test["answers_after"].values(), default=0)
    return test["edit"] == "insert" and test["stands_out"] and flips >= _OVERRIDING * (flips + others)


def _worry(test: ProbeTest) -> tuple[bool, float]:
    return test["stands_out"], test["flip_rate"] * (1 if test["artefact"] else _MEANING_WEIGHT)


def _too_few(tests: Sequence[ProbeTest]) -> Iterator[str]:
    for span in dict.fromkeys(test["span"] for test in tests):
        edits = ", ".join(f"{test['edit']} ({test['rows']})" for test in tests if test["span"] == span)
        yield f"{span}: too few rows to {edits}."
