"""The rows and settings that all of a study's runs share: a task, the user's tables, or a planted shortcut."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unshortcut.data import fetching, planted
from unshortcut.data.rows import Rows
from unshortcut.data.tasks import Task, find_task
from unshortcut.encoder.loading import stage_model
from unshortcut.errors import InputError, listed
from unshortcut.runs.inputs import Inputs, assemble, other_columns
from unshortcut.settings import PAPER_MODEL, TINY_MODEL, Training
from unshortcut.training.cache import shared_folder


@dataclass(frozen=True)
class Arena:
    name: str
    inputs: Inputs
    settings: Training
    known: str | None = None  # the source that `known-*` stands for when there is no --avoid
    positive: str | None = None  # the class whose F1 is the score
    oracle: Inputs | None = None  # with a planted shortcut: the same rows with the cue at random
    cues: tuple[str, ...] = ()


def task_settings(name: str, given: dict[str, Any]) -> Training:
    """The paper's settings, under the user's. Its rates go with its encoder only."""
    task = find_task(name)
    model = given.get("model", PAPER_MODEL)
    shared = dict(task.settings)
    if (most := given.get("max_rows")) and isinstance(most, int) and "shallow_rows" in shared:
        shared["shallow_rows"] = max(min(shared["shallow_rows"], most // 10), len(task.train.numbers), 3)
    return Training.of(
        {"model": model, "max_length": 128, **shared, **(task.paper if model == PAPER_MODEL else {}), **given}
    )


def task_files(task: Task, data_dir: Path | None, *, download: bool) -> dict[str, Path]:
    """Without --data-dir the files live in the cache, and are downloaded when they are first needed."""
    parts = {"train": task.train, "dev": task.dev, **task.challenges}
    folder = data_dir or shared_folder() / "data"
    paths, missing = {}, []
    for name, part in parts.items():
        try:
            if path := fetching.fetch(part, folder, download=download or data_dir is None):
                paths[name] = path
        except InputError as error:
            missing.append(str(error))
    if missing:
        raise InputError(" ".join(missing))
    return paths


def read_task(name: str, data_dir: Path | None, settings: Training) -> dict[str, Rows]:
    task = find_task(name)
    parts = {"train": task.train, "dev": task.dev, **task.challenges}
    paths = task_files(task, data_dir, download=False)
    return {role: fetching.read_part(parts[role], path, other_columns(settings)) for role, path in paths.items()}


def of_task(name: str, tables: dict[str, Rows], settings: Training) -> Arena:
    task = find_task(name)
    scored = {role: rows for role, rows in tables.items() if role != "train"}
    return Arena(name, assemble(tables["train"], scored, settings), settings, task.known, task.positive)


def with_planted_shortcut(inputs: Inputs, settings: Training) -> Arena:
    train, dev = inputs.train, inputs.scored["dev"].rows
    classes, seed = train.classes, settings.seed
    if not set(dev.classes) <= set(classes):
        raise InputError(f"To plant a shortcut, {dev.name} must use the training labels, {listed(classes)}.")
    tables = {
        name: replace(planted.plant(dev, classes, agreement, seed + 1), name=f"{dev.name}, {name}")
        for name, agreement in (("dev", planted.AGREEMENT), ("against", 0.0), ("with", 1.0))
    }
    settings = replace(settings, max_rows=None, label_map=None, slice=(*settings.slice, "cue"))
    ours, oracle = (
        assemble(planted.plant(train, classes, agreement, seed), tables, settings)
        for agreement in (planted.AGREEMENT, 1 / len(classes))
    )
    return Arena("planted", ours, settings, oracle=oracle, cues=tuple(planted.markers(len(classes))))


def stage(tasks: list[str], data_dir: Path | None, settings: Training) -> None:
    """Fetch every model and file, for machines without a network."""
    for model in {settings.model, settings.bias_model or TINY_MODEL}:
        stage_model(model, settings)
    for name in tasks:
        task_files(find_task(name), data_dir, download=True)
