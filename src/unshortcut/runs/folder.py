"""A run's folder: who may write to it, whether it can resume, and how it is finished and read."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import numpy as np
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from unshortcut import files, log
from unshortcut.data import Columns, Indices
from unshortcut.errors import Busy, InputError, first_line, quoted
from unshortcut.evaluation.predictions import MultiLabelPredictions, Predictions
from unshortcut.files import Outputs
from unshortcut.records import RunRecord
from unshortcut.runs.settings import RunSettings

FORMAT = 1

_RESULTS = (
    "model",
    "bias_model",
    "baseline_model",
    "predictions.safetensors",
    "report.html",
    "counter_pairs.csv",
    "made_rows.jsonl",
)
_CHECKPOINT_FILES = (
    "config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json "
    "vocab.txt vocab.json merges.txt bpe.codes spm.model spiece.model sentencepiece.bpe.model chat_template.jinja"
)
_PARTS = ("probabilities", "labels", "groups", "lines")  # of each set in predictions.safetensors
_STATE = re.compile(r".+\.(done|\d{8})\.safetensors")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "run.json"  # written last, so its presence means "finished"
        self.resume = path / "resume"
        self.outputs = Outputs(path, "run.json", "metrics", _RESULTS, self.resume / "results", _unlisted_files)
        self._started = self.resume / "started.json"

    @classmethod
    def of_model(cls, model: str | os.PathLike[str]) -> Self:
        """The folder of a run, given that or its model folder."""
        path = Path(model).expanduser()
        return cls(path.parent if path.name == "model" and (path.parent / "run.json").is_file() else path)

    def check_free(self, overwrite: bool) -> None:
        is_foreign = self.resume.exists() and not (self.resume / "lock").exists() and not self._started.exists()
        if is_foreign and (not self.resume.is_dir() or any(self.resume.iterdir())):
            raise InputError(f"{self.resume} is not a run's saved state. Move it, or choose another `out`.")
        self.outputs.check_free()
        if self.record.exists() and not overwrite:
            raise InputError(f"{self.path} holds a finished run. Choose another `out`, or give `overwrite=True`.")

    @contextmanager
    def claimed(self, settings: dict[str, Any], data: dict[str, str], overwrite: bool) -> Iterator[None]:
        """Hold the folder for one run. Saved state is kept if it was made from these settings and data."""
        is_new = not self.path.exists()
        lock = FileLock(self.resume / "lock")
        with files.writing(self.path):
            self.resume.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                raise Busy(f"Another run is using {self.path}. Wait for it, or choose another `out`.") from None
        try:
            self.check_free(overwrite)  # again: another run may have finished since
            self._begin(json.loads(json.dumps({"format": FORMAT, "settings": settings, "data": data})), overwrite)
            yield
        finally:
            lock.release()
            if not self._has_state():
                with suppress(OSError):  # a folder that holds files of the user's stays
                    self._clear()
                    (self.resume / "lock").unlink(missing_ok=True)
                    self.resume.rmdir()
                    if is_new:
                        self.path.rmdir()

    @contextmanager
    def finishing(self, record: RunRecord) -> Iterator[Path]:
        """Yield a folder for the results. An overwritten run stays whole until they are all written."""
        with self.outputs.writing(record) as staging:
            yield staging
        self._clear()

    def read(self) -> RunRecord:
        if not self.record.is_file():
            why = "is not finished: train it again" if self._started.exists() else "holds no run. Check the path"
            raise InputError(f"{self.path} {why}.")
        keys = ("settings", "classes", "columns", "metrics")
        return cast(RunRecord, _read_versioned(self.record, keys, "Copy the run again."))

    def read_predictions(self) -> dict[str, Predictions]:
        """By set. With these, models can be compared row by row."""
        path, found = self.path / "predictions.safetensors", {}
        try:
            with safe_open(path, "np") as file:
                for name, about in json.loads(file.metadata()["sets"]).items():
                    p, labels, groups = (file.get_tensor(f"{name}/{part}") for part in _PARTS[:3])
                    found[name] = Predictions(p, labels, tuple(about["classes"]), about["meanings"], groups)
        except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({first_line(error)}). Delete {self.path} to run it again.") from None
        return found

    def unfinished_data(self) -> dict[str, str] | None:
        """The fingerprints of the unfinished run that the folder holds, if it holds one."""
        with suppress(InputError):
            return dict(_read_versioned(self._started, ("data",), "")["data"]) if self._has_state() else None
        return None

    def _begin(self, started: dict[str, Any], overwrite: bool) -> None:
        if self._has_state():
            try:
                before = _read_versioned(self._started, ("settings", "data"), "Give `overwrite=True` to start again.")
                if changes := _changes(before, started):
                    fix = "Undo that to resume it, choose another `out`, or give `overwrite=True` to start again."
                    raise InputError(f"{self.path} holds an unfinished run, and {'; '.join(changes)}. {fix}")
            except InputError:
                if not overwrite:
                    raise
            else:
                log.info(f"Resuming the unfinished run in {self.path}.")
                self._clear(keep_state=True)
                return
        self._clear()
        files.write_json(self._started, started)

    def _has_state(self) -> bool:
        return any(_STATE.fullmatch(path.name) for path in self.resume.glob("*.safetensors"))

    def _clear(self, *, keep_state: bool = False) -> None:
        self.outputs.discard_staged()
        for path in self.resume.iterdir():
            is_state = path == self._started or _STATE.fullmatch(path.name)
            is_temporary = re.fullmatch(r"\..+\.partial|\.tmp\w{6}", path.name)  # ours, and safetensors'
            if is_temporary or (is_state and not keep_state):
                path.unlink()


class TrainedModel(NamedTuple):
    name: str  # for transformers to load
    record: RunRecord | None = None  # if it comes from a run

    @classmethod
    def find(cls, model: str | os.PathLike[str], *, with_bias: bool = False) -> Self:
        """`model` is a run, a run's model folder, or any Hugging Face classifier."""
        folder = RunFolder.of_model(model)
        record = folder.read() if folder.record.is_file() or folder.resume.is_dir() else None
        if with_bias and not (record and (folder.path / "bias_model" / "config.json").is_file()):
            raise InputError(f"`with_bias` needs a bias model, which {model} lacks. Train with `keep_bias_model=True`.")
        return cls(str(folder.path / "model"), record) if record else cls(os.fspath(model))

    @property
    def columns(self) -> Columns | None:
        return Columns(**cast(Any, self.record["columns"])) if self.record else None


def save_predictions(folder: Path, sets: Mapping[str, tuple[Predictions, Indices]]) -> None:
    """Each set's predictions, with the line numbers of its rows."""
    arrays: dict[str, Any] = {}
    for name, (own, lines) in sets.items():
        parts = zip(_PARTS, (own.probabilities, own.labels, own.groups, lines), strict=True)
        arrays |= {f"{name}/{part}": np.ascontiguousarray(values) for part, values in parts}
        if isinstance(own, MultiLabelPredictions):
            arrays[f"{name}/label_sets"] = np.ascontiguousarray(own.label_sets)
    about = {name: {"classes": own.classes, "meanings": own.class_map} for name, (own, _) in sets.items()}
    save_file(arrays, folder / "predictions.safetensors", {"sets": json.dumps(about)})


def _unlisted_files(record: dict[str, Any]) -> list[str]:
    """The files of a run whose record does not list them."""
    models = ["model", "bias_model"] if record.get("metrics_with_bias") else ["model"]
    names = ["model/README.md", "predictions.safetensors", "report.html"]
    if any(epoch.get("retrospection", {}).get("pairs") for epoch in record.get("epochs", [])):
        names.append("counter_pairs.csv")
    return names + [f"{model}/{name}" for model in models for name in _CHECKPOINT_FILES.split()]


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    defaults = json.loads(json.dumps(RunSettings.pick({}).affecting_result()))  # of settings newer than that run
    old, new = defaults | before["settings"], defaults | now["settings"]
    changed = (key for key in old if old[key] != new.get(key))
    changes = [f"`{key}` was {quoted(old[key])} and is now {quoted(new.get(key))}" for key in changed]
    # Other settings can give another sample or split, so the data is only blamed when they are the same.
    names = (name for name in before["data"] if before["data"][name] != now["data"].get(name))
    added = now["data"].keys() - before["data"].keys() - {"method's state"}  # the first release did not store that
    return changes or [f"the {name} data has changed" for name in (*names, *sorted(added))]


def _read_versioned(path: Path, keys: tuple[str, ...], fix: str) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        is_newer = content["format"] > FORMAT
        if not is_newer and (missing := [key for key in keys if key not in content]):
            raise ValueError(f"it has no {missing[0]}")
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). {fix}") from None
    if is_newer:
        raise InputError(f"{path} has format {content['format']}, from a newer unshortcut. Upgrade to open it.")
    return content
