"""Plan a study's runs, and find those that its folder already holds."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import xxhash

from unshortcut import migrations
from unshortcut.errors import InputError
from unshortcut.methods import registry
from unshortcut.methods.base import Method
from unshortcut.methods.lookup import find_method
from unshortcut.methods.settings import RunSettings
from unshortcut.models.sources import model_fingerprint
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import Inputs
from unshortcut.runs.training import model_fingerprints


class Benchmark(NamedTuple):
    """The rows and settings that runs share: a task's, the user's tables, or those with a planted shortcut."""

    name: str
    inputs: Inputs
    settings: RunSettings
    known_source: str | None = None  # what "the known bias" is when there is no `avoid`: a source, or some cues
    known_cues: tuple[str, ...] = ()
    positive: str | None = None  # the class whose F1 is the score
    oracle: Inputs | None = None  # with a planted shortcut: the same rows with the cue at random


class PlannedRun(NamedTuple):
    method: Method  # with the run's settings
    inputs: Inputs
    folder: RunFolder

    @property
    def is_done(self) -> bool:
        return self.folder.record.is_file()


class PlannedTable(NamedTuple):
    """One table of a study."""

    title: str
    benchmark: Benchmark
    runs: dict[str, list[PlannedRun]]  # by the label of their row
    sets: Sequence[str] | None = None  # to show. Default: all
    x: dict[str, float] | None = None  # for a sweep: each label's place on the axis
    has_paper_figures: bool = False

    @property
    def all_runs(self) -> list[PlannedRun]:
        return [run for runs in self.runs.values() for run in runs]


def choose_methods(methods: str | Sequence[object], *, with_oracle: bool) -> list[object]:
    """The methods to run: plain first, since the others are compared with it."""
    if methods == "all":  # but those that need a file, groups or a match class, which a table may not have
        methods = [name for name in registry.names() if find_method(name, RunSettings()).suits_any_table]
    if isinstance(methods, str):
        methods = [name.strip() for name in methods.split(",") if name.strip()]
    always = ["plain", "oracle"] if with_oracle else ["plain"]
    others = [method for method in methods if method not in always]
    for method in others:
        find_method(method, RunSettings())  # so that a wrong name is refused before any table is read
    return [*always, *others]


def plan_all(benchmark: Benchmark, methods: Sequence[object], seeds: range, out: Path) -> dict[str, list[PlannedRun]]:
    """Each method's runs, by its name. Different methods of one name are numbered."""
    planned: dict[str, list[PlannedRun]] = {}
    for given in methods:
        runs = plan(benchmark, given, seeds, out)
        if all(other[0].folder.path != runs[0].folder.path for other in planned.values()):
            name = given if isinstance(given, str) else runs[0].method.name
            labels = [name, *(f"{name} ({number})" for number in range(2, len(methods) + 1))]
            planned[next(label for label in labels if label not in planned)] = runs
    return planned


def plan(benchmark: Benchmark, given: object, seeds: Sequence[int], out: Path, **changes: object) -> list[PlannedRun]:
    """A method's runs. A stored one is reused only if nothing that decides its result has changed."""
    oracle = benchmark.oracle if given == "oracle" else None
    inputs = oracle or benchmark.inputs
    settings = RunSettings.pick(vars(benchmark.settings) | changes | {"overwrite": False})
    method = find_method("plain" if oracle else given, settings).in_study(benchmark.known_source, benchmark.known_cues)
    method.check(inputs.train)
    name = re.sub(r"[^\w.-]", "_", "oracle" if oracle else method.name.rpartition(":")[2])
    data = inputs.fingerprints() | method.fingerprints()
    models = {}
    runs = []
    with suppress(InputError):  # a finished study can be summed up without its encoder
        models = model_fingerprints(method)
    for seed in seeds:
        seeded = replace(method, settings=replace(method.settings, seed=seed))
        digest = xxhash.xxh3_64_hexdigest(json.dumps([_chosen(seeded.settings), data], sort_keys=True).encode())[:10]
        endings = chain([""], map("-{}".format, count(2)))
        folders = (RunFolder(out / "runs" / benchmark.name / f"{name}-seed{seed}-{digest}{end}") for end in endings)
        runs.append(
            PlannedRun(seeded, inputs, next(folder for folder in folders if _fits(folder, seeded, inputs, models)))
        )
    return runs


def _chosen(settings: RunSettings) -> dict[str, object]:
    """The settings that name a run. Those at their defaults are left out, so that a new setting renames none."""
    defaults = RunSettings().affecting_result()
    values = settings.affecting_result()
    del values["as_published"]  # its runs had their names before it was a setting
    return {name: value for name, value in values.items() if name in ("method", "model") or value != defaults[name]}


def _fits(folder: RunFolder, method: Method, inputs: Inputs, models: dict[str, str]) -> bool:
    """Whether the folder is free, or holds a run of today's method, defaults and models, which its name can't show."""
    if not folder.record.is_file():
        return True
    record = folder.read()
    chosen = _chosen(method.settings)
    defaults = {
        name: value for name, value in method.effective_settings.affecting_result().items() if name not in chosen
    }
    stored = record["settings"] | record.get("fingerprints", {})
    same = all(value is None or stored.get(name, value) == value for name, value in (defaults | models).items())
    used = stored.get("word model's")
    if used:
        with suppress(InputError):
            same &= used == model_fingerprint(method.settings.word_model)
    # A run that scored some of its training rows can't be compared row by row with one that did not.
    same &= all(record["metrics"][name]["rows"] == len(table.examples) for name, table in inputs.sets.items())
    return same and migrations.method_version(record) == method.version
