"""A run's folder: who may write to it, whether it can resume, and how it is finished."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unshortcut import console, files
from unshortcut.errors import Busy, InputError, first_line, shown
from unshortcut.outputs import Outputs
from unshortcut.settings import flag

FORMAT = 1

_RESULTS = ("model", "bias_model", "predictions.safetensors", "report.html", "counter_pairs.csv")
_CHECKPOINT_FILES = (
    "config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json "
    "vocab.txt vocab.json merges.txt bpe.codes spm.model spiece.model sentencepiece.bpe.model chat_template.jinja"
)
_STATE = re.compile(r".+\.(done|\d{8})\.safetensors")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = path / "run.json"  # written last, so its presence means "finished"
        self.resume = path / "resume"
        self.outputs = Outputs(path, "run.json", "metrics", _RESULTS, self.resume / "results", _unlisted_files)
        self._started = self.resume / "started.json"

    def check_free(self, overwrite: bool) -> None:
        is_foreign = self.resume.exists() and not (self.resume / "lock").exists() and not self._started.exists()
        if is_foreign and (not self.resume.is_dir() or any(self.resume.iterdir())):
            raise InputError(f"{self.resume} is not a run's saved state. Move it, or choose another --out.")
        self.outputs.check_free()
        if self.record.exists() and not overwrite:
            raise InputError(f"{self.path} already holds a finished run. Choose another --out, or give --overwrite.")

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
                raise Busy(f"Another run is using {self.path}. Wait for it, or choose another --out.") from None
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
    def finishing(self, record: Mapping[str, Any]) -> Iterator[Path]:
        """Yield a folder for the results. An overwritten run stays whole until they are all written."""
        with self.outputs.writing({"format": FORMAT, **record}) as staging:
            yield staging
        self._clear()

    def read(self) -> dict[str, Any]:
        if not self.record.is_file():
            why = (
                "is not finished: run its train command again"
                if self._started.exists()
                else "holds no run. Check the path"
            )
            raise InputError(f"{self.path} {why}.")
        return _read_versioned(self.record, ("settings", "classes", "columns", "metrics"), "Copy the run again.")

    def _begin(self, started: dict[str, Any], overwrite: bool) -> None:
        if self._has_state():
            try:
                before = _read_versioned(self._started, ("settings", "data"), "Give --overwrite to start again.")
                if changes := _changes(before, started):
                    raise InputError(
                        f"{self.path} holds an unfinished run, and {'; '.join(changes)}. "
                        "Undo that to resume it, choose another --out, or give --overwrite to start again."
                    )
            except InputError:
                if not overwrite:
                    raise
            else:
                console.notice(f"Resuming the unfinished run in {self.path}.")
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


def _unlisted_files(record: dict[str, Any]) -> list[str]:
    """The files of a run whose record does not list them."""
    models = ["model", "bias_model"] if record.get("metrics_with_bias") else ["model"]
    names = ["model/README.md", "predictions.safetensors", "report.html"]
    if any(epoch.get("retrospection", {}).get("pairs") for epoch in record.get("epochs", [])):
        names.append("counter_pairs.csv")
    return names + [f"{model}/{name}" for model in models for name in _CHECKPOINT_FILES.split()]


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changes = [
        f"{flag(name)} was {shown(old)} and is now {shown(now['settings'].get(name))}"
        for name, old in before["settings"].items()
        if old != now["settings"].get(name)
    ]
    # Other settings can give another sample or split, so the data is only blamed when they are the same.
    names = before["data"] | now["data"]
    return changes or [
        f"the {name} data has changed" for name in names if before["data"].get(name) != now["data"].get(name)
    ]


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
