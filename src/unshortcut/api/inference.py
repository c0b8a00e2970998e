"""`evaluate` and `predict`: using a trained model."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unshortcut import log
from unshortcut.api.settings import PathLike, read_settings
from unshortcut.config import HardwareConfig, LogConfig, PredictConfig, ScoringConfig, TableConfig
from unshortcut.data import TableLike, labels, open_table, writing
from unshortcut.data.columns import find_columns
from unshortcut.data.table import Record
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.evaluation.slices import find_slices
from unshortcut.methods import registry
from unshortcut.records import Evaluation
from unshortcut.runs.folder import TrainedModel
from unshortcut.runs.inputs import name_tables, read_labelled
from unshortcut.runs.predict import check_readable, predict_rows, write

if TYPE_CHECKING:
    from unshortcut.models.predictor import ModelPredictor

PREDICT_GROUPS = (PredictConfig, TableConfig, HardwareConfig, LogConfig)
EVALUATE_GROUPS = (ScoringConfig, *PREDICT_GROUPS)


class Model:
    """A trained model, loaded when it is first needed and then kept."""

    def __init__(self, model: PathLike) -> None:
        self._model = model
        self._loaded: tuple[object, ModelPredictor] | None = None

    def evaluate(self, tables: TableLike, *, config: PathLike | None = None, **settings: Any) -> list[Evaluation]:
        """See `unshortcut.evaluate`."""
        values = read_settings(EVALUATE_GROUPS, config, settings)
        scoring, reading = ScoringConfig.pick(values), TableConfig.pick(values)
        with log.reporting(quiet=LogConfig.pick(values).quiet):
            model = TrainedModel.find(self._model, with_bias=PredictConfig.pick(values).with_bias)
            if not (sources := name_tables(tables)):
                raise InputError("Give at least one table to score.")
            classes = model.record["classes"] if model.record else []
            parsed = {
                name: read_labelled(sources[name], reading, name, model.columns, classes, scoring.slice)
                for name in sources
            }
            examples = {name: table.examples for name, table in parsed.items()}
            labels.check_map_is_used(scoring.label_map, list(examples.values()))
            slices, classes = find_slices(examples, scoring.slice), classes or self._predictor(model, values).classes
            sets = {
                name: EvalSet(own, labels.match(own, classes, scoring.label_map), slices[name])
                for name, own in examples.items()
            }
            results = {name: self._predictor(model, values).evaluate(table) for name, table in sets.items()}
        return [
            {
                "name": name,
                "table": own.examples.name,
                **own.scores,
                "truncated": own.truncated,
                "skipped": len(parsed[name].skipped),
            }
            for name, own in results.items()
        ]

    def predict(
        self,
        table: TableLike,
        *,
        out: PathLike | None = None,
        overwrite: bool = False,
        config: PathLike | None = None,
        **settings: Any,
    ) -> list[Record]:
        """See `unshortcut.predict`."""
        if isinstance(table, list | tuple) and not table and out is None:
            return []
        return list(self._stream(table, out, overwrite, config, **settings))

    def _stream(
        self,
        source: TableLike,
        out: PathLike | None = None,
        overwrite: bool = False,
        config: Any = None,
        **settings: Any,
    ) -> Iterator[Record]:
        values = read_settings(PREDICT_GROUPS, config, settings)
        if out is not None:
            writing.format_of(out := Path(out))
            if out.exists() and not overwrite:
                raise InputError(f"{out} already exists. Choose another `out`, or give `overwrite=True`.")
        with log.reporting(quiet=LogConfig.pick(values).quiet):
            model = TrainedModel.find(self._model, with_bias=PredictConfig.pick(values).with_bias)
            table = open_table(source, reading := TableConfig.pick(values))
            check_readable(table, columns := find_columns(table, reading, model.columns, labelled=False))
            predictor = self._predictor(model, values)
            if out is None:
                yield from predict_rows(table, columns, predictor)
            else:
                write(out, table, predict_rows(table, columns, predictor), predictor.classes)

    def _predictor(self, model: TrainedModel, values: dict[str, Any]) -> "ModelPredictor":
        from unshortcut.models import Hardware, loading
        from unshortcut.models.predictor import ModelPredictor

        config, with_bias = HardwareConfig.pick(values), PredictConfig.pick(values).with_bias
        if self._loaded is None or self._loaded[0] != (model, config, with_bias):
            predictor = ModelPredictor(loading.load_trained(model.name, hardware := Hardware.choose(config)))
            if with_bias and model.record:
                bias_model = loading.load_trained(str(Path(model.name).with_name("bias_model")), hardware)
                predictor = registry.load(registry.WITH_BIAS)(predictor.model, bias_model, model.record["bias"])
            self._loaded = (model, config, with_bias), predictor
        return self._loaded[1]


def evaluate(
    model: PathLike, tables: TableLike, *, config: PathLike | None = None, **settings: Any
) -> list[Evaluation]:
    """Score a model on labelled tables. Labels are matched by name, and `label_map` covers the rest.

    Args:
        model: A run, or any Hugging Face classifier.
        tables: One table or more. In Python, a list or a {name: table} dict.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        For each table, `accuracy`, `macro_f1`, `auroc` and the scores of its `classes`, all from 0 to 1.
    """
    return Model(model).evaluate(tables, config=config, **settings)


def predict(
    model: PathLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> list[Record]:
    """Classify every row of a table.

    Args:
        model: A run, or any Hugging Face classifier.
        table: The rows to classify. Its columns are kept. In Python, also a list of texts or pairs.
        out: A .csv, .tsv, .jsonl, .json or .parquet file to stream the rows to, instead of giving them back.
        overwrite: Replace `out` if it exists.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        Each row with `prediction` and `probabilities` ({label: p}). With `out`, an empty list.
    """
    return Model(model).predict(table, out=out, overwrite=overwrite, config=config, **settings)
