"""`audit`: which shortcuts does a table have, and does a model take them?"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unshortcut import console, files
from unshortcut.api.options import PathLike, folder_for, given
from unshortcut.data import checks, matching, output
from unshortcut.data.rows import Rows
from unshortcut.data.sources import TRAIN_SPLITS, Source, open_table
from unshortcut.data.table import Record, Table
from unshortcut.errors import InputError
from unshortcut.outputs import Outputs
from unshortcut.runs.inputs import Scored, read_labelled
from unshortcut.runs.located import locate
from unshortcut.settings import Auditing

if TYPE_CHECKING:
    from unshortcut.shortcuts.cues import Cue

FORMAT = 1
_MOST_ROWS = 120_000
_CUES_TO_TRY = 12  # on a model


def audit(
    table: Source,
    *,
    out: PathLike | None = None,
    model: PathLike | None = None,
    export: PathLike | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Find what gives the label away in a table. No encoder is trained.

    Returns `views` (how far each blind view gets) and `shortcuts` (ranked cues), which `out` gets as
    audit.json and report.html. With a trained `model`, the top cues say how much it relies on them.
    `export` writes each row's out-of-fold bias probabilities and weight, for the cues in `avoid`.
    """
    options = Auditing.of(given(Auditing, config, settings)[0])
    folder = None if out is None else folder_for(out, {})
    outputs = folder and Outputs(folder, "audit.json", "shortcuts", ("report.html",), folder / ".audit.partial")
    if outputs:
        outputs.check_free()
    if (export is None) != (not options.avoid) and (export is not None or "avoid" in settings):
        raise InputError("--export and --avoid go together: the file holds what the named cues tell of each row.")
    for path in (folder and folder / "audit.json", Path(export) if export else None):
        if path and path.exists() and not options.overwrite:
            raise InputError(f"{path} already exists. Choose another place, or give --overwrite.")
    if export:
        output.format_of(Path(export))
    with console.reporting(quiet=options.quiet):
        rows = read_labelled(table, options, "the table", keep=None, hub_splits=TRAIN_SPLITS)
        checks.check_targets(rows)
        from unshortcut.report import pages
        from unshortcut.shortcuts.avoided import avoiding_command
        from unshortcut.shortcuts.cues import find_cues
        from unshortcut.shortcuts.survey import CAUTION, Survey

        if export:
            _export(Path(export), open_table(table, options, splits=TRAIN_SPLITS), rows, options)
        survey = Survey.of(rows, _MOST_ROWS, other_columns=True)
        cues, tried = find_cues(survey.rows, survey.views)
        shortcuts = [cue.describe(survey.rows) for cue in cues]
        if model is not None:
            for described, found in zip(
                shortcuts, _reliance(cues[:_CUES_TO_TRY], survey.rows, model, options), strict=False
            ):
                described["reliance"] = found
        result = {
            "format": FORMAT,
            "table": rows.summary(),
            "rows": len(survey.rows),
            "majority": max(survey.rows.counts().values()) / len(survey.rows),
            "views": survey.view_scores(),
            "tried": tried,
            "shortcuts": shortcuts,
            "model": None if model is None else os.fspath(model),
            "caution": CAUTION,
            "next": avoiding_command(rows.source, options, shortcuts),
        }
        if outputs:
            with outputs.writing(result) as staging:
                files.write_text(staging / "report.html", pages.audit_page(result))
            console.notice(f"Wrote {outputs.folder / 'audit.json'} and {outputs.folder / 'report.html'}.")
        return result


def _reliance(cues: "list[Cue]", rows: Rows, model: PathLike, options: Auditing) -> Iterator[dict[str, Any]]:
    from unshortcut.encoder.hardware import Hardware
    from unshortcut.encoder.loading import load_trained
    from unshortcut.runs.predictor import Predictor
    from unshortcut.shortcuts.reliance import reliance

    located = locate(model)
    if located.columns and (located.columns.pair is None) != (rows.pairs is None):
        raise InputError(f"{model} reads {' and '.join(located.columns.texts)}. Give --text and --pair to match.")
    predictor = Predictor(load_trained(located.name, Hardware.choose(options), options))
    meanings = matching.match(rows, predictor.classifier.classes, options.label_map)
    console.notice("If the model was trained on these rows, it knows them; held-out rows show its reliance better.")

    def answer(some: Rows) -> Any:
        return Scored(some, meanings, {}).answers(predictor.probabilities(predictor.tokenize(some.texts, some.pairs)))

    with console.progress("Trying the model on each cue", len(cues)) as advance:
        for cue in cues:
            yield reliance(cue, rows, answer)
            advance(1)


def _export(path: Path, table: Table, rows: Rows, options: Auditing) -> None:
    from unshortcut.shortcuts.avoided import avoided_probabilities

    b = avoided_probabilities(rows, options.avoid)
    weights = 1 - b[range(len(rows)), rows.labels]
    added = [*(f"probability_{name}" for name in rows.classes), "weight"]
    values = dict(
        zip(rows.positions.tolist(), zip(*b.T.tolist(), (weights / weights.mean()).tolist(), strict=True), strict=True)
    )
    kept = {column: f"input_{column}" if column in added else column for column in table.every_column()}

    def records() -> Iterator[Record]:
        """One for each input row; a skipped row has no values."""
        for position, (_, record) in enumerate(table.records()):
            own = {kept[column]: value for column, value in record.items()} if isinstance(record, dict) else {}
            yield own | dict(zip(added, values.get(position, [None] * len(added)), strict=True))

    output.write_annotated(path, table, records(), kept, dict.fromkeys(added, "float64"))
