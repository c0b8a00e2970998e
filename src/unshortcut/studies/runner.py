"""Plan a study's runs, and make those that its folder doesn't hold yet."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import xxhash

from unshortcut import console
from unshortcut.bias.auto import Auto
from unshortcut.bias.known import Known
from unshortcut.errors import Busy, InputError, shown
from unshortcut.methods import choice, custom
from unshortcut.methods.method import Method
from unshortcut.methods.table import METHODS, SOURCES
from unshortcut.runs import stages
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import Inputs
from unshortcut.settings import Training
from unshortcut.studies.arena import Arena


@dataclass(frozen=True)
class Entry:
    """One run of a study."""

    label: str
    method: Method
    settings: Training
    inputs: Inputs
    folder: RunFolder

    @property
    def is_done(self) -> bool:
        return self.folder.record.is_file()


def choose(methods: str | Sequence[Any], *, planted: bool) -> list[Any]:
    """The methods to run: plain first, since the others are compared with it."""
    if methods == "all":  # that need no file of the user's
        methods = [name for name in METHODS if not name.startswith("given-")]
    named = [name.strip() for name in methods.split(",") if name.strip()] if isinstance(methods, str) else methods
    always = ["plain", "oracle"] if planted else ["plain"]
    chosen = [*always, *(method for method in named if method not in always)]
    for method in chosen[len(always) :]:
        choice.find(method)
    return chosen


def plan(arena: Arena, method: Any, seeds: Sequence[int], out: Path, **changes: Any) -> list[Entry]:
    """A method's runs. A folder is named by all that shapes its result, so a change makes a new one."""
    label = method if isinstance(method, str) else custom.name_of(method)
    inputs, name = arena.inputs, label
    if method == "oracle" and arena.oracle:
        inputs, method, name = arena.oracle, "plain", "plain"
    found = choice.find(method)
    settings = replace(arena.settings, method=name, overwrite=False, **changes)
    # One set of options serves all of a study's methods, so each takes those that apply to it.
    defaults = Training()
    unused = choice.unused_options(found, settings)
    if found.source and not isinstance(found.source, Known | Auto):
        unused.append("avoid")
    if found.source is not SOURCES["given"]:
        unused.append("bias_probabilities")
    settings = replace(settings, **{option: getattr(defaults, option) for option in unused})
    if isinstance(found.source, Known) and not settings.avoid:
        found = replace(found, source=SOURCES[arena.known]) if arena.known else found
        settings = replace(settings, avoid=arena.cues)
    found = choice.configure(found, inputs.train, settings)
    data = inputs.fingerprints() | found.fingerprints(settings)
    entries = []
    for seed in seeds:
        own = replace(settings, seed=seed)
        # Settings at their defaults are left out, so that a new setting doesn't orphan old runs.
        changed = {
            key: value
            for key, value in own.shaping_result().items()
            if key in ("method", "model") or value != getattr(defaults, key)
        }
        digest = xxhash.xxh3_64_hexdigest(json.dumps([changed, data], sort_keys=True).encode())[:10]
        safe = re.sub(r"[^\w.-]", "_", label.rpartition(":")[2])
        entries.append(
            Entry(label, found, own, inputs, RunFolder(out / "runs" / arena.name / f"{safe}-seed{seed}-{digest}"))
        )
    return entries


def parse_shard(shard: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", shard or "1/1")
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard takes I/N with I from 1 to N, such as 2/8, not {shown(shard)}.")
    return int(found[1]), int(found[2])


def execute(entries: Sequence[Entry], shard: tuple[int, int], *, dry_run: bool = False) -> None:
    """A run that another process holds is left to it."""
    unique = list({entry.folder.path: entry for entry in entries}.values())
    mine = [entry for entry in unique[shard[0] - 1 :: shard[1]] if not entry.is_done]
    done = sum(entry.is_done for entry in unique)
    console.say(f"The study has {len(unique)} runs: {done} are done, and this command makes {len(mine)}.")
    for number, entry in enumerate([] if dry_run else mine, 1):
        if entry.is_done:
            continue
        console.notice(f"Run {number} of {len(mine)}: {entry.folder.path}")
        try:
            with console.reporting(quiet=entry.settings.quiet) as warnings:
                stages.train(entry.inputs, entry.folder, entry.method, entry.settings, warnings)
        except Busy:
            console.notice("Another process is making that run; going on to the next.")
        except InputError:
            if not entry.is_done:  # or another process has just finished it
                raise
