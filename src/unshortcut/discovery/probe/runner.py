"""Plan a probe's tests, run them, and say what they could not cover."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from unshortcut import log
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Overlap, TermList
from unshortcut.cues.kinds.terms import LISTS
from unshortcut.cues.matcher import words
from unshortcut.data import Examples
from unshortcut.discovery.probe.answers import Answers
from unshortcut.discovery.probe.candidates import find_candidates
from unshortcut.discovery.probe.sample import Sample
from unshortcut.discovery.probe.screening import Screened, screen, strongest_term, why_artefact
from unshortcut.discovery.probe.testing import Test
from unshortcut.edits.base import Edit
from unshortcut.edits.filler import AddFiller
from unshortcut.edits.one_text import ReplaceOtherText
from unshortcut.edits.pairs.lexicon import ENGLISH
from unshortcut.edits.registry import edits_against
from unshortcut.edits.spans import NUMBERS, Exchange, Insert
from unshortcut.errors import listed
from unshortcut.evaluation.predictions import Predictor
from unshortcut.records import ProbeResult, ProbeTest

HIDES_A_POSITIVE = "hides a positive"
FEWEST_ROWS = 20  # a test on fewer can find a fault, and never clears a model
_FEWEST_OF_AN_ANSWER = 5
_MEANING_WEIGHT = 0.25  # in the ranking


class Planned(NamedTuple):
    edit: Edit
    artefact: str | None  # why its cue likely is one
    screened: Screened | None = None


class Probe:
    """The tests for one model and table. `run` can also put another model through the same ones."""

    def __init__(self, model: Predictor, examples: Examples, rows: int = 100, seed: int = 0) -> None:
        self.total, self.size, self.sample = len(examples), rows, Sample(model, examples, rows, seed)
        self.examples = self.sample.examples
        self.planned: list[Planned] = []
        self.untested: list[str] = []
        self.named: Sequence[Cue] = ()
        self._is_fixed = False  # whether every model gets the same rows

    def plan(self, cues: Sequence[Cue] = (), keep: Sequence[Cue] = (), *, only_named: bool = False) -> None:
        self.named, self._is_fixed = cues, only_named
        named = edits_against(cues, self.examples, "probe")
        planned = [Planned(edit, edit.cue.form or "named") for edit in named]
        if not only_named:
            general = [cue for cue in self._general_cues() if cue not in (*cues, *keep)]
            edits = edits_against(general, self.examples, "probe")
            planned += [Planned(edit, _why_tested(edit)) for edit in edits]
            planned += [Planned(edit, "numbers") for edit in Exchange.against([NUMBERS], self.examples) if edit.varies]
            planned += self._found(named, [*cues, *general], keep)
        self.planned = [one for one in planned if one.edit.cue not in keep]
        tested = {one.edit.cue for one in self.planned}
        self.untested += [f"{cue.spec}: no edit of these texts tests it." for cue in cues if cue not in tested]

    def plan_filler(self, positive: int) -> None:
        """For a detector: whether harmless texts after a flagged one, or before it, hide it."""
        rows = self.sample.rows
        is_flagged = self.sample.answers(rows)[1][:, positive]
        flagged, harmless = set(compress(rows, is_flagged)), list(compress(rows, ~is_flagged))
        for before in (False, True):
            self.planned.append(Planned(AddFiller(self.examples, flagged, harmless, before=before), HIDES_A_POSITIVE))

    def run(self, name: str, model: Predictor | None = None, *, hide_phrases: bool = False) -> ProbeResult:
        answers = self.sample.answers if model is None else Answers(model, self.examples)
        records = self._records(answers)
        thin = [test for test in records if test["rows"] < FEWEST_ROWS and not test["stands_out"]]
        tests = sorted((test for test in records if test not in thin), key=_worry, reverse=True)
        said = Counter(answers.labels(self.sample.rows))
        shown = [test for test in thin if not hide_phrases or test["cue"] in LISTS]
        result: ProbeResult = {
            "format": 1, "model": name, "table": self.examples.name, "rows": len(self.examples), "answers": dict(said),
            "outcome": "nothing found", "sentence": "", "tests": tests,
            "not_tested": [*self.untested, *_too_few(shown), *self._limits(answers.model)],
            "untested_cues": [cue.spec for cue in self.named if cue.spec not in {test["cue"] for test in tests}],
            "trials": [], "questions": [], "next": None,
        }  # fmt: skip
        if any(test["artefact"] and test["stands_out"] for test in tests):
            result["outcome"] = "relies on a cue"
        elif len(set(self.sample.rows)) < 2 * FEWEST_ROWS:
            result["outcome"] = "too few rows"
        elif result["untested_cues"] or (
            said.total() - max(said.values()) < _FEWEST_OF_AN_ANSWER and not answers.has_varied_score
        ):
            result["outcome"] = "cannot tell"
        return result

    def _records(self, answers: Answers) -> list[ProbeTest]:
        tests = []
        with log.progress("Probing", 2 * len(self.planned)) as advance:
            for edit, artefact, _ in self.planned:
                tests.append(
                    Test(edit, self.sample, answers, self.size if artefact else max(self.size // 2, FEWEST_ROWS))
                )
                advance(1)
            comparisons = sum(test.comparisons for test in tests)
            for test in tests:
                test.compare(self.size, comparisons, may_repeat=not self._is_fixed)
                advance(1)
        records = [test.record(one.artefact, comparisons) for test, one in zip(tests, self.planned, strict=True)]
        for record, (edit, artefact, screened) in zip(records, self.planned, strict=True):
            if (
                screened
                and not artefact
                and type(edit) is Insert
                and (why := why_artefact(screened, record, self.sample))
            ):
                for other in records:
                    other["artefact"] = why if other["span"] == record["span"] else other["artefact"]
        return records

    def _general_cues(self) -> list[Cue]:
        cues = [cue for cue in self.sample.survey.audit.cues if cue != Overlap() or self.sample.match is not None]
        parts = [word for row in self.sample.rows[:200] for text in row for word in words(text[:2000])]
        if sum(word in ENGLISH for word in parts) > 0.1 * len(parts):
            cues += map(TermList, LISTS)
        else:
            self.untested.append("The built-in lists are in English, and these texts are not.")
        if self.sample.match is None and self.examples.pairs is not None:
            self.untested.append("Word overlap, order and negation: no answer of the model means that two texts match.")
        return cues

    def _found(self, named: Sequence[Edit], cues: Sequence[Cue], keep: Sequence[Cue]) -> Iterator[Planned]:
        kept = {word for cue in keep for term in cue.terms for word in words(term)}
        found = [one for one in find_candidates(self.sample, named) if kept.isdisjoint(words(one.span))]
        for cue in cues:
            if isinstance(cue, TermList) and self.examples.pairs is None:
                yield Planned(strongest_term(cue, self.sample, [one.cue.text for one in found]), cue.form)
        chosen = screen(found, self.sample)
        yield from (
            Planned(edit, one.candidate.assessment.artefact, one) for one in chosen for edit in one.edits(self.examples)
        )
        if left := len(found) - len(chosen):
            self.untested.append(
                f"{left} more phrases that go with the answers: they moved the model less on a few rows."
            )

    def _limits(self, model: Predictor) -> Iterator[str]:
        counts = self.examples.class_counts()
        if rare := [name for name in model.classes if counts.get(name, 0) < _FEWEST_OF_AN_ANSWER]:
            yield f"Texts that it calls {listed(rare)}: there are fewer than {_FEWEST_OF_AN_ANSWER}."
        if cut := model.truncated(self.examples):
            yield f"The ends of {cut:,} texts, which are past the model's token limit."
        if self.sample.copies:
            yield f"{self.sample.copies:,} rows that repeat another, or nearly: each text counts once."
        if unused := self.total - self.sample.copies - len(self.examples):
            yield f"{unused:,} of the {self.total:,} rows: a random sample was used."
        yield "Any cue that these texts lack, or that is not a word, a span, a number, a listed term or a style."


def _why_tested(edit: Edit) -> str:
    if isinstance(edit, ReplaceOtherText):
        return "one text alone"
    return edit.cue.form or "negation"


def _worry(test: ProbeTest) -> tuple[bool, float, float]:
    return test["stands_out"], test["worst_rate"] * (1 if test["artefact"] else _MEANING_WEIGHT), test["flip_rate"]


def _too_few(tests: Sequence[ProbeTest]) -> Iterator[str]:
    for span in dict.fromkeys(test["span"] for test in tests):
        edits = ", ".join(f"{test['edit']} ({test['rows']})" for test in tests if test["span"] == span)
        yield f"{span}: too few rows to {edits}."
