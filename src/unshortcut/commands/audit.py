"""`inspect` and `audit`: what a table holds, which shortcuts it has, and whether a model takes them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np

from unshortcut import keywords, log
from unshortcut.arrays import Floats
from unshortcut.commands.arguments import (
    ModelLike,
    PathLike,
    read_settings,
    result_files,
    save_report,
    with_stored_paths,
)
from unshortcut.commands.probe import probe_examples
from unshortcut.config import HardwareConfig, ProbeConfig
from unshortcut.cues.kinds import parse_cues
from unshortcut.data import Examples, ParsedTable, Record, Table, TableLike, checks, labels, open_table, writing
from unshortcut.data.sources import is_path
from unshortcut.data.table import TRAIN_SPLITS
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.methods.settings import RunSettings
from unshortcut.records import AuditResult
from unshortcut.report.results import Shortcuts
from unshortcut.runs.inputs import read_labelled
from unshortcut.runs.predictors import GivenModel, classes_of
from unshortcut.runs.traffic import MOST_TEXTS, read_answers, read_traffic
from unshortcut.settings import AuditSettings
from unshortcut.tasks import task_of

if TYPE_CHECKING:
    from unshortcut.discovery.advice import Outside
    from unshortcut.discovery.audit import Audit
    from unshortcut.discovery.survey import Survey

_FOR_MODELS = ("label_map", *vars(HardwareConfig()))
_FORMAT = 1
_MOST_ROWS = 120_000
_TRIED_ON_MODEL = 12  # shortcuts


def audit(
    table: TableLike,
    *,
    out: PathLike | None = None,
    model: ModelLike | None = None,
    traffic: TableLike | None = None,
    answers: TableLike | None = None,
    export: PathLike | None = None,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Audit],
) -> Shortcuts:
    """Find what predicts the label in a table. Trains no encoder, and asks a small one what words mean.

    Args:
        table: A labelled table, in any form that `inspect` takes.
        out: A folder for audit.json and report.html.
        model: A model in any form that `probe` takes, to test what it relies on.
        traffic: Unlabelled texts from where the model will be used, to try the suspect words on.
        answers: Labelled rows from there, to measure what avoiding each suspect would gain.
        export: A file for each row's out-of-fold bias probabilities and weight. Needs `avoid`.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        `shortcuts`, ranked, and `views`: the accuracy of models that each see only one kind of cue.
    """
    options = read_settings(AuditSettings, config, settings)
    outputs = result_files(out, "audit", "shortcuts", overwrite=options.overwrite)
    traffic, answers = with_stored_paths(config, traffic=traffic, answers=answers)
    exported = Path(export).expanduser() if export else None
    if (exported and not options.avoid) or (settings.get("avoid") and not exported):
        raise InputError("`export` and `avoid` go together: the file holds what the named cues say about each row.")
    if exported and writing.format_of(exported) and exported.exists() and not options.overwrite:
        raise InputError(f"{exported} already exists. Choose another place, or give `overwrite=True`.")
    with log.reporting(quiet=options.quiet, redact=options.redact):
        if model is None and answers is None and (idle := [name for name in _FOR_MODELS if name in settings]):
            log.warning(f"`{idle[0]}` has no effect without `model`.")
        given = None if model is None else GivenModel(model, HardwareConfig.of(options))
        parsed = read_labelled(table, options, "the table", extra=None)
        checks.check_targets(parsed.examples)

        if exported:
            _export(exported, open_table(table, options, splits=TRAIN_SPLITS), parsed.examples, options.avoid)

        from unshortcut.discovery.audit import Audit
        from unshortcut.report import pages, redact
        from unshortcut.report.findings import shell_command

        table_audit = Audit(parsed.examples, _MOST_ROWS, other_columns=True)
        result, advised = _result(table_audit, parsed, traffic, answers, options)
        if advised:
            path = os.fspath(table) if is_path(table) else "TABLE"
            result["next"] = shell_command(["train", path, "--baseline"], options, config, advised, "run")
        if given:
            _try_on_model(result, table_audit, given, options)
        if options.redact:
            result = redact.audit(result)
        if outputs:
            save_report(outputs, result, pages.audit_page(result))
        return Shortcuts(result)


def _result(
    table_audit: "Audit", parsed: ParsedTable, traffic: TableLike, answers: TableLike, settings: AuditSettings
) -> tuple[AuditResult, list[str]]:
    """With the cues that a trial has shown to be worth avoiding."""
    from unshortcut.discovery.advice import advise, open_questions
    from unshortcut.discovery.assessors import Assessors
    from unshortcut.discovery.sources import summarise_sources
    from unshortcut.discovery.summary import shortcut_list
    from unshortcut.report.advice import questions
    from unshortcut.report.findings import CAUTION

    survey, missing_evidence = _survey(table_audit, settings)
    assessors = Assessors(survey)
    listing = shortcut_list(survey, assessors)
    advice = advise(survey, _outside(table_audit.examples, survey.source, traffic, answers, settings))
    undecided = open_questions(table_audit.shortcuts, assessors, advice)
    result: AuditResult = {
        "format": _FORMAT,
        "table": parsed.summary(),
        "majority": table_audit.majority,
        "views": table_audit.view_scores(),
        "rows": listing["rows"],
        "tried": listing["tried"],
        "shortcuts": listing["shortcuts"],
        "model": None,
        "lacks": list(dict.fromkeys(missing_evidence)),
        "caution": CAUTION,
        "trials": advice.trials,
        "questions": questions(undecided, "`answers`, a `source` column or `traffic`"),
        "next": None,
    }
    if survey.source:
        result["sources"] = summarise_sources(survey, survey.source)
    return result, [cue.spec for cue in advice.avoid]


def _survey(table_audit: "Audit", settings: AuditSettings) -> tuple["Survey", list[str]]:
    """With the evidence from outside the labels, and a list that says what of that is lacking."""
    from unshortcut.discovery.sources import source_column
    from unshortcut.discovery.survey import Survey
    from unshortcut.models.word_vectors import embed_words

    examples = table_audit.examples
    source = None
    lacks = []
    if settings.source:
        task_of(examples).require_classes(examples.name, "`source`", "Leave it out.")
        source = source_column(examples, settings.source)

    def embed(words: Sequence[str]) -> Floats | None:
        try:
            if settings.word_model != "none":
                return embed_words(words, settings.word_model)
        except InputError as error:  # an audit trains nothing, and says what it lacks
            log.warning(str(error))
        lacks.append("what words mean")
        return None

    return Survey(table_audit, embed=embed, source=source), lacks


def _outside(
    examples: Examples, source: str | None, traffic: TableLike, answers: TableLike, settings: AuditSettings
) -> "Outside":
    from unshortcut.discovery.advice import Outside

    task = task_of(examples)
    texts = None
    answered = None
    if traffic is not None or answers is not None:
        task.require_classes(examples.name, "a trial on `traffic` or `answers`", "Train with those instead.")
    if traffic is not None:
        texts = read_traffic(traffic, examples.columns, settings.encoding, MOST_TEXTS, 0)
    if answers is not None:
        reading = RunSettings(encoding=settings.encoding, label_map=settings.label_map)
        answered = read_answers(answers, examples.columns, examples.classes, task, reading).examples
    return Outside(answered, source, texts)


def _try_on_model(result: AuditResult, table_audit: "Audit", model: GivenModel, settings: AuditSettings) -> None:
    from unshortcut.discovery.reliance import reliance

    result["model"] = model.name
    examples = table_audit.examples
    if model.columns and len(model.columns.texts) != len(examples.sides):
        raise InputError(f"{model.name} reads {' and '.join(model.columns.texts)}. Give `text` and `pair` to match.")
    table = EvalSet(examples, labels.match(examples, classes_of(model.predictor, examples), settings.label_map))
    log.info("If the model was trained on these rows, it knows them; held-out rows show its reliance better.")
    for record, shortcut in zip(result["shortcuts"], table_audit.shortcuts[:_TRIED_ON_MODEL], strict=False):
        record["reliance"] = reliance(model.predictor, shortcut, table)
    result["probe"] = probe_examples(model, examples, ProbeConfig(), settings.redact)


def _export(path: Path, table: Table, examples: Examples, avoid: tuple[str, ...]) -> None:
    """Write the table with the cues' calibrated probabilities, never quite 0 or 1, and the weights that undo them."""
    from unshortcut.cues.linear import calibrated, cue_logits

    task_of(examples).require_classes(examples.name, "`export`", "In Python, unshortcut.treat gives its offsets.")
    logits = cue_logits(examples, parse_cues(avoid, examples))
    b = np.maximum(np.exp(calibrated(logits, examples.labels)), 1e-6)
    b /= b.sum(1, keepdims=True)
    weights = 1 - b[range(len(examples)), examples.labels]
    added = [*(f"probability_{name}" for name in examples.classes), "weight"]
    values = dict(zip(examples.origin.tolist(), np.c_[b, weights / weights.mean()].tolist(), strict=True))
    kept = {column: f"input_{column}" if column in added else column for column in table.every_column()}

    def records() -> Iterator[Record]:
        """One for each input row; a skipped row has no values."""
        for position, (_, record) in enumerate(table.own_records()):
            if isinstance(record, dict):
                kept_values = {kept[column]: value for column, value in record.items()}
            else:
                kept_values = {}
            yield kept_values | dict(zip(added, values.get(position, [None] * len(added)), strict=True))

    writing.write_annotated(path, table, records(), kept, dict.fromkeys(added, "float64"))
