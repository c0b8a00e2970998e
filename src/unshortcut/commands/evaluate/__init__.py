"""`evaluate`: score a model, and compare it with another."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from unshortcut import keywords, log
from unshortcut.commands.arguments import ModelLike, PathLike, read_settings, result_files, save_report
from unshortcut.commands.evaluate.scoring import Evaluated, evaluate_tables
from unshortcut.commands.kept_model import given_model
from unshortcut.data import TableLike
from unshortcut.errors import GateFailed, InputError
from unshortcut.evaluation.verdict import failed_gate
from unshortcut.files import Outputs
from unshortcut.methods.options import CueOptions
from unshortcut.report.results import Evaluations
from unshortcut.settings import EvaluateSettings


def evaluate(
    model: ModelLike,
    tables: TableLike,
    *,
    baseline: ModelLike | None = None,
    avoid: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Evaluate],
) -> Evaluations:
    """Score a model on labelled tables, and compare it with another. Labels are matched by name.

    Args:
        model: A run, a Hugging Face classifier, or anything else that `probe` takes.
        tables: One table or more. In Python, a list or a {name: table} dict.
        baseline: Another model. Each table then gets a verdict.
        avoid: A cue that the tables still have. Each is then judged on a stress set, made by editing that cue.
        classes: For a function that returns rows of probabilities: the name of each column.
        out: A folder for evaluate.json and report.html.
        overwrite: Replace an earlier evaluation in `out`.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        For each table, `accuracy`, `macro_f1`, `auroc` and the scores of its `classes`, all from 0 to 1.
        With a baseline, also its scores under `baseline`, and the `verdict`. The list has `to_pandas()`, and
        `worst_rows(count)` for the most confident mistakes with their texts.
    """
    options = read_settings(EvaluateSettings, config, settings)
    cues = CueOptions.pick({"avoid": avoid or ()}).avoid
    if baseline is True or (isinstance(baseline, str) and baseline == "plain" and not Path("plain").exists()):
        raise InputError("`baseline` must name the model to compare with: a run, a folder or a Hub id.")
    for name in ("fail_on", "metric"):
        if baseline is None and settings.get(name):
            raise InputError(f"`{name}` needs a `baseline` to compare with.")
    outputs = result_files(out, "evaluate", "sets", overwrite=overwrite)
    with log.reporting(quiet=options.quiet, redact=options.redact):
        given_baseline = None if baseline is None else given_model(baseline, options, classes, with_bias=False)
        given = given_model(model, options, classes, with_bias=options.with_bias)
        evaluated = evaluate_tables(given, given_baseline, tables, cues, options)
        if outputs:
            _save(evaluated, given.name, outputs)
    failure = failed_gate(evaluated.records.verdicts, options.fail_on)
    if failure:
        raise GateFailed(failure, evaluated.records)
    return evaluated.records


def _save(evaluated: Evaluated, model_name: str, outputs: Outputs) -> None:
    from unshortcut.report.evaluation import evaluation_page

    predictions = {}
    for name, ours in evaluated.ours.items():
        results = filter(None, [ours, evaluated.theirs.get(name)])
        predictions[name] = [result.question or result.predictions for result in results]
    page = evaluation_page(model_name, evaluated.records, predictions)
    save_report(outputs, {"format": 1, "sets": evaluated.records}, page)
