"""`inspect` and `audit`: what a table holds, which shortcuts it has, and whether a model takes them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unshortcut import files, log
from unshortcut.api.probing import probe_examples
from unshortcut.api.settings import ModelLike, PathLike, output_folder, read_settings
from unshortcut.config import (
    AuditConfig,
    HardwareConfig,
    LogConfig,
    ProbeConfig,
    ReportConfig,
    ScoringConfig,
    TableConfig,
)
from unshortcut.cues.cue import Cue
from unshortcut.data import Examples, ParsedTable, Table, TableLike, checks, labels, open_table, read_examples, writing
from unshortcut.data.sources import is_path
from unshortcut.data.table import SPLIT_NAMES, TRAIN_SPLITS
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.files import Outputs
from unshortcut.records import AuditResult
from unshortcut.report.results import Inspection, Shortcuts
from unshortcut.runs.inputs import read_labelled
from unshortcut.runs.predictors import GivenModel, classes_of

if TYPE_CHECKING:
    from unshortcut.cues.audit import Audit

INSPECT_GROUPS = (TableConfig, LogConfig)
AUDIT_GROUPS = (AuditConfig, ReportConfig, TableConfig, ScoringConfig, HardwareConfig, LogConfig)
_FOR_MODELS = ("label_map", *vars(HardwareConfig()))
_FORMAT = 1
_MOST_ROWS = 120_000
_TRIED_ON_MODEL = 12  # shortcuts


def inspect(table: TableLike, *, config: PathLike | None = None, **settings: Any) -> Inspection:
    """Show what is read from a table. Loads no model.

    Args:
        table: A CSV, JSON, Parquet, xlsx or text file, a folder or zip of them, or a Hub id. In Python, also a
            DataFrame or a Dataset.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        `rows`, `columns`, `labels` ({name: count}) and `skipped` (each row's `line` and `reason`).
    """
    return Inspection(parse_table(table, config, settings).summary())


def parse_table(table: TableLike, config: PathLike | None, settings: dict[str, Any]) -> ParsedTable:
    values = read_settings(INSPECT_GROUPS, config, settings)
    options = TableConfig.pick(values)
    with log.reporting(quiet=LogConfig.pick(values).quiet):
        parsed = read_examples(open_table(table, options, splits=SPLIT_NAMES), options)
        log.warning(*checks.stray_quote_warnings(examples := parsed.examples))
        if not examples.classes:
            log.warning(f"{examples.name} is unlabelled, so only `predict` can use it. If it has labels, give `label`.")
        return parsed


def audit(
    table: TableLike,
    *,
    out: PathLike | None = None,
    model: ModelLike | None = None,
    export: PathLike | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Shortcuts:
    """Find what predicts the label in a table. Trains no encoder.

    Args:
        table: A labelled table, in any form that `inspect` takes.
        out: A folder for audit.json and report.html.
        model: A model in any form that `probe` takes, to test what it relies on.
        export: A file for each row's out-of-fold bias probabilities and weight. Needs `avoid`.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        `shortcuts`, ranked, and `views`: the accuracy of models that each see only one kind of cue.
    """
    values = read_settings(AUDIT_GROUPS, config, settings)
    options, reading = AuditConfig.pick(values), TableConfig.pick(values)
    export = export and Path(export).expanduser()
    folder = None if out is None else output_folder(out)
    outputs = folder and Outputs(folder, "audit.json", "shortcuts", ("report.html",), folder / ".audit.partial")
    if outputs:
        outputs.check_free()
    if (export and not options.avoid) or (settings.get("avoid") and not export):
        raise InputError("`export` and `avoid` go together: the file holds what the named cues say about each row.")
    for file in (folder and folder / "audit.json", Path(export) if export else None):
        if file and file.exists() and not options.overwrite:
            raise InputError(f"{file} already exists. Choose another place, or give `overwrite=True`.")
    if export:
        writing.format_of(Path(export))
    with log.reporting(quiet=LogConfig.pick(values).quiet):
        if model is None and (idle := [name for name in _FOR_MODELS if name in settings]):
            log.warning(f"`{idle[0]}` has no effect without `model`.")
        given = None if model is None else GivenModel(model, HardwareConfig.pick(values))
        parsed = read_labelled(table, reading, "the table", extra=None)
        checks.check_targets(parsed.examples)
        from unshortcut.cues.audit import Audit, worth_avoiding
        from unshortcut.report import pages, redact
        from unshortcut.report.findings import CAUTION, shell_command

        if export:
            checks.check_single_label(parsed.examples, "`export`", "In Python, unshortcut.treat gives its offsets.")
            _export(Path(export), open_table(table, reading, splits=TRAIN_SPLITS), parsed.examples, options.avoid)
        found = Audit(parsed.examples, _MOST_ROWS, other_columns=True)
        path = os.fspath(table) if is_path(table) else "TABLE"
        record, avoid = found.record(), worth_avoiding(found.shortcuts, found.examples)
        command = shell_command(["train", path, "--baseline"], reading, config, avoid, "run")
        result: AuditResult = {
            "format": _FORMAT,
            "table": parsed.summary(),
            "majority": found.majority,
            "views": found.view_scores(),
            "rows": record["rows"],
            "tried": record["tried"],
            "shortcuts": record["shortcuts"],
            "model": given.name if given else None,
            "caution": CAUTION,
            "next": command if found.shortcuts else None,
        }
        if given:
            _try_on_model(result, found, given, values)
        if ReportConfig.pick(values).redact:
            result = redact.audit(result) | {"next": None}
        if outputs:
            with outputs.writing(result) as staging:
                files.write_text(staging / "report.html", pages.audit_page(result))
            log.info(f"Wrote {outputs.folder / 'audit.json'} and {outputs.folder / 'report.html'}.")
        return Shortcuts(result)


def _try_on_model(result: AuditResult, found: "Audit", model: GivenModel, values: dict[str, Any]) -> None:
    from unshortcut.evaluation.reliance import reliance

    examples = found.examples
    if model.columns and len(model.columns.texts) != len(examples.sides):
        raise InputError(f"{model.name} reads {' and '.join(model.columns.texts)}. Give `text` and `pair` to match.")
    table = EvalSet(
        examples, labels.match(examples, classes_of(model.predictor, examples), ScoringConfig.pick(values).label_map)
    )
    log.info("If the model was trained on these rows, it knows them; held-out rows show its reliance better.")
    for record, shortcut in zip(result["shortcuts"], found.shortcuts[:_TRIED_ON_MODEL], strict=False):
        record["reliance"] = reliance(model.predictor, shortcut, table)
    result["probe"] = probe_examples(model, examples, ProbeConfig(), ReportConfig.pick(values).redact)


def _export(path: Path, table: Table, examples: Examples, avoid: tuple[str, ...]) -> None:
    """Write the table with the cues' calibrated probabilities, never quite 0 or 1, and the weights that undo them."""
    from unshortcut.cues.linear import calibrated, cue_logits

    logits = cue_logits(examples, [Cue.parse(spec, examples) for spec in avoid])
    b = np.maximum(np.exp(calibrated(logits, examples.labels)), 1e-6)
    b /= b.sum(1, keepdims=True)
    weights = 1 - b[range(len(examples)), examples.labels]
    added = [*(f"probability_{name}" for name in examples.classes), "weight"]
    values = dict(zip(examples.origin.tolist(), np.c_[b, weights / weights.mean()].tolist(), strict=True))
    kept = {column: f"input_{column}" if column in added else column for column in table.every_column()}

    def records() -> Iterator[dict[str, Any]]:
        """One for each input row; a skipped row has no values."""
        for position, (_, record) in enumerate(table.own_records()):
            own = {kept[column]: value for column, value in record.items()} if isinstance(record, dict) else {}
            yield own | dict(zip(added, values.get(position, [None] * len(added)), strict=True))

    writing.write_annotated(path, table, records(), kept, dict.fromkeys(added, "float64"))
