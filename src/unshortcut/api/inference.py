"""`evaluate` and `predict`: using a trained model."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unshortcut import console
from unshortcut.api.options import PathLike, resolve
from unshortcut.data import matching, output
from unshortcut.data.columns import choose
from unshortcut.data.sources import Source, open_table
from unshortcut.data.table import Record
from unshortcut.errors import InputError
from unshortcut.runs import prediction
from unshortcut.runs.inputs import Scored, named, read_labelled
from unshortcut.runs.located import Located, locate
from unshortcut.scoring.slices import named_slices
from unshortcut.settings import Evaluating, Predicting

if TYPE_CHECKING:
    from unshortcut.runs.predictor import Predictor


class Model:
    """A trained model, loaded when it is first needed and then kept."""

    def __init__(self, model: PathLike) -> None:
        self._model = model
        self._loaded: tuple[object, Predictor] | None = None

    def evaluate(self, tables: Source, *, config: PathLike | None = None, **settings: Any) -> list[dict[str, Any]]:
        """See `unshortcut.evaluate`."""
        options = resolve(Evaluating, config, settings)
        with console.reporting(quiet=options.quiet):
            model = locate(self._model, with_bias=options.with_bias)
            if not (sources := named(tables)):
                raise InputError("Give at least one table to score.")
            classes = model.record.get("classes", ())
            found = {
                name: read_labelled(table, options, name, model.columns, classes, options.slice)
                for name, table in sources.items()
            }
            matching.check_map_is_used(options.label_map, list(found.values()))
            slices = named_slices(list(found.values()), options.slice)
            classes = classes or self._predictor(model, options).classifier.classes
            scored = {
                name: Scored(rows, matching.match(rows, classes, options.label_map), groups)
                for (name, rows), groups in zip(found.items(), slices, strict=True)
            }
            outcomes = {name: self._predictor(model, options).assess(table) for name, table in scored.items()}
        return [
            {"name": name, "table": found[name].name, **outcome.scores}
            | {"truncated": outcome.truncated, "skipped": len(found[name].skipped)}
            for name, outcome in outcomes.items()
        ]

    def predict(
        self,
        table: Source,
        *,
        out: PathLike | None = None,
        overwrite: bool = False,
        config: PathLike | None = None,
        **settings: Any,
    ) -> list[Record]:
        """See `unshortcut.predict`."""
        if isinstance(table, list | tuple) and not table and out is None:
            return []
        return list(self._stream(table, out, overwrite, config, settings))

    def _stream(
        self, source: Source, out: PathLike | None, overwrite: bool, config: PathLike | None, settings: dict[str, Any]
    ) -> Iterator[Record]:
        options = resolve(Predicting, config, settings)
        if out is not None:
            output.format_of(out := Path(out))
            if out.exists() and not overwrite:
                raise InputError(f"{out} already exists. Choose another --out, or give --overwrite.")
        with console.reporting(quiet=options.quiet):
            model = locate(self._model, with_bias=options.with_bias)
            table = open_table(source, options)
            columns = choose(table, options, model.columns, labelled=False)
            prediction.check_readable(table, columns)
            predictor = self._predictor(model, options)
            rows = prediction.predictions(table, columns, predictor)
            if out is None:
                yield from rows
            else:
                prediction.write(out, table, rows, predictor.classifier.classes)

    def _predictor(self, model: Located, options: Predicting) -> "Predictor":
        from unshortcut.runs.predictor import Predictor

        key = (model.record, options.device, options.precision, options.fast_path, options.with_bias)
        if self._loaded is None or self._loaded[0] != key:
            self._loaded = key, Predictor.load(model, options)
        return self._loaded[1]


def evaluate(
    model: PathLike, tables: Source, *, config: PathLike | None = None, **settings: Any
) -> list[dict[str, Any]]:
    """Score a run, or any Hugging Face classifier, on one table, a list of tables or a dict of them.

    Returns a dict per table with `accuracy`, `macro_f1`, `auroc` and `classes`, all from 0 to 1.
    Labels are matched by name; `label_map={"theirs": "ours"}` covers the rest.
    """
    return Model(model).evaluate(tables, config=config, **settings)


def predict(
    model: PathLike,
    table: Source,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> list[Record]:
    """Classify every row of a table, or of a list of texts or pairs.

    Returns each row with `prediction` and `probabilities` ({label: p}). With `out`, the rows are
    streamed to that file instead, and the list is empty.
    """
    return Model(model).predict(table, out=out, overwrite=overwrite, config=config, **settings)
