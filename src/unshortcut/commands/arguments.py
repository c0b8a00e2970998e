"""Settings from keywords and a TOML file, and the places that they name for results."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from unshortcut import files, log
from unshortcut.config import Config
from unshortcut.data.formats.text import TextFile
from unshortcut.errors import InputError, quoted, suggestion
from unshortcut.files import Outputs
from unshortcut.methods.settings import RunSettings
from unshortcut.settings import (
    AuditSettings,
    EvaluateSettings,
    ExportSettings,
    PredictSettings,
    ProbeSettings,
    ReviewSettings,
)

PathLike = str | os.PathLike[str]
ModelLike = object  # a path or Hub id, a transformers model or pipeline, a function, or an object with predict_proba
Settings = TypeVar("Settings", bound=Config)
_PATHS = ("out", "dev", "challenge", "answers", "traffic", "trained_on")
_THRESHOLDS = ("at_recall", "false_alarms", "threshold", "baseline_threshold")
_COMMANDS = (RunSettings, EvaluateSettings, ProbeSettings, AuditSettings, ReviewSettings, PredictSettings)
_FILE_KEYS = [*(option.name for kind in (*_COMMANDS, ExportSettings) for option in fields(kind)), *_PATHS]


def given_settings(kind: type[Config], config: PathLike | None, keywords: Mapping[str, object]) -> dict[str, object]:
    """The settings that the user gave, checked. Keywords win over the file.

    One file can serve every command: each takes the keys that it has a use for.
    """
    names = [option.name for option in fields(kind)]
    unknown = [name for name in keywords if name not in names]
    if unknown:
        raise InputError(f"There is no setting {quoted(unknown[0])}. {suggestion(unknown[0], names)}")
    values = {name: value for name, value in _read_file(config).items() if name in names} | dict(keywords)
    kind.pick(values)
    needs = [name for name in _THRESHOLDS if values.get(name) is not None]
    if needs and not values.get("positive"):
        raise InputError(f"`{needs[0]}` needs `positive` to name the class that the model flags.")
    return values


def read_settings(kind: type[Settings], config: PathLike | None, keywords: Mapping[str, object]) -> Settings:
    return kind.pick(given_settings(kind, config, keywords))


def with_stored_paths(config: PathLike | None, **given: object) -> list[object]:
    """Each path or table as it is given, or else as the file has it."""
    stored = _read_file(config)
    return [stored.get(name) if path is None else path for name, path in given.items()]


def result_files(
    out: PathLike | None, name: str, key: str, *, overwrite: bool, others: tuple[str, ...] = ("report.html",)
) -> Outputs | None:
    """The place for NAME.json and its report, once it is known to be free. `key` is one that the record has."""
    if out is None:
        return None
    folder = output_folder(out)
    outputs = Outputs(folder, f"{name}.json", key, others, folder / f".{name}.partial")
    outputs.check_free()
    if (folder / outputs.record).exists() and not overwrite:
        raise InputError(f"{folder / outputs.record} already exists. Choose another `out`, or give `overwrite=True`.")
    return outputs


def save_report(outputs: Outputs, record: Mapping[str, object], page: str) -> None:
    with outputs.writing(record) as staging:
        files.write_text(staging / "report.html", page)
    log.info(f"Wrote {outputs.folder / outputs.record} and {outputs.folder / 'report.html'}.")


def output_folder(out: object) -> Path:
    if not isinstance(out, str | os.PathLike) or out == "":
        raise InputError("`out` must name a folder for the results, such as `out='run/'`.")
    path = Path(out).expanduser()
    if path.exists() and not path.is_dir():
        raise InputError(f"`out` {path} is a file. Give a folder.")
    return path


def _read_file(config: PathLike | None) -> dict[str, object]:
    """Keys are the settings' names, in any case, with dashes or underscores."""
    if not config:
        return {}
    path = Path(config)
    lines = list(TextFile(path).lines())
    try:
        entries = tomllib.loads("".join(lines))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = f" in {quoted(lines[int(place[1]) - 1].rstrip(chr(10)))}" if place else ""  # shows invisible characters
        fix = "Write one key = value a line, with text in quotes (single quotes for Windows paths)."
        raise InputError(f"{path} is not valid TOML: {error}{line}. {fix}") from None
    values = {}
    for key, value in entries.items():
        name = key.strip().lower().replace("-", "_")
        if name not in _FILE_KEYS:
            if isinstance(value, dict):
                fix = "Put the keys at the top level."
            else:
                fix = suggestion(name, _FILE_KEYS)
            raise InputError(f"{path}: there is no setting {quoted(key)}. {fix}")
        if name in values:
            raise InputError(f"{path} sets {name} twice. Keep one.")
        values[name] = value
    return values


def model_files(out: PathLike | None, name: str, key: str, others: tuple[str, ...], overwrite: bool) -> Outputs:
    """The same for a command that writes a model, and so must have an `out`."""
    outputs = result_files(out, name, key, overwrite=overwrite, others=others)
    if not outputs:
        raise InputError("`out` must name a folder for the model, such as `out='final/'`.")
    return outputs


def study_settings(config: PathLike | None, settings: Mapping[str, object], seeds: int) -> dict[str, object]:
    if "method" in settings:
        raise InputError("A study has several methods, so it takes no `method`. With compare, give `methods`.")
    if not isinstance(seeds, int) or not 1 <= seeds <= 1000:
        raise InputError(f"`seeds` is how many seeds to run, and must lie in [1, 1000], not {quoted(seeds)}.")
    return given_settings(RunSettings, config, settings)
