"""Probe a model: edit cues in and out of texts, and count the answers that flip. It needs no labels."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, cycle, islice
from statistics import mean

import numpy as np
from scipy import stats

from unshortcut import log
from unshortcut.cues import perturbations
from unshortcut.cues.cue import LISTS, Cue, read_terms
from unshortcut.cues.matcher import words
from unshortcut.cues.pairs.lexicon import ENGLISH
from unshortcut.cues.pairs.make import Maker, find_match_class
from unshortcut.cues.pairs.perturbations import of_pairs
from unshortcut.cues.perturbations import Case, Perturbation, Row
from unshortcut.data import Examples
from unshortcut.evaluation import candidates
from unshortcut.evaluation.candidates import Candidate
from unshortcut.evaluation.predictions import Floats, Predictor
from unshortcut.records import ProbeExample, ProbeResult, ProbeTest

FEWEST_ROWS = 20  # a test on fewer can find a fault, and never clears a model
_MOST_TEXTS = 1000
_SCREENING_ROWS = 8
_MOST_ARTEFACTS = 5  # of the phrases that are screened, so many are tested
_MOST_WORDS = 3
_LONG = 40  # words. The longer the texts, the fewer are read
_SIGNIFICANCE = 0.01
_OVERRIDING = 0.9  # an honest word adds to what a text says, and does not settle nearly every answer by itself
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
        if rows and (thresholds := self.model.thresholds) is not None:
            given = self.probabilities(rows) >= thresholds
            return [", ".join(compress(self.model.classes, own)) or "(no label)" for own in given]
        return [self.model.classes[at] for at in self.probabilities(rows).argmax(1)] if rows else []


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
        self.examples = replace(
            sample, labels=self.probabilities.argmax(1), classes=tuple(model.classes), label_sets=None
        )
        self.match = find_match_class(self.examples) if model.thresholds is None else None
        self.planned: list[tuple[Perturbation, str | None]] = []  # each with the column that it edits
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
        examples, columns = self.examples, self.examples.columns.texts
        phrases = [cue for cue in cues if cue.is_span]
        spans = [each for cue in phrases for each in candidates.named(cue, examples)]
        spans += [] if only_named else self._screened(candidates.found(examples, self.probabilities, spans), keep)
        for each in spans:
            self.planned += [(own, columns[each.side]) for own in self._of_span(each)]
        parts = [word for row in self.rows[:200] for text in row for word in words(text)]
        is_english = sum(word in ENGLISH for word in parts) > 0.1 * len(parts)
        lists = [cue for cue in cues if cue.file]
        if is_english and not only_named:
            lists += [Cue("terms", terms=read_terms(name), file=name) for name in LISTS]
        elif not only_named:
            self.untested.append("The built-in lists are in English, and these texts are not.")
        for cue in dict.fromkeys(lists):
            self.planned += [
                (own, None) for own in perturbations.of_terms(cue, self.rows, is_english=is_english or cue in cues)
            ]
        general: list[tuple[Perturbation, str | None]] = [
            (own, columns[-1]) for own in perturbations.of_styles(len(columns) - 1)
        ]
        if self.match is not None:
            general += [(own, None) for own in of_pairs(Maker(examples, self.match))]
        elif examples.pairs is not None:
            self.untested.append("Word overlap, order and negation: no answer of the model means that two texts match.")
        self.planned += [(own, column) for own, column in general if not only_named or own.cue in cues]
        self.planned = [
            (own, column)
            for own, column in self.planned
            if own.cue not in keep and (own.artefact or not only_artefacts)
        ]
        tested = {own.cue for own, _ in self.planned}
        self.untested += [f"{cue.spec}: no edit of these texts tests it." for cue in cues if cue not in tested]

    def run(self, name: str, model: Predictor | None = None) -> ProbeResult:
        answers = self.answers if model is None else Answers(model, self.examples)
        tests, thin = [], []
        with log.progress("Probing", len(self.planned)) as advance:
            for perturbation, column in self.planned:
                size = self.size if perturbation.artefact else max(self.size // 2, FEWEST_ROWS)
                test = self._test(perturbation, column, self._cases(perturbation, size), answers)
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

    def _of_span(self, each: Candidate) -> list[Perturbation]:
        return perturbations.of_span(each.cue, each.finder, each.span, each.artefact, each.side, self.rows)

    def _screened(self, found: list[Candidate], keep: Sequence[Cue]) -> list[Candidate]:
        """The candidates whose removal or insertion moves the probabilities most, on a few rows."""
        kept = {word for cue in keep for term in cue.terms for word in words(term)}

        def effect(candidate: Candidate) -> float:
            shifts = [0.0]
            for perturbation in self._of_span(candidate)[:2]:
                if cases := self._cases(perturbation, _SCREENING_ROWS, "screening"):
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

    def _cases(self, perturbation: Perturbation, size: int, purpose: str = "") -> list[tuple[int, Case]]:
        """Up to so many distinct cases, each with the position of its row."""
        draw = random.Random(f"{self.seed} {purpose} {perturbation.edit} {perturbation.cue.spec}")
        order: Iterable[int] = draw.sample(range(len(self.rows)), len(self.rows))
        if not perturbation.uses_rows:
            order = islice(cycle([0]), 4 * size)
        elif perturbation.cue.kind == "overlap" or perturbation.artefact == "negation":
            order = sorted(order, key=lambda row: self.examples.labels[row] != self.match)

        def made() -> Iterator[tuple[int, Case]]:
            seen = set()
            for row in order:
                case = perturbation.make(self.rows[row], draw)
                if case and case.after != case.before and case[:2] not in seen and any(map(str.strip, case.after)):
                    seen.add(case[:2])
                    yield row, case

        cases = list(islice(made(), size))
        if perturbation.should_change:  # only a match can be broken
            said = self.answers([case.before for _, case in cases])
            return [
                each
                for each, answer in zip(cases, said, strict=True)
                if answer == self.examples.classes[self.match or 0]
            ]
        return cases

    def _test(
        self, perturbation: Perturbation, column: str | None, cases: list[tuple[int, Case]], answers: Answers
    ) -> ProbeTest:
        before, after, control = (answers([case[at] for _, case in cases]) for at in range(3))
        size, should_change = len(cases), perturbation.should_change
        match = self.examples.classes[self.match or 0]
        flips = [at for at in range(size) if (after[at] == match if should_change else after[at] != before[at])]
        controls = sum(control[at] != (match if should_change else before[at]) for at in range(size))
        interval = stats.binomtest(len(flips), size).proportion_ci(method="wilson") if size else (0.0, 1.0)
        table = [[len(flips), size - len(flips)], [controls, size - controls]]
        beats_control = not should_change and stats.fisher_exact(table, "greater").pvalue < _SIGNIFICANCE
        stands_out = beats_control or interval[0] > perturbation.tolerated
        examples = [
            ProbeExample(
                line=int(self.examples.lines[cases[at][0]]) if perturbation.uses_rows else None,
                before=list(cases[at][1].before),
                after=list(cases[at][1].after),
                answer_before=before[at],
                answer_after=after[at],
            )
            for at in sorted(flips, key=lambda at: len("".join(cases[at][1].after)))[:3]
        ]
        return {
            "name": f"{perturbation.span}: {perturbation.edit}",
            "cue": perturbation.cue.spec,
            "span": perturbation.span,
            "edit": perturbation.edit,
            "column": column,
            "artefact": perturbation.artefact,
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
