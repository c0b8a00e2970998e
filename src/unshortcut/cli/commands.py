"""The commands. Results go to standard output; everything else goes to standard error."""

from importlib.metadata import version
from typing import Any

from cyclopts import App, Group, Parameter

import unshortcut
from unshortcut import console
from unshortcut.api import inspection
from unshortcut.api.inference import Model
from unshortcut.cli import studies
from unshortcut.cli.demo import demo
from unshortcut.cli.flags import flags
from unshortcut.data.output import json_line
from unshortcut.report import audit_text, tables
from unshortcut.settings import Auditing, Evaluating, Predicting, Reading, Training

app = App(
    name="unshortcut",
    help="Fine-tune text classifiers that lean less on their dataset's shortcuts.",
    help_format="plaintext",
    version=lambda: version("unshortcut"),
    default_parameter=Parameter(negative=()),
    group_parameters=Group("Parameters", sort_key=-1),
    group_arguments=Group("Arguments", sort_key=-2),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


@app.command
@flags(Reading)
def inspect(
    table: str, /, *, json: bool = False, rows: bool = False, config: str | None = None, **settings: Any
) -> None:
    """Show what is read from a table. Loads no model.

    Args:
        table: A CSV, TSV, JSON Lines, JSON, Parquet or xlsx file, or a Hub id.
        json: Print the summary as JSON.
        rows: Print each row as a line of JSON.
        config: A TOML file of settings. Flags win.
    """
    read = inspection.read(table, config, settings)
    if rows:
        for at, text in enumerate(read.texts):
            label = read.classes[read.labels[at]] if read.classes else None
            print(json_line({"text": text, "pair": read.pairs[at] if read.pairs else None, "label": label}))
    elif json:
        print(json_line(read.summary()))
    else:
        print(console.printable(f"{len(read):,} rows, {len(read.skipped):,} skipped; {read.columns}"))
        counts = [[name, f"{count:,}", f"{count / len(read):.1%}"] for name, count in read.counts().items()]
        print(tables.plain([["label", "rows", "share"], *counts]))


@app.command
@flags(Auditing, without=["slice"])
def audit(
    table: str,
    /,
    *,
    out: str | None = None,
    model: str | None = None,
    export: str | None = None,
    config: str | None = None,
    **settings: Any,
) -> None:
    """Find the shortcuts in a labelled table. Trains no encoder.

    Args:
        table: A CSV, TSV, JSON Lines, JSON, Parquet or xlsx file, or a Hub id.
        out: A folder for audit.json and report.html.
        model: A run or any Hugging Face classifier, to measure how much it relies on each cue.
        export: A file for each row's out-of-fold bias probabilities and weight. Needs --avoid.
        config: A TOML file of settings. Flags win.
    """
    print(
        audit_text.for_terminal(unshortcut.audit(table, out=out, model=model, export=export, config=config, **settings))
    )


@app.command
@flags(Training)
def train(
    table: str,
    /,
    *,
    out: str | None = None,
    dev: str | None = None,
    challenge: list[str] | None = None,
    config: str | None = None,
    **settings: Any,
) -> None:
    """Fine-tune an encoder on a labelled table. The same command resumes an interrupted run.

    Args:
        table: A CSV, TSV, JSON Lines, JSON, Parquet or xlsx file, or a Hub id.
        out: The run's folder. The checkpoint goes in its model/.
        dev: A table to score after each epoch. Default: a held-out part of TABLE.
        challenge: A table on which shortcuts fail, to score at the end. Repeatable.
        config: A TOML file of settings. Flags win.
    """
    run = unshortcut.train(table, out=out, dev=dev, challenge=challenge, config=config, **settings)
    if console.is_first_process():
        with_bias = {f"{name}, +bias": scores for name, scores in (run.record["metrics_with_bias"] or {}).items()}
        print(tables.plain(tables.scores_table(run.metrics | with_bias)))
        print(f"\n{tables.plain(tables.slices_table(run.metrics, run.record['baseline_metrics']))}\n")
        print(console.printable(f"The model is in {run.path / 'model'}, and the report in {run.path / 'report.html'}"))
        print(console.printable(run.verdict))


@app.command
@flags(Evaluating, without=["group"])
def evaluate(
    model: str, table: list[str], /, *, json: bool = False, config: str | None = None, **settings: Any
) -> None:
    """Score a model on labelled tables.

    Args:
        model: A run's folder, or any Hugging Face classifier.
        table: One table or more.
        json: Print a JSON list, with an object for each table.
        config: A TOML file of settings. Flags win.
    """
    results = unshortcut.evaluate(model, table, config=config, **settings)
    metrics = {row["name"]: row for row in results}
    parts = (tables.scores_table(metrics), tables.slices_table(metrics))
    print(json_line(results) if json else "\n\n".join(tables.plain(part) for part in parts if part[1:]))


@app.command
@flags(Predicting, without=["group", "label", "keep_minus_one"])
def predict(
    model: str,
    table: str,
    /,
    *,
    out: str | None = None,
    overwrite: bool = False,
    config: str | None = None,
    **settings: Any,
) -> None:
    """Classify every row of a table.

    Args:
        model: A run's folder, or any Hugging Face classifier.
        table: The rows to classify. Its columns are kept.
        out: A .csv, .tsv, .jsonl, .json or .parquet file. Default: JSON lines on standard output.
        overwrite: Replace --out if it exists.
        config: A TOML file of settings. Flags win.
    """
    for row in Model(model)._stream(table, out, overwrite, config, settings):
        print(json_line(row))


for command in (demo, studies.methods, studies.compare, studies.reproduce):
    app.command(command)
