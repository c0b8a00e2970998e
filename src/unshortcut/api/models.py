"""`train`, `evaluate` and `predict`, and the `Run` that joins them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self, cast

from unshortcut import log
from unshortcut.api.settings import (
    ModelLike,
    PathLike,
    output_folder,
    read_settings,
    result_files,
    save_report,
    with_stored_paths,
)
from unshortcut.config import HardwareConfig, MethodOptions
from unshortcut.data import Record, TableLike, open_table, writing
from unshortcut.data.columns import Expected
from unshortcut.data.detection import find_columns
from unshortcut.errors import GateFailed, InputError
from unshortcut.evaluation.detection import Detector, Positive
from unshortcut.evaluation.verdict import failed_gate
from unshortcut.records import Notes, RunRecord, Scores, Verdict
from unshortcut.report.results import Evaluations, Tabular, scores_row
from unshortcut.runs.evaluate import evaluate_tables
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.predict import PredictedRows, check_readable, predict_rows, write
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.train_inputs import read_train_inputs, without_absent_cues
from unshortcut.settings import EvaluateSettings, PredictSettings, RunSettings

if TYPE_CHECKING:
    from unshortcut.models.windows import Windowed


class Model:
    """A trained model, loaded when it is first needed and then kept."""

    def __init__(self, model: ModelLike) -> None:
        self._model = model
        self._given: GivenModel | None = None

    def evaluate(
        self,
        tables: TableLike,
        *,
        baseline: ModelLike | None = None,
        avoid: Sequence[str] | None = None,
        classes: Sequence[str] | None = None,
        out: PathLike | None = None,
        overwrite: bool = False,
        config: PathLike | None = None,
        **settings: object,
    ) -> Evaluations:
        """See `unshortcut.evaluate`."""
        options, specs = (
            read_settings(EvaluateSettings, config, settings),
            MethodOptions.pick({"avoid": avoid or ()}).avoid,
        )
        if baseline is True or (isinstance(baseline, str) and baseline == "plain" and not Path("plain").exists()):
            raise InputError("`baseline` must name the model to compare with: a run, a folder or a Hub id.")
        if baseline is None and (needs := [name for name in ("fail_on", "metric") if settings.get(name)]):
            raise InputError(f"`{needs[0]}` needs a `baseline` to compare with.")
        outputs = result_files(out, "evaluate", "sets", overwrite=overwrite)
        with log.reporting(quiet=options.quiet, redact=options.redact):
            other = None if baseline is None else _given(baseline, options, classes, with_bias=False)
            model = self._load(options, classes)
            results, ours, theirs = evaluate_tables(model, other, tables, specs, options)
            if outputs:
                from unshortcut.report.evaluation import evaluation_page

                compared = {
                    name: [own.question or own.predictions for own in (ours[name], theirs.get(name)) if own]
                    for name in ours
                }
                save_report(outputs, {"format": 1, "sets": results}, evaluation_page(model.name, results, compared))
        if why := failed_gate(results.verdicts, options.fail_on):
            raise GateFailed(why, results)
        return results

    def predict(
        self,
        table: TableLike,
        *,
        out: PathLike | None = None,
        overwrite: bool = False,
        config: PathLike | None = None,
        **settings: object,
    ) -> PredictedRows:
        """See `unshortcut.predict`."""
        if isinstance(table, list | tuple) and not table and out is None:
            return PredictedRows()
        return PredictedRows(self._stream(table, out, overwrite, config, **settings))

    def _stream(
        self, source: TableLike, out: PathLike | None, overwrite: bool, config: PathLike | None, **settings: object
    ) -> Iterator[Record]:
        options = read_settings(PredictSettings, config, settings)
        if out is not None:
            writing.format_of(out := Path(out).expanduser())
            if out.exists() and not overwrite:
                raise InputError(f"{out} already exists. Choose another `out`, or give `overwrite=True`.")
        with log.reporting(quiet=options.quiet):
            model = self._load(options)
            table = open_table(source, options)
            check_readable(table, columns := find_columns(table, options, Expected(model.columns), labelled=False))
            if not (model.stored or model.in_memory):
                raise InputError(f"{model.name} is a function: call it yourself, or give a transformers model.")
            predictor = scorer = model.scorer.for_answers() if options.threshold is None else model.scorer
            if options.positive:
                predictor = Detector(scorer, Positive.named(options.positive, scorer.classes), options.threshold)
            windows = cast("Windowed", scorer) if model.window_rule else None
            rows = predict_rows(table, columns, predictor, windows)
            if out is None:
                yield from rows
            else:
                write(out, table, rows, predictor, has_windows=bool(windows))

    def _load(self, options: PredictSettings | EvaluateSettings, classes: Sequence[str] | None = None) -> GivenModel:
        old, new = self._given, _given(self._model, options, classes, with_bias=options.with_bias)
        if old and (old.stored, old.hardware, old.with_bias) == (new.stored, new.hardware, new.with_bias):
            new.predictor = old.predictor
        self._given = new
        return new


def _given(
    model: ModelLike, options: PredictSettings | EvaluateSettings, classes: Sequence[str] | None, *, with_bias: bool
) -> GivenModel:
    return GivenModel(model, HardwareConfig.of(options), classes, with_bias, options.positive, options.windows)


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
    **settings: object,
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
    return Model(model).evaluate(
        tables, baseline=baseline, avoid=avoid, classes=classes, out=out, overwrite=overwrite, config=config, **settings
    )


def predict(
    model: PathLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: object,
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


class Run(Tabular, Model):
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

    @property
    def verdicts(self) -> list[Verdict]:
        """One for each set that was judged, the worst first. `verdict` is the sentence of the first."""
        return self.record.get("verdicts") or [self.record["verdict"]]

    def push_to_hub(self, repository: str, *, public: bool = False, overwrite: bool = False) -> str:
        """Upload the checkpoint and its model card, privately unless `public`. Returns the repository's address."""
        from unshortcut.runs.hub import push

        return push(self.path, self.record, repository, public=public, overwrite=overwrite)

    def _rows(self) -> list[Notes]:
        baseline = self.record["baseline_metrics"] or {}
        return [scores_row(name, scores, baseline.get(name)) for name, scores in self.metrics.items()]

    def _caption(self) -> str:
        return self.verdict

    def _gated(self) -> Self:
        if why := failed_gate(self.verdicts, self.record["settings"].get("fail_on")):
            raise GateFailed(why, self)
        return self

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
    traffic: TableLike | None = None,
    answers: TableLike | None = None,
    config: PathLike | None = None,
    **settings: object,
) -> Run:
    """Fine-tune an encoder on a labelled table. After an interruption, the same call resumes.

    Args:
        table: A labelled table, in any form that `inspect` takes.
        out: The run's folder. The checkpoint goes in its model/.
        dev: A table to score after each epoch. Default: a held-out part of the training table.
        challenge: Tables on which shortcuts fail, to score at the end.
        traffic: Unlabelled texts from where the model is used. The trained model is then adapted to them.
        answers: Labelled rows from there, as `review` saves them. All are learned from, and the random ones measure.
        config: A TOML file of settings. Those that are given directly win.
        **settings: The command's other flags with underscores, such as `method="plain"` or `max_rows=5000`.
    """
    own_method = None if isinstance(settings.get("method", ""), str) else settings.pop("method")
    options = read_settings(RunSettings, config, settings)
    place, dev, challenge, traffic, answers = with_stored_paths(
        config, out=out, dev=dev, challenge=challenge, traffic=traffic, answers=answers
    )
    folder = RunFolder(output_folder(place))
    if options.fail_on and not options.baseline:
        raise InputError("`fail_on` needs a `baseline` to compare with.")
    if options.method == "repair":
        raise InputError("That method starts from a trained model. Run `repair` for it.")
    if log.is_main_process():
        folder.check_free(options.overwrite)
        folder.check_spares(options.model, options.bias_model, options.baseline)
    with log.reporting(quiet=options.quiet, redact=options.redact):
        inputs = read_train_inputs(table, dev, challenge, traffic, answers, folder, options)

        from unshortcut.methods.lookup import find_method
        from unshortcut.runs.train import train as run

        if inputs.traffic:
            options = without_absent_cues(options, inputs.train)
        method = find_method(own_method or options.method, options)
        method.check(inputs.train)
        idle = [name for name in method.ignored_options() if name != "word_model" or not inputs.traffic]
        if ignored := ", ".join(f"`{name}`" for name in idle):
            log.warning(f"{ignored}: no effect with `method={method.name!r}` here.")
        return Run(folder.path, _record=run(inputs, folder, method))._gated()
