"""`inspect` and `audit`: what a table holds, which shortcuts it has, and whether a model takes them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unshortcut import files, log
from unshortcut.api.settings import PathLike, output_folder, read_settings
from unshortcut.config import AuditConfig, HardwareConfig, LogConfig, ScoringConfig, TableConfig
from unshortcut.cues.cue import Cue
from unshortcut.data import Examples, ParsedTable, Table, TableLike, checks, labels, open_table, read_examples, writing
from unshortcut.data.sources import is_path
from unshortcut.data.table import SPLIT_NAMES, TRAIN_SPLITS
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.files import Outputs
from unshortcut.records import AuditResult, Reliance, TableSummary
from unshortcut.runs.folder import TrainedModel
from unshortcut.runs.inputs import read_labelled

if TYPE_CHECKING:
    from unshortcut.cues.audit import Audit

INSPECT_GROUPS = (TableConfig, LogConfig)
AUDIT_GROUPS = (AuditConfig, TableConfig, ScoringConfig, HardwareConfig, LogConfig)
_FOR_MODELS = ("label_map", *vars(HardwareConfig()))
_FORMAT = 1
_MOST_ROWS = 120_000
_TRIED_ON_MODEL = 12  # shortcuts


def inspect(table: TableLike, *, config: PathLike | None = None, **settings: Any) -> TableSummary:
    """Show what is read from a table. Loads no model.

    Args:
        table: A CSV, JSON, Parquet, xlsx or text file, a folder or zip of them, or a Hub id. In Python, also a
            DataFrame or a Dataset.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        `rows`, `columns`, `labels` ({name: count}) and `skipped` (each row's `line` and `reason`).
    """
    return parse_table(table, config, settings).summary()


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
    model: PathLike | None = None,
    export: PathLike | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> AuditResult:
    """Find what gives the label away in a table. Trains no encoder.

    Args:
        table: A labelled table, in any form that `inspect` takes.
        out: A folder for audit.json and report.html.
        model: A run or any Hugging Face classifier, to measure how much it relies on each shortcut.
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
        parsed = read_labelled(table, reading, "the table", extra=None)
        checks.check_targets(parsed.examples)
        from unshortcut.cues.audit import Audit, worth_avoiding
        from unshortcut.report import pages
        from unshortcut.report.findings import CAUTION, train_command

        if export:
            _export(Path(export), open_table(table, reading, splits=TRAIN_SPLITS), parsed.examples, options.avoid)
        found = Audit(parsed.examples, _MOST_ROWS, other_columns=True)
        path = os.fspath(table) if is_path(table) else "TABLE"
        result: AuditResult = {
            "format": _FORMAT,
            "table": parsed.summary(),
            "majority": max(found.examples.class_counts().values()) / len(found.examples),
            "views": found.view_scores(),
            **found.record(),
            "model": None if model is None else os.fspath(model),
            "caution": CAUTION,
            "next": train_command(path, reading, config, worth_avoiding(found.shortcuts)),
        }
        if model is not None:
            for shortcut, reliance in zip(result["shortcuts"], _reliance(found, model, values), strict=False):
                shortcut["reliance"] = reliance
        if outputs:
            with outputs.writing(result) as staging:
                files.write_text(staging / "report.html", pages.audit_page(result))
            log.info(f"Wrote {outputs.folder / 'audit.json'} and {outputs.folder / 'report.html'}.")
        return result


def _reliance(found: "Audit", model: PathLike, values: dict[str, Any]) -> list[Reliance]:
    from unshortcut.evaluation.reliance import reliance
    from unshortcut.models import Hardware, loading
    from unshortcut.models.predictor import ModelPredictor

    trained, examples = TrainedModel.find(model), found.examples
    if trained.columns and len(trained.columns.texts) != len(examples.sides):
        raise InputError(f"{model} reads {' and '.join(trained.columns.texts)}. Give `text` and `pair` to match.")
    predictor = ModelPredictor(loading.load_trained(trained.name, Hardware.choose(HardwareConfig.pick(values))))
    table = EvalSet(examples, labels.match(examples, predictor.classes, ScoringConfig.pick(values).label_map))
    log.info("If the model was trained on these rows, it knows them; held-out rows show its reliance better.")
    return [reliance(predictor, shortcut, table) for shortcut in found.shortcuts[:_TRIED_ON_MODEL]]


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
