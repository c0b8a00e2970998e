"""`train`, `evaluate` and `predict`, and the `Run` that joins them."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unshortcut import log
from unshortcut.api.settings import PathLike, output_folder, read_settings
from unshortcut.config import HardwareConfig, LogConfig, PredictConfig, ScoringConfig, TableConfig
from unshortcut.data import Record, TableLike, labels, open_table, writing
from unshortcut.data.columns import Expected, check_names_are_used
from unshortcut.data.detection import find_columns
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.evaluation.slices import find_slices
from unshortcut.methods import registry
from unshortcut.records import Evaluation, RunRecord, Scores
from unshortcut.runs.folder import RunFolder, TrainedModel
from unshortcut.runs.inputs import name_tables, read_inputs, read_labelled
from unshortcut.runs.predict import PredictedRows, check_readable, predict_rows, write
from unshortcut.runs.settings import RUN_GROUPS, RunSettings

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
            parsed, like = {}, Expected(model.columns, classes, strict=len(sources) == 1)
            for name, source in sources.items():
                parsed[name] = read_labelled(source, reading, name, like, scoring.slice)
            examples = {name: table.examples for name, table in parsed.items()}
            check_names_are_used(reading, [own.columns for own in examples.values()])
            labels.check_map_is_used(scoring.label_map, list(examples.values()))
            slices, classes = find_slices(examples, scoring.slice), classes or self._predictor(model, values).classes
            class_maps = {name: labels.match(own, classes, scoring.label_map) for name, own in examples.items()}
            results: list[Evaluation] = []
            for name, own in examples.items():
                found = self._predictor(model, values).evaluate(EvalSet(own, class_maps[name], slices[name]))
                cut, skipped = found.truncated, len(parsed[name].skipped)
                results.append({"name": name, "table": own.name, **found.scores, "truncated": cut, "skipped": skipped})
            return results

    def predict(
        self,
        table: TableLike,
        *,
        out: PathLike | None = None,
        overwrite: bool = False,
        config: PathLike | None = None,
        **settings: Any,
    ) -> PredictedRows:
        """See `unshortcut.predict`."""
        if isinstance(table, list | tuple) and not table and out is None:
            return PredictedRows()
        return PredictedRows(self._stream(table, out, overwrite, config, **settings))

    def _stream(self, source: TableLike, out: Any, overwrite: bool, config: Any, **settings: Any) -> Iterator[Record]:
        values = read_settings(PREDICT_GROUPS, config, settings)
        if out is not None:
            writing.format_of(out := Path(out).expanduser())
            if out.exists() and not overwrite:
                raise InputError(f"{out} already exists. Choose another `out`, or give `overwrite=True`.")
        with log.reporting(quiet=LogConfig.pick(values).quiet):
            model = TrainedModel.find(self._model, with_bias=PredictConfig.pick(values).with_bias)
            table = open_table(source, reading := TableConfig.pick(values))
            check_readable(table, columns := find_columns(table, reading, Expected(model.columns), labelled=False))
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
    return Model(model).predict(table, out=out, overwrite=overwrite, config=config, **settings)


class Run(Model):
    """A finished run. `Run("run/")` opens one from its folder, and `record` is the content of its run.json."""

    def __init__(self, path: PathLike, *, _record: RunRecord | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        super().__init__(self.path)
        self.record = _record or RunFolder(self.path).read()

    @property
    def metrics(self) -> dict[str, Scores]:
        """The scores on "dev" and on each challenge set."""
        return dict(self.record["metrics"])

    @property
    def verdict(self) -> str:
        """One sentence on whether the run beat its baseline. `record["verdict"]` has the figures."""
        return self.record["verdict"]["sentence"]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


def train(
    table: TableLike,
    *,
    out: PathLike | None = None,
    dev: TableLike | None = None,
    challenge: TableLike | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Run:
    """Fine-tune an encoder on a labelled table. After an interruption, the same call resumes.

    Args:
        table: A labelled table, in any form that `inspect` takes.
        out: The run's folder. The checkpoint goes in its model/.
        dev: A table to score after each epoch. Default: a held-out part of the training table.
        challenge: Tables on which shortcuts fail, to score at the end.
        config: A TOML file of settings. Those that are given directly win.
        **settings: The command's other flags with underscores, such as `method="plain"` or `max_rows=5000`.
    """
    own_method = None if isinstance(settings.get("method", ""), str) else settings.pop("method")
    values = read_settings(RUN_GROUPS, config, settings, out=out, dev=dev, challenge=challenge)
    options, folder = RunSettings.pick(values), RunFolder(output_folder(values["out"]))
    if log.is_main_process():
        folder.check_free(options.run.overwrite)
    with log.reporting(quiet=options.log.quiet) as warnings:
        inputs = read_inputs(table, values["dev"], values["challenge"], options)
        from unshortcut.methods.lookup import find_method
        from unshortcut.runs.train import train as run

        method = find_method(own_method or options.run.method, options.flat())
        method.check(inputs.train)
        if ignored := ", ".join(f"`{name}`" for name in method.ignored_options()):
            log.warning(f"{ignored}: no effect with `method={method.name!r}` here.")
        return Run(folder.path, _record=run(inputs, folder, method, options.replace(method=method.name), warnings))
