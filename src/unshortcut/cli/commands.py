"""The commands: each calls a public function and prints its result. Everything else goes to standard error."""

from collections.abc import Callable
from dataclasses import fields
from importlib.metadata import version
from typing import Annotated, Any, TypeVar, cast

from cyclopts import App, Group, Parameter

import unshortcut
from unshortcut import log
from unshortcut.cli.demo import demo
from unshortcut.cli.flags import as_flags, with_arguments_of
from unshortcut.commands.inspect import parse_table
from unshortcut.commands.predict import stream_predictions
from unshortcut.commands.repair import REPAIR_DEFAULTS
from unshortcut.commands.reproduce import Experiment
from unshortcut.config import LABEL_SETTINGS, TableConfig
from unshortcut.data.writing import json_line
from unshortcut.errors import GateFailed, InputError
from unshortcut.methods.settings import RunSettings
from unshortcut.records import AuditResult, Notes, ProbeResult, Scores, Study
from unshortcut.report import findings, probes, shipping, tables
from unshortcut.report import study as study_report
from unshortcut.report.results import Evaluations, StudyTables
from unshortcut.settings import (
    AuditSettings,
    CalibrateSettings,
    EvaluateSettings,
    ExportSettings,
    PredictSettings,
    ProbeSettings,
    ReadSettings,
    ReviewSettings,
)

app = App(
    name="unshortcut",
    help=unshortcut.__doc__,
    help_format="plaintext",
    version=lambda: version("unshortcut"),
    default_parameter=Parameter(negative=()),
    group_parameters=Group("Parameters", sort_key=-1),
    group_arguments=Group("Arguments", sort_key=-2),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(demo)

T = TypeVar("T")
Flag = Any  # each has the type of its setting
_Json = Annotated[bool, Parameter(help="Print the result as JSON.")]
_Rows = Annotated[bool, Parameter(help="Print each row as a line of JSON.")]
_Worst = Annotated[int, Parameter(help="Also list this many of the most confident mistakes, with their texts.")]
_NOT_IN_STUDIES = ["method", "overwrite", "baseline", "metric", "fail_on", "at_recall", "false_alarms", "source"]


@app.command
@with_arguments_of(unshortcut.inspect, ReadSettings)
def inspect(table: str, *, json: _Json = False, rows: _Rows = False, **options: Flag) -> None:
    examples, skipped = parsed = parse_table(table, options.pop("config", None), options)
    if rows:
        for row, text in enumerate(examples.texts):
            label = examples.label_of(row) if examples.classes else None
            print(json_line({"text": text, "pair": examples.pairs[row] if examples.pairs else None, "label": label}))
    elif json:
        print(json_line(parsed.summary()))
    else:
        print(log.printable(f"{len(examples):,} rows, {len(skipped):,} skipped; {examples.columns}"))
        counts = [[name, f"{size:,}", f"{size / len(examples):.1%}"] for name, size in examples.class_counts().items()]
        print(tables.plain([["label", "rows", "share"], *counts]))


@app.command
@with_arguments_of(unshortcut.audit, AuditSettings, without=["slice"])
def audit(table: str, **options: Flag) -> None:
    print(findings.for_terminal(cast(AuditResult, unshortcut.audit(table, **options))))


@app.command
@with_arguments_of(unshortcut.probe, ProbeSettings, without=LABEL_SETTINGS)
def probe(model: str, table: str, *, json: _Json = False, **options: Flag) -> None:
    describe: Callable[[ProbeResult], str] = json_line if json else probes.for_terminal
    _print_result(lambda: cast(ProbeResult, unshortcut.probe(model, table, **options)), describe)


@app.command
@with_arguments_of(unshortcut.review, ReviewSettings, without=["label", *LABEL_SETTINGS])
def review(model: str, table: str, **options: Flag) -> None:
    found = unshortcut.review(model, table, **options)
    if not found["asked"]:
        print(f"Open review.html in a browser: it has {len(found['rows'])} texts and {len(found['cues'])} cues.")
        return
    answered = sum("label" in row for row in found["rows"])
    print(f"answers.csv has {found['earlier'] + answered} answers. The new ones are model-labelled.")
    if found["agreement"] is not None:
        print(f"The two models agree on {found['agreement']:.1%} of the texts that were drawn at random.")
    missing = len(found["rows"]) - answered
    if missing:
        print(f"{missing} texts got no answer. Run the same command to ask about them again.")


@app.command
@with_arguments_of(unshortcut.train, RunSettings)
def train(table: str, **options: Flag) -> None:
    _print_result(lambda: unshortcut.train(table, **options), _describe_run)


@app.command
@with_arguments_of(unshortcut.repair, RunSettings, without=["model", "baseline"], defaults=REPAIR_DEFAULTS)
def repair(model: str, table: str, **options: Flag) -> None:
    _print_result(lambda: unshortcut.repair(model, table, **options), _describe_run)


@app.command
@with_arguments_of(unshortcut.evaluate, EvaluateSettings)
def evaluate(model: str, sources: list[str], *, json: _Json = False, worst: _Worst = 0, **options: Flag) -> None:
    if worst < 0:
        raise InputError("`worst` must be 0 or more.")

    def describe(results: Evaluations) -> str:
        rows = results.worst_rows(worst)
        if json:
            return json_line(
                [scores | {"worst": results.worst_rows(worst, scores["name"])} for scores in results]
                if worst
                else results
            )
        return "\n\n".join([_describe_scores(results), *map(_describe_mistake, rows)])

    _print_result(lambda: unshortcut.evaluate(model, sources, **options), describe)


@app.command
@with_arguments_of(unshortcut.predict, PredictSettings, without=["label", *LABEL_SETTINGS])
def predict(model: str, table: str, out: str | None = None, overwrite: bool = False, **options: Flag) -> None:
    for row in stream_predictions(model, table, out, overwrite, options.pop("config", None), options):
        print(json_line(row))


@app.command
@with_arguments_of(unshortcut.calibrate, CalibrateSettings, without=["slice", "group"])
def calibrate(model: str, table: str, *, json: _Json = False, **options: Flag) -> None:
    calibration = unshortcut.calibrate(model, table, **options)
    print(json_line(calibration) if json else shipping.describe_calibration(calibration))


@app.command
@with_arguments_of(unshortcut.export, ExportSettings, without=["slice", "group"])
def export(model: str, *, json: _Json = False, **options: Flag) -> None:
    exported = unshortcut.export(model, **options)
    print(json_line(exported) if json else shipping.describe_export(exported))


@app.command
def push(run: str, repository: str, /, *, public: bool = False, overwrite: bool = False) -> None:
    """Upload a run's checkpoint and model card to the Hugging Face Hub. Log in first with: hf auth login

    Args:
        run: A finished run's folder.
        repository: OWNER/NAME. It is created if it does not exist.
        public: Make a new repository public. The default is private.
        overwrite: Replace a model that is already there.
    """
    print(unshortcut.Run(run).push_to_hub(repository, public=public, overwrite=overwrite))


@app.command
def methods() -> None:
    """List the methods, with what each needs and costs."""
    from unshortcut.methods import lookup, registry

    config = RunSettings()
    found = [lookup.find_method(name, config) for name in registry.names()]
    costs = (f"{method.cost(100_000) / config.epochs:.1f}x" for method in found)
    rows = [
        [method.name, method.about, as_flags(method.needs), cost] for method, cost in zip(found, costs, strict=True)
    ]
    print(tables.plain([["method", "what it is", "needs", "cost"], *rows], text_columns=3))
    print("\nCost is a rough count of the encoder's work against plain, for 100,000 rows and 3 epochs.")


@app.command
@with_arguments_of(unshortcut.compare, RunSettings, without=_NOT_IN_STUDIES)
def compare(table: str | None = None, **options: Flag) -> None:
    _show(unshortcut.compare(table, **options))


@app.command
@with_arguments_of(
    unshortcut.reproduce,
    RunSettings,
    [*_NOT_IN_STUDIES, "keep_bias_model", *(option.name for option in fields(TableConfig))],
)
def reproduce(experiment: Experiment, **options: Flag) -> None:
    _show(unshortcut.reproduce(experiment, **options))


def _print_result(call: Callable[[], T], describe: Callable[[T], str]) -> None:
    """A result that fails a gate is printed too."""
    try:
        result = call()
        failure = None
    except GateFailed as error:
        result = error.result
        failure = error
    if log.is_main_process():
        print(describe(result), flush=True)
    if failure:
        raise failure


def _describe_run(run: unshortcut.Run) -> str:
    with_bias = {f"{name}, +bias": scores for name, scores in (run.record["metrics_with_bias"] or {}).items()}
    parts = [tables.plain(tables.scores_table(run.metrics | with_bias))]
    repair = run.record.get("repair")
    if repair:
        parts += [tables.plain(probes.repair_table(repair), 2)] if repair["cues"] else []
        parts.append(probes.repair_sentence(repair))
    else:
        parts.append(tables.plain(tables.slices_table(run.metrics, run.record["baseline_metrics"])))
    alarms = tables.detection_table(run.metrics, run.record["baseline_metrics"] or {})
    if alarms[1:]:
        parts.append(tables.plain(alarms))
    causes = run.record.get("causes")
    if causes:
        parts.append("\n".join(log.printable(findings.cause_sentence(cause)) for cause in causes))
    place = f"The model is in {run.path / 'model'}, and the report in {run.path / 'report.html'}"
    sentences = [verdict["sentence"] for verdict in run.verdicts]
    return "\n\n".join([*parts, "\n".join(map(log.printable, [place, *sentences]))])


def _describe_scores(results: Evaluations) -> str:
    metrics = {row["name"]: cast(Scores, row) for row in results}
    baseline = {row["name"]: row["baseline"] for row in results if "baseline" in row}
    theirs = {f"{name}, baseline": scores for name, scores in baseline.items()}
    parts = (
        tables.scores_table({**metrics, **theirs}),
        tables.slices_table(metrics, baseline),
        tables.detection_table(metrics, baseline),
    )
    verdicts = [log.printable(verdict["sentence"]) for verdict in results.verdicts]
    return "\n\n".join([*(tables.plain(part) for part in parts if part[1:]), *verdicts])


def _describe_mistake(row: Notes) -> str:
    head = f"{row['set']}, line {row['line']}: label {row['label']!r} (probability {row['label_probability']:.1%})"
    texts = (f"  {row[side][:400]}" for side in ("text", "pair") if side in row)
    return "\n".join(map(log.printable, [f"{head}, predicted {row['prediction']!r}", *texts]))


def _show(study: StudyTables) -> None:
    if any(table["methods"] for table in study.get("tables", [])):
        print(study_report.for_terminal(cast(Study, study)))
