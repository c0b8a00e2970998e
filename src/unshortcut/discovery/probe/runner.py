"""Plan a probe's tests, run them, and say what they could not cover."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from unshortcut import log
from unshortcut.cues.cue import Cue, words_in
from unshortcut.cues.kinds import TermList
from unshortcut.cues.kinds.terms import LISTS
from unshortcut.cues.matcher import words
from unshortcut.data import Examples
from unshortcut.discovery import thresholds
from unshortcut.discovery.probe.answers import Answers
from unshortcut.discovery.probe.candidates import find_candidates
from unshortcut.discovery.probe.sample import Sample
from unshortcut.discovery.probe.screening import Screened, screen, sign_of_reliance, strongest_term
from unshortcut.discovery.probe.testing import Test
from unshortcut.edits.base import Edit
from unshortcut.edits.filler import AddFiller
from unshortcut.edits.pairs.lexicon import ENGLISH
from unshortcut.edits.registry import edits_against
from unshortcut.edits.spans import NUMBERS, Exchange, Insert
from unshortcut.errors import listed
from unshortcut.evaluation.predictions import Predictor
from unshortcut.records import ProbeOutcome, ProbeResult, ProbeTest

HIDES_A_POSITIVE = "hides a positive"
FEWEST_ROWS = 20  # a test on fewer can find a fault, and never clears a model
_FEWEST_OF_AN_ANSWER = 5
_MEANING_WEIGHT = 0.25  # in the ranking


class PlannedTest(NamedTuple):
    edit: Edit
    artefact: str | None  # why its cue likely is one
    screened: Screened | None = None  # for a phrase that the probe found


class Probe:
    """The tests for one model and table. `run` can also put another model through the same ones."""

    def __init__(self, model: Predictor, examples: Examples, rows: int = 100, seed: int = 0) -> None:
        self.sample = Sample(model, examples, rows, seed)
        self.examples = self.sample.examples
        self._table_rows = len(examples)
        self._test_rows = rows
        self._planned: list[PlannedTest] = []
        self._untested: list[str] = []
        self._named: Sequence[Cue] = ()
        self._has_fixed_rows = False  # whether every model gets the same rows

    def plan(self, cues: Sequence[Cue] = (), keep: Sequence[Cue] = (), *, only_named: bool = False) -> None:
        self._named = cues
        self._has_fixed_rows = only_named
        named_edits = edits_against(cues, self.examples, "probe")
        planned = [PlannedTest(edit, edit.cue.form or "named") for edit in named_edits]
        if not only_named:
            general_cues = [cue for cue in self._general_cues() if cue not in (*cues, *keep)]
            planned += self._tests_of_general_cues(general_cues)
            planned += self._tests_of_found_phrases(named_edits, [*cues, *general_cues], keep)
        self._planned = [test for test in planned if test.edit.cue not in keep]
        tested = {test.edit.cue for test in self._planned}
        self._untested += [f"{cue.spec}: no edit of these texts tests it." for cue in cues if cue not in tested]

    def plan_filler(self, positive: int) -> None:
        """For a detector: whether harmless texts after a flagged one, or before it, hide it."""
        rows = self.sample.rows
        _, decisions = self.sample.answers(rows)
        flagged = set(compress(rows, decisions[:, positive]))
        harmless = list(compress(rows, ~decisions[:, positive]))
        for before in (False, True):
            edit = AddFiller(self.examples, flagged, harmless, before=before)
            self._planned.append(PlannedTest(edit, HIDES_A_POSITIVE))

    def run(self, name: str, model: Predictor | None = None, *, hide_phrases: bool = False) -> ProbeResult:
        answers = self.sample.answers if model is None else Answers(model, self.examples)
        tests = []
        too_small = []
        for test in self._run_tests(answers):
            if test["rows"] >= FEWEST_ROWS or test["stands_out"]:
                tests.append(test)
            elif not hide_phrases or test["cue"] in LISTS:
                too_small.append(test)
        tests.sort(key=_concern, reverse=True)
        tested = {test["cue"] for test in tests}
        untested_cues = [cue.spec for cue in self._named if cue.spec not in tested]
        answer_counts = Counter(answers.labels(self.sample.rows))
        return {
            "format": 1,
            "model": name,
            "table": self.examples.name,
            "rows": len(self.examples),
            "answers": dict(answer_counts),
            "outcome": self._outcome(tests, untested_cues, answer_counts, answers),
            "sentence": "",
            "tests": tests,
            "not_tested": [*self._untested, *_describe_too_small(too_small), *self._limits(answers.model)],
            "untested_cues": untested_cues,
            "trials": [],
            "questions": [],
            "next": None,
        }

    def _outcome(
        self, tests: list[ProbeTest], untested_cues: list[str], answer_counts: Counter[str], answers: Answers
    ) -> ProbeOutcome:
        if any(test["artefact"] and test["stands_out"] for test in tests):
            return "relies on a cue"
        if len(set(self.sample.rows)) < 2 * FEWEST_ROWS:
            return "too few rows"
        has_one_answer = answer_counts.total() - max(answer_counts.values()) < _FEWEST_OF_AN_ANSWER
        if untested_cues or (has_one_answer and not answers.has_varied_score):
            return "cannot tell"
        return "nothing found"

    def _run_tests(self, answers: Answers) -> list[ProbeTest]:
        tests = []
        with log.progress("Probing", 2 * len(self._planned)) as advance:
            for planned in self._planned:
                size = self._test_rows if planned.artefact else max(self._test_rows // 2, FEWEST_ROWS)
                tests.append(Test(planned.edit, self.sample, answers, size))
                advance(1)
            comparisons = sum(test.comparisons for test in tests)
            records = []
            for test, planned in zip(tests, self._planned, strict=True):
                test.compare(self._test_rows, comparisons, may_repeat=self._is_worth_repeating(planned))
                records.append(test.record(planned.artefact, comparisons))
                advance(1)
        self._mark_relied_on_words(records)
        return records

    def _is_worth_repeating(self, planned: PlannedTest) -> bool:
        """A repeat costs six times a test's rows, so it is made only where it could lead to a finding or a question."""
        if self._has_fixed_rows:
            return False
        if planned.artefact or not planned.screened:
            return True
        rarest_share = min(self.examples.class_counts().values()) / len(self.examples)
        return type(planned.edit) is Insert and (planned.screened.is_alone or rarest_share < thresholds.RARE_ANSWER)

    def _mark_relied_on_words(self, records: list[ProbeTest]) -> None:
        """How the model takes an inserted word is one more sign that the word is an artefact."""
        for record, planned in zip(records, self._planned, strict=True):
            if not planned.screened or planned.artefact or type(planned.edit) is not Insert:
                continue
            sign = sign_of_reliance(planned.screened, record, self.sample)
            artefact = planned.screened.candidate.evidence.with_signs(sign).artefact if sign else None
            for other in records:
                if artefact and other["span"] == record["span"]:
                    other["artefact"] = artefact

    def _general_cues(self) -> list[Cue]:
        """Those that any model is tested on."""
        has_match_class = self.sample.match is not None
        cues = [cue for cue in self.sample.survey.audit.cues if has_match_class or not cue.compares_texts]
        if self._is_english():
            cues += map(TermList, LISTS)
        else:
            self._untested.append("The built-in lists are in English, and these texts are not.")
        if not has_match_class and self.examples.pairs is not None:
            self._untested.append(
                "Word overlap, order and negation: no answer of the model means that two texts match."
            )
        return cues

    def _is_english(self) -> bool:
        texts = [text[:2000] for row in self.sample.rows[:200] for text in row]
        sampled_words = [word for text in texts for word in words(text)]
        return sum(word in ENGLISH for word in sampled_words) > 0.1 * len(sampled_words)

    def _tests_of_general_cues(self, cues: Sequence[Cue]) -> Iterator[PlannedTest]:
        for edit in edits_against(cues, self.examples, "probe"):
            yield PlannedTest(edit, "one text alone" if edit.replaces_a_text else edit.cue.form or "negation")
        for exchange in Exchange.against([NUMBERS], self.examples):
            if exchange.varies:
                yield PlannedTest(exchange, "numbers")

    def _tests_of_found_phrases(
        self, named_edits: Sequence[Edit], cues: Sequence[Cue], keep: Sequence[Cue]
    ) -> Iterator[PlannedTest]:
        kept_words = words_in(keep)
        candidates = find_candidates(self.sample, named_edits)
        candidates = [candidate for candidate in candidates if kept_words.isdisjoint(words(candidate.span))]
        phrases = [candidate.cue.text for candidate in candidates]
        for cue in cues:
            if cue.is_term_list and self.examples.pairs is None:
                yield PlannedTest(strongest_term(cue, self.sample, phrases), cue.form)
        chosen = screen(candidates, self.sample)
        for screened in chosen:
            for edit in screened.edits(self.examples):
                yield PlannedTest(edit, screened.candidate.evidence.artefact, screened)
        if len(chosen) < len(candidates):
            self._untested.append(
                f"{len(candidates) - len(chosen)} more phrases that go with the answers: "
                "they moved the model less on a few rows."
            )

    def _limits(self, model: Predictor) -> Iterator[str]:
        counts = self.examples.class_counts()
        rare_classes = [name for name in model.classes if counts.get(name, 0) < _FEWEST_OF_AN_ANSWER]
        if rare_classes:
            yield f"Texts that it calls {listed(rare_classes)}: there are fewer than {_FEWEST_OF_AN_ANSWER}."
        truncated = model.truncated(self.examples)
        if truncated:
            yield f"The ends of {truncated:,} texts, which are past the model's token limit."
        if self.sample.copies:
            yield f"{self.sample.copies:,} rows that repeat another, or nearly: each text counts once."
        unused = self._table_rows - self.sample.copies - len(self.examples)
        if unused:
            yield f"{unused:,} of the {self._table_rows:,} rows: a random sample was used."
        yield "Any cue that these texts lack, or that is not a word, a span, a number, a listed term or a style."


def _concern(test: ProbeTest) -> tuple[bool, float, float]:
    """The order in which tests are shown."""
    weight = 1 if test["artefact"] else _MEANING_WEIGHT
    return test["stands_out"], weight * test["worst_rate"], test["flip_rate"]


def _describe_too_small(tests: Sequence[ProbeTest]) -> Iterator[str]:
    for span in dict.fromkeys(test["span"] for test in tests):
        edits = ", ".join(f"{test['edit']} ({test['rows']})" for test in tests if test["span"] == span)
        yield f"{span}: too few rows to {edits}."
