"""A run's folder: who may write to it, whether it can resume, and how it is finished and read."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self, TypedDict, cast

import numpy as np
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from unshortcut import files, log, migrations
from unshortcut.arrays import Indices
from unshortcut.data import Columns
from unshortcut.data.copies import SeenRows
from unshortcut.errors import Busy, InputError, first_line, quoted
from unshortcut.files import Outputs
from unshortcut.methods.settings import RunSettings
from unshortcut.records import Notes, RunRecord
from unshortcut.tasks import Predictions

FORMAT = 1
_STARTED_FORMAT = 3

_TRAINED_ROWS = "trained_rows.safetensors"
_MODELS = ("model", "bias_model", "baseline_model")
_RESULTS = (*_MODELS, "predictions.safetensors", "report.html", "counter_pairs.csv", "made_rows.jsonl", _TRAINED_ROWS)
_STATE = re.compile(r".+\.(done|\d{8})\.safetensors")


class Identity(TypedDict):
    """All that decides a run's result."""

    settings: dict[str, object]
    data: dict[str, str]  # fingerprints of the tables, the models, and any files or code of the method's
    method_version: int


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "run.json"  # written last, so its presence means "finished"
        self.resume = path / "resume"
        self.outputs = Outputs(
            path, "run.json", "metrics", _RESULTS, self.resume / "results", migrations.unlisted_files
        )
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

    def check_spares(self, *models: str | None) -> None:
        """Refuse to write a run over a model that it reads, by whatever path that is reached."""
        replaced = [(self.path / name).resolve() for name in _MODELS]
        for model in filter(os.path.isdir, map(os.path.expanduser, filter(None, models))):
            source = Path(model).resolve()
            source = source / "model" if (source / "run.json").is_file() else source
            paths = [source, *(path.resolve() for path in source.iterdir())]
            if source == self.path.resolve() or any(
                path.is_relative_to(replaced_path) for path in paths for replaced_path in replaced
            ):
                raise InputError(f"{self.path} holds {model}, which this command reads. Choose another `out`.")

    @contextmanager
    def claimed(self, identity: Identity, overwrite: bool) -> Iterator[Notes]:
        """Hold the folder for one run. Saved state is kept if it was made with the same identity.

        Yields any settings that the saved state needs.
        """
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
            yield self._begin({"format": _STARTED_FORMAT, **identity}, overwrite)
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

    def abandon(self) -> None:
        """Drop the saved state of a run that is not to be finished."""
        self._clear()

    def read(self) -> RunRecord:
        if not self.record.is_file():
            if self._started.exists():
                why = "is not finished: train it again"
            else:
                why = "holds no run. Check the path"
            raise InputError(f"{self.path} {why}.")
        keys = ("settings", "classes", "columns", "metrics")
        return cast(RunRecord, _read_versioned(self.record, keys, FORMAT, "Copy the run again."))

    def read_predictions(self) -> dict[str, Predictions]:
        """By set. With these, models can be compared row by row."""
        path = self.path / "predictions.safetensors"
        found = {}
        try:
            with safe_open(path, "np") as file:
                for name, about in json.loads(file.metadata()["sets"]).items():
                    p, labels, groups = (
                        file.get_tensor(f"{name}/{part}") for part in ("probabilities", "labels", "groups")
                    )
                    found[name] = Predictions(p, labels, tuple(about["classes"]), about["meanings"], groups)
        except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({first_line(error)}). Delete {self.path} to run it again.") from None
        return found

    def read_trained_rows(self) -> SeenRows:
        """The rows whose labels its model has learned. A run that did not keep them has none."""
        path = self.path / _TRAINED_ROWS
        if not path.is_file():
            return SeenRows.of()
        try:
            return SeenRows(**load_file(path))
        except (SafetensorError, OSError, TypeError) as error:
            raise InputError(f"{path} is damaged ({first_line(error)}). Copy the run again.") from None

    def was_split_by_exact_copies(self) -> bool:
        """Whether it holds an unfinished run that must keep the split that it began with."""
        with suppress(InputError):
            started = _read_versioned(self._started, (), _STARTED_FORMAT, "")
            return self._has_state() and migrations.split_by_exact_copies(started)
        return False

    def _begin(self, started: Notes, overwrite: bool) -> Notes:
        if self._has_state():
            try:
                fix = "Give `overwrite=True` to start again."
                stored = _read_versioned(self._started, ("settings", "data"), _STARTED_FORMAT, fix)
                before = migrations.started(stored, started)
                if migrations.trained_on_half_of_its_answers(stored) and "answers'" in started["data"]:
                    log.warning(f"The unfinished run in {self.path} used its answers in another way, and starts again.")
                    overwrite = True
                changes = _changes(before, started)
                if changes:
                    fix = "Undo that to resume it, choose another `out`, or give `overwrite=True` to start again."
                    raise InputError(f"{self.path} holds an unfinished run, and {'; '.join(changes)}. {fix}")
            except InputError:
                if not overwrite:
                    raise
            else:
                log.info(f"Resuming the unfinished run in {self.path}.")
                if before["method_version"] != started["method_version"]:
                    log.warning(
                        f"This run was begun by version {before['method_version']} of its method. It goes on from "
                        f"its saved weights under version {started['method_version']}."
                    )
                self._clear(keep_state=True)
                return migrations.implied_settings(before)
        self._clear()
        files.write_json(self._started, started)
        return {}

    def _has_state(self) -> bool:
        return any(_STATE.fullmatch(path.name) for path in self.resume.glob("*.safetensors"))

    def _clear(self, *, keep_state: bool = False) -> None:
        self.outputs.discard_staged()
        for path in self.resume.iterdir():
            is_state = path.name in ("started.json", "plan.json") or _STATE.fullmatch(path.name)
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
        return Columns(**cast(Notes, self.record["columns"])) if self.record else None


def save_predictions(folder: Path, sets: Mapping[str, tuple[Predictions, Indices]]) -> None:
    """Each set's predictions, with the line numbers of its rows."""
    arrays: dict[str, np.ndarray] = {}
    about = {}
    for name, (predictions, lines) in sets.items():
        parts = predictions.arrays() | {"lines": lines}
        arrays |= {f"{name}/{part}": np.ascontiguousarray(values) for part, values in parts.items()}
        about[name] = {"classes": predictions.classes, "meanings": predictions.class_map}
    save_file(arrays, folder / "predictions.safetensors", {"sets": json.dumps(about)})


def save_trained_rows(folder: Path, rows: SeenRows) -> None:
    save_file(rows._asdict(), folder / _TRAINED_ROWS)


def _changes(before: Notes, now: Notes) -> list[str]:
    old, new = RunSettings().affecting_result() | before["settings"], now["settings"]  # a setting may be newer
    changes = [f"`{key}` was {quoted(old[key])} and is now {quoted(new[key])}" for key in new if old[key] != new[key]]
    # Other settings can give another sample or split, so the data is only blamed when they are the same.
    names = [name for name in before["data"] | now["data"] if before["data"].get(name) != now["data"].get(name)]
    return changes or [f"the {name} data has changed" for name in names]


def _read_versioned(path: Path, keys: tuple[str, ...], newest: int, fix: str) -> Notes:
    try:
        content: Notes = json.loads(path.read_bytes())
        is_newer = content["format"] > newest
        if not is_newer and (missing := [key for key in keys if key not in content]):
            raise ValueError(f"it has no {missing[0]}")
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). {fix}") from None
    if is_newer:
        raise InputError(f"{path} has format {content['format']}, from a newer unshortcut. Upgrade to open it.")
    return content
