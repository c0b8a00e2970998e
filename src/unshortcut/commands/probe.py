"""`probe` and `repair`: what a trained model relies on, and repairing it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from unshortcut import keywords, log
from unshortcut.commands.arguments import (
    ModelLike,
    PathLike,
    read_settings,
    result_files,
    save_report,
    with_stored_paths,
)
from unshortcut.config import HardwareConfig, ProbeConfig, TableConfig
from unshortcut.cues.kinds import parse_cues
from unshortcut.data import Examples, TableLike, labels, open_table
from unshortcut.data.sources import is_path
from unshortcut.data.table import TRAIN_SPLITS
from unshortcut.errors import GateFailed, InputError
from unshortcut.evaluation.detection import Positive
from unshortcut.evaluation.predictions import EvalSet, Predictor, check_same_task
from unshortcut.methods.settings import RunSettings
from unshortcut.records import ProbeResult
from unshortcut.report import probes, redact
from unshortcut.report.findings import shell_command
from unshortcut.report.results import ProbeTests
from unshortcut.runs.inputs import label_column, read_texts
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.traffic import read_answers
from unshortcut.settings import ProbeSettings


def probe(
    model: ModelLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    answers: TableLike | None = None,
    overwrite: bool = False,
    classes: Sequence[str] | None = None,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Probe],
) -> ProbeTests:
    """Find what a model relies on, by editing cues in your texts and counting the answers that flip. Needs no labels.

    Args:
        model: A run, a Hugging Face classifier, or FILE.py:NAME for a function. In Python, also a model, a
            (model, tokenizer) tuple, a pipeline, a function of a list of texts, or an object with predict_proba.
        table: A few hundred texts or pairs like those that the model meets. In Python, also a list.
        out: A folder for probe.json and report.html.
        answers: Labelled rows from where the model is used, to measure what it gains without each cue that is found.
        overwrite: Replace an earlier probe in `out`.
        classes: For a function that returns rows of probabilities: the name of each column.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        `tests`, the most worrying first, each with `name`, `cue`, `rows`, `flip_rate`, `interval` and `examples`;
        `not_tested`; and a `sentence`.
    """
    options = read_settings(ProbeSettings, config, settings)
    outputs = result_files(out, "probe", "tests", overwrite=overwrite)
    with log.reporting(quiet=options.quiet, redact=options.redact):
        given = GivenModel(
            model, HardwareConfig.of(options), classes, positive=options.positive, windows=options.windows
        )
        examples = read_texts(table, options, given.columns, labelled=False).examples
        result = probe_examples(given, examples, options, options.redact)

        (answers,) = with_stored_paths(config, answers=answers)
        if not options.redact:
            result = _with_trials(result, given.scorer, examples, answers, options)
        if is_path(table):
            result["next"] = _next_command(result, given, str(table), examples, options, config)

        from unshortcut.report import pages

        if outputs:
            save_report(outputs, result, pages.probe_page(result))
    if options.max_flips is not None and (why := _failed_gate(result, options.max_flips)):
        raise GateFailed(f"`max_flips={options.max_flips}`: {why}", ProbeTests(result))
    return ProbeTests(result)


def probe_examples(model: GivenModel, examples: Examples, options: ProbeConfig, is_redacted: bool) -> ProbeResult:
    cues = parse_cues(options.cue, examples, "cue", must_occur=False)
    keep = parse_cues(options.keep, examples, "keep", must_occur=False)
    from unshortcut.discovery.probe import Probe

    tests = Probe(model.scorer.for_answers(), examples, options.test_rows, options.seed)
    tests.plan(cues, keep)
    if model.flagged_class:
        tests.plan_filler(Positive.named(model.flagged_class, model.predictor.classes).output)
    result = tests.run(model.name, hide_phrases=is_redacted)
    result = redact.probe(result, options.cue) if is_redacted else result
    return result | {"sentence": probes.sentence(result)}


def _with_trials(
    result: ProbeResult, model: Predictor, examples: Examples, answers: TableLike, options: ProbeSettings
) -> ProbeResult:
    """Each finding that nobody named is tried on the answers, or else asked about."""
    from unshortcut.discovery.decision import Action
    from unshortcut.discovery.probe.advice import cues_to, strongest_tests
    from unshortcut.discovery.probe.runner import HIDES_A_POSITIVE
    from unshortcut.discovery.trials import trial_on_model
    from unshortcut.report.advice import questions

    tests = strongest_tests([test for test in probes.findings(result) if test["artefact"] != HIDES_A_POSITIVE])
    named = _named_cues(options, examples)
    trials = []
    if answers is not None:
        reading = RunSettings(encoding=options.encoding)
        answered = read_answers(answers, examples.columns, model.classes, model.task, reading)
        rows = answered.measuring_set(np.ones(len(answered), bool))
        evidence = EvalSet(rows, labels.match(rows, model.classes))
        for cue in parse_cues(cues_to(Action.ASK, tests, named), examples, must_occur=False):
            trial = trial_on_model(model, cue, evidence)
            if trial:
                trials.append(trial)
    open_questions = questions(cues_to(Action.ASK, tests, named, trials), "`answers`, which `review` collects")
    return result | {"trials": trials, "questions": open_questions}


def _named_cues(options: ProbeSettings, examples: Examples) -> list[str]:
    return [cue.spec for cue in parse_cues(options.cue, examples, "cue", must_occur=False)]


def _next_command(
    result: ProbeResult,
    model: GivenModel,
    table: str,
    examples: Examples,
    options: ProbeSettings,
    config: PathLike | None,
) -> str | None:
    """A repair of the findings that were named, or that a trial supports; or a probe that names a trigger word."""
    from unshortcut.discovery.decision import Action
    from unshortcut.discovery.probe.advice import cues_to, strongest_tests

    reading = TableConfig.of(options)
    findings = probes.findings(result)
    tests = strongest_tests([test for test in findings or probes.triggers(result) if test["cue"] != redact.HIDDEN])
    if tests and not findings and (model.stored or ".py:" in model.name):
        return shell_command(["probe", model.name, table], reading, config, [tests[0]["cue"]], "probe", "cue")
    cues = cues_to(Action.TREAT, tests, _named_cues(options, examples), result["trials"])
    if not cues or not model.stored:
        return None
    from unshortcut.commands.repair.steps import repairable_cues

    cues = repairable_cues(model.predictor, examples, cues)
    if not cues:
        return None
    unusable_column = _unusable_labels(model, table, reading)
    if unusable_column:
        reading = replace(reading, label=None, ignore=(*reading.ignore, unusable_column))
    return shell_command(["repair", model.name, table], reading, config, cues, "repaired")


def _unusable_labels(model: GivenModel, table: str, reading: TableConfig) -> str | None:
    """The label column, if a repair would refuse it. The model's own answers then do."""
    column = label_column(open_table(table, reading, "the table", TRAIN_SPLITS), reading, model.columns)
    try:
        with log.reporting(quiet=True, nested=True):
            labelled = read_texts(table, reading, model.columns).examples
            check_same_task(labelled, model.predictor)
            labels.match(labelled, model.predictor.classes, None)
    except InputError:
        return column
    return None


def _failed_gate(result: ProbeResult, limit: float) -> str | None:
    """Words that are likely the meaning do not count: an honest model changes its answer with them."""
    over = [test for test in probes.findings(result) if test["worst_rate"] > limit]
    if over:
        return f"{len(over)} of the tests move more, first {over[0]['name']!r} with {over[0]['worst_rate']:.1%}."
    if result["untested_cues"]:
        return f"{result['untested_cues'][0]!r} could not be tested on these texts."
    if result["outcome"] == "cannot tell":
        return "nearly every text gets the same answer, so the probe cannot tell."
    if result["outcome"] == "too few rows":
        return "there are too few rows to clear the model."
    return None
