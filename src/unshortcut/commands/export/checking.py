"""Export a model for another runtime, and keep the result only if it answers as the model does."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unshortcut import files, log
from unshortcut.data import Columns, Examples, TableLike, copies, labels
from unshortcut.errors import InputError, UnshortcutError
from unshortcut.evaluation.predictions import EvalSet, Predictor
from unshortcut.evaluation.verdict import failed_gate
from unshortcut.files import Outputs
from unshortcut.models import saving
from unshortcut.models.classifier import Classifier
from unshortcut.models.predictor import ModelPredictor
from unshortcut.models.tokens import tokenize
from unshortcut.records import Export, ExportCheck
from unshortcut.runs.inputs import read_texts
from unshortcut.runs.judging import judge, score_sets
from unshortcut.runs.predictors import GivenModel
from unshortcut.serving.example import serving_example
from unshortcut.serving.graph import write_graph
from unshortcut.serving.predictor import ExportedPredictor
from unshortcut.serving.runtimes import RUNTIMES, Runtime
from unshortcut.settings import EvaluateSettings, ExportSettings

_TRIAL_TEXTS = ["One", "A second text, which is longer than the others and so is not padded.", "And a third!"]
_TOLERANCE = 1e-3  # of a probability, without int8
_FEWEST_CHECKED = 200
_MOST_CHECKED = 2000
_CALIBRATED_SHARE = 0.25
_MOST_CALIBRATED = 128
_MOST_CHANGED, _MOST_CHANGED_OF_A_CLASS = 0.02, 0.1  # of the answers, where there are no labels
_FEWEST_OF_A_CLASS = 10
_SET = "check"


def export(given: GivenModel, check: TableLike | None, outputs: Outputs, settings: ExportSettings) -> Export:
    runtime = RUNTIMES[settings.format]
    runtime.require(int8=settings.int8)
    rows = None if check is None else _read(given, check, settings)
    model = _exportable(given)
    calibrated = None
    if rows and settings.int8:
        size = min(int(_CALIBRATED_SHARE * len(rows)), _MOST_CALIBRATED)
        calibrated, rows = (rows.take(part) for part in np.split(np.arange(len(rows)), [size]))
    with tempfile.TemporaryDirectory(prefix="unshortcut-") as temporary:
        log.info(f"Exporting {given.name}.")
        graph = Path(temporary, "model.onnx")
        write_graph(model, graph)
        for precision, folder in _candidates(model, runtime, graph, calibrated):
            exported = ExportedPredictor(folder)
            if not settings.int8:
                _check_exact(given, exported)
            checked = _compared(given, given.with_windows(exported), rows, settings) if rows else None
            if not checked or not checked["fault"]:
                record = Export(format=1, model=given.name, runtime=runtime.name, precision=precision, check=checked)
                _write(folder, given, runtime, outputs, record)
                return record
            log.info(f"In {precision}, {checked['fault']}")
    assert checked
    fix = "Export it without `int8`." if settings.int8 else "Serve it with transformers."
    raise UnshortcutError(f"The export failed its check, so nothing is written: {checked['fault']} {fix}")


def _read(given: GivenModel, check: TableLike, settings: ExportSettings) -> Examples:
    """Each text once, in random order."""
    examples = read_texts(check, settings, given.columns, most=10 * _MOST_CHECKED).examples
    distinct = np.random.default_rng(0).permutation(copies.distinct_rows(examples))
    if settings.int8 and len(distinct) < _FEWEST_CHECKED:
        raise InputError(f"{examples.name} has {len(distinct)} distinct texts, and `int8` needs {_FEWEST_CHECKED}.")
    return examples.take(distinct[:_MOST_CHECKED])


def _exportable(given: GivenModel) -> Classifier:
    if not isinstance(given.predictor, ModelPredictor):
        raise InputError(f"{given.name} is not a transformers model, so it can't be exported.")
    model = given.predictor.model
    if model.stock.padding != "right" or model.stock.is_decoder or len(set(model.classes)) < len(model.classes):
        fix = "Serve it with transformers."
        raise InputError(f"{given.name} is not an encoder with a name for each output, such as BERT or RoBERTa. {fix}")
    return model


def _candidates(
    model: Classifier, runtime: Runtime, graph: Path, calibrated: Examples | None
) -> Iterator[tuple[str, Path]]:
    """Each one's precision and folder, the quickest first."""

    def new_folder(name: str) -> Path:
        folder = graph.with_name(name)
        saving.save_without_weights(model.model, model.tokenizer, folder)
        return folder

    if calibrated is None:
        folder = new_folder("fp32")
        runtime.store(graph, folder)
        yield "fp32", folder
        return
    tokens = tokenize(model.tokenizer, *calibrated.both_sides)
    # One row at a time, so that no padding shapes the ranges.
    batches = [tokens.padded(np.array([row]), model.stock.pad_token_id) for row in range(len(tokens))]
    for precision, spares_outliers in (("int8", False), ("int8 and fp32", True)):
        folder = new_folder(precision)
        runtime.store_int8(graph, folder, batches, spares_outliers=spares_outliers)
        yield precision, folder


def _check_exact(given: GivenModel, exported: Predictor) -> None:
    """With another batch size and other lengths than it was traced with."""
    none = np.full(len(_TRIAL_TEXTS), -1)
    trial = Examples("a trial", Columns("text", "pair"), _TRIAL_TEXTS, _TRIAL_TEXTS[::-1], none, (), none, none)
    with log.reporting(quiet=True, nested=True):
        error = np.abs(exported.predict_proba(trial) - given.predictor.predict_proba(trial)).max()
    if not error <= _TOLERANCE:
        problem = f"The export's probabilities are off by {error:.3f}, so nothing is written."
        raise UnshortcutError(f"{problem} Serve {given.name} with transformers.")


def _compared(given: GivenModel, exported: Predictor, rows: Examples, settings: ExportSettings) -> ExportCheck:
    original = given.scorer
    before = original.predict_proba(rows)
    after = exported.predict_proba(rows)
    old_answers = original.decide(rows, before)
    is_changed = (old_answers != exported.decide(rows, after)).any(1)
    checked = ExportCheck(table=rows.name, rows=len(rows), changed=int(is_changed.sum()), verdict=None, fault=None)
    if not is_changed.any():
        return checked
    if rows.classes:
        sets = {_SET: EvalSet(rows, labels.match(rows, original.classes, settings.label_map))}
        judging = EvaluateSettings(positive=given.flagged_class if original.task.exclusive else None)
        ours = score_sets(exported, sets, judging, {_SET: after})
        theirs = score_sets(original, sets, judging, {_SET: before})
        verdict = checked["verdict"] = judge(_SET, sets[_SET], ours, theirs, "the original model", judging, None)
        checked["fault"] = verdict["sentence"] if failed_gate([verdict], "worse") else None
        return checked
    by_class = [is_changed[has_answer].mean() for has_answer in old_answers.T if has_answer.sum() >= _FEWEST_OF_A_CLASS]
    if is_changed.mean() > _MOST_CHANGED or max(by_class, default=0) > _MOST_CHANGED_OF_A_CLASS:
        checked["fault"] = f"it changes {is_changed.sum():,} of {len(rows):,} answers, which is too many."
    return checked


def _write(folder: Path, given: GivenModel, runtime: Runtime, outputs: Outputs, record: Export) -> None:
    with outputs.writing(record) as staging:
        shutil.copytree(folder, staging, dirs_exist_ok=True)
        example = serving_example(runtime, given.predictor.task, given.window_rule or "first", given.window_output)
        files.write_text(staging / "serve.py", example)
    log.info(f"Wrote {outputs.folder}. Its serve.py shows how to use it.")
