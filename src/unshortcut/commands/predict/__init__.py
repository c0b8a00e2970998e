"""`predict`: classify every row of a table."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from unshortcut import keywords, log
from unshortcut.commands.arguments import ModelLike, PathLike, read_settings
from unshortcut.commands.kept_model import given_model
from unshortcut.commands.predict.streaming import PredictedRows, check_readable, predict_rows, write
from unshortcut.data import Record, TableLike, open_table, writing
from unshortcut.data.columns import Expected
from unshortcut.data.detection import find_columns
from unshortcut.errors import InputError
from unshortcut.evaluation.detection import Detector, Positive
from unshortcut.settings import PredictSettings

if TYPE_CHECKING:
    from unshortcut.models.windows import Windowed


def predict(
    model: ModelLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Predict],
) -> PredictedRows:
    """Classify every row of a table.

    Args:
        model: A run, or any Hugging Face classifier.
        table: The rows to classify. Its columns are kept. In Python, also a list of texts or pairs.
        out: A .csv, .tsv, .jsonl, .json or .parquet file to stream the rows to, instead of giving them back.
        overwrite: Replace `out` if it exists.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        A list of the rows, each with `prediction` (the class's name), `prediction_value` (the class as a number or
        a boolean, if it is one) and `probabilities` ({name: p}). `to_pandas()` makes it a DataFrame.
        With `out`, the list is empty.
    """
    if isinstance(table, list | tuple) and not table and out is None:
        return PredictedRows()
    return PredictedRows(stream_predictions(model, table, out, overwrite, config, settings))


def stream_predictions(
    model: ModelLike,
    source: TableLike,
    out: PathLike | None,
    overwrite: bool,
    config: PathLike | None,
    settings: Mapping[str, object],
) -> Iterator[Record]:
    """The rows one by one. With `out`, they go to that file instead."""
    options = read_settings(PredictSettings, config, settings)
    path = None if out is None else Path(out).expanduser()
    if path:
        writing.format_of(path)  # refuses an unknown ending
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists. Choose another `out`, or give `overwrite=True`.")
    with log.reporting(quiet=options.quiet):
        given = given_model(model, options, None, with_bias=options.with_bias)
        table = open_table(source, options)
        columns = find_columns(table, options, Expected(given.columns), labelled=False)
        check_readable(table, columns)
        if not (given.stored or given.in_memory):
            raise InputError(f"{given.name} is a function: call it yourself, or give a transformers model.")
        scorer = given.scorer.for_answers() if options.threshold is None else given.scorer
        predictor = scorer
        if options.positive:
            predictor = Detector(scorer, Positive.named(options.positive, scorer.classes), options.threshold)
        windows = cast("Windowed", scorer) if given.window_rule else None
        rows = predict_rows(table, columns, predictor, windows)
        if path:
            write(path, table, rows, predictor, has_windows=bool(windows))
        else:
            yield from rows
