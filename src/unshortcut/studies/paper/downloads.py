"""Find a task's files in a folder, or download them to it."""

import shutil
import urllib.request
from dataclasses import replace
from os import PathLike
from pathlib import Path

from unshortcut import files, log
from unshortcut.config import TINY_MODEL, HardwareConfig, TableConfig
from unshortcut.data import ParsedTable
from unshortcut.data.formats.memory import HUB_ID, load_from_hub
from unshortcut.errors import InputError, first_line
from unshortcut.methods.settings import RunSettings
from unshortcut.models.loading import download_model
from unshortcut.runs.inputs import extra_columns, read_labelled
from unshortcut.studies.paper.tasks import TASKS, TaskFile
from unshortcut.training.storage import cache_folder

Folder = str | PathLike[str] | None

_ENDINGS = (".jsonl.gz", ".jsonl", ".parquet", ".tsv", ".tsv.gz", ".csv", ".csv.gz", ".txt")


def download_all(tasks: list[str], data_dir: Folder, settings: RunSettings) -> None:
    """Fetch every model and file, for machines without a network."""
    for model in {settings.model, settings.bias_model or TINY_MODEL}:
        download_model(model, HardwareConfig.of(settings))
    for task in tasks:
        _task_paths(task, data_dir, download=True)


def read_task(task: str, data_dir: Folder, settings: RunSettings) -> dict[str, ParsedTable]:
    tables = {}
    for role, path in _task_paths(task, data_dir, download=data_dir is None).items():
        examples, skipped = read_labelled(path, TableConfig(), role, extra=extra_columns(settings))
        names = {str(number): name for number, name in enumerate(TASKS[task].files[role].numbers)}
        classes = tuple(names.get(label, label) for label in examples.classes)
        tables[role] = ParsedTable(replace(examples, classes=classes), skipped)
    return tables


def _task_paths(task: str, data_dir: Folder, *, download: bool) -> dict[str, Path]:
    folder = Path(data_dir).expanduser() if data_dir else cache_folder() / "data"
    paths = {}
    missing = []
    for role, wanted in TASKS[task].files.items():
        try:
            paths[role] = _find(wanted, folder) or fetch(wanted, folder, download=download)
        except InputError as error:
            if wanted.optional:
                log.warning(f"{error} Going on without it.")
            else:
                missing.append(str(error))
    if missing:
        raise InputError(" ".join(missing))
    return paths


def fetch(wanted: TaskFile, folder: Path, *, download: bool) -> Path:
    """Download a file, or say how to get it."""
    ending = ".parquet" if HUB_ID.fullmatch(wanted.origin) else ""
    why = ""
    if wanted.origin.startswith(("https://", "http://")):
        ending = Path(wanted.origin.split("?")[0]).suffix or ".tsv"
    target = folder / (wanted.stem + (ending or ".tsv"))
    if ending and download:
        try:
            return _download(wanted.origin, target)
        except InputError as error:
            why = f" and could not be downloaded ({first_line(error.__cause__ or error)})"
    elif ending:
        why = " (`download_only` fetches it)"
    raise InputError(f"{wanted.stem} is not in {folder}{why}. Get it from {wanted.origin}, and put it at {target}.")


def _find(wanted: TaskFile, folder: Path) -> Path | None:
    candidates = [folder / (wanted.stem + ending) for ending in _ENDINGS]
    found = next((path for path in candidates if path.is_file()), None)
    if found:
        return found
    for name in wanted.published:
        paths = [path for depth in ("", "*/", "*/*/") for path in sorted(folder.glob(depth + name))]
        if len(paths) > 1 and "*" in name:
            raise InputError(f"{paths[0]} is one of several files. Join them as {folder / wanted.stem}.parquet.")
        if paths:
            return paths[0]
    return None


def _download(origin: str, target: Path) -> Path:
    log.info(f"Downloading {origin} to {target}.")
    if HUB_ID.fullmatch(origin):
        dataset = load_from_hub(origin, ())
        with files.replacing(target) as partial:
            dataset.to_parquet(str(partial))
        return target
    with files.replacing(target) as partial, partial.open("wb") as file:
        try:
            with urllib.request.urlopen(origin, timeout=60) as response:
                if response.headers.get_content_type() == "text/html":
                    raise ValueError("the address gave a web page")
                shutil.copyfileobj(response, file)
                if getattr(response, "length", 0):
                    raise ValueError("the download was cut short")
        except Exception as error:  # sockets, TLS and HTTP each have their own kinds
            raise InputError(origin) from error
    return target
