"""Make the runs that a study's folder doesn't hold yet: one after another, or several at once."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from joblib import Parallel, delayed
from tqdm import tqdm

from unshortcut import log
from unshortcut.errors import Busy, InputError, UnshortcutError, first_line, quoted
from unshortcut.runs.train import train
from unshortcut.studies.runner import PlannedRun
from unshortcut.user_code import object_from_file


@dataclass(frozen=True)
class Execution:
    """Which of a study's runs this command makes, and how many at a time."""

    shard: int = 1
    shards: int = 1
    jobs: int = 1
    dry_run: bool = False

    @classmethod
    def parse(cls, shard: str | None, jobs: int, *, dry_run: bool) -> Self:
        found = re.fullmatch(r"(\d+)/(\d+)", shard or "1/1")
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(f"`shard` takes I/N with I from 1 to N, such as 2/8, not {quoted(shard)}.")
        if not isinstance(jobs, int) or jobs < 1:
            raise InputError(f"`jobs` must be a whole number from 1 up, not {quoted(jobs)}.")
        if jobs > 1 and int(os.environ.get("WORLD_SIZE", "1")) > 1:
            raise InputError("Under torchrun, all the processes work on one run. Leave `jobs` out.")
        return cls(int(found[1]), int(found[2]), jobs, dry_run)

    def make(self, runs: Sequence[PlannedRun]) -> None:
        unique = list({run.folder.path: run for run in runs}.values())
        mine = [run for run in unique[self.shard - 1 :: self.shards] if not run.is_done]
        done = sum(run.is_done for run in unique)
        counts = f"{len(unique)} runs: {done} are done, and this command makes {len(mine)}"
        log.info(f"The study has {counts}.", even_if_quiet=True)
        if self.dry_run:
            return
        jobs = min(self.jobs, len(mine))
        if jobs > 1:
            for number, outcome in enumerate(_make_at_once(mine, jobs), 1):
                log.info(f"Run {number} of {len(mine)}: {outcome}")
            return
        for number, run in enumerate(mine, 1):
            log.info(f"Run {number} of {len(mine)}: {run.folder.path}")
            if not _make(run):
                log.info("Another process is making that run; going on to the next.")


def _make(run: PlannedRun) -> bool:
    """Whether it is finished. A run that another process holds is left to it."""
    try:
        if not run.is_done:
            with log.reporting(quiet=run.method.settings.quiet):
                train(run.inputs, run.folder, run.method)
    except Busy:
        return False
    except InputError:
        if not run.is_done:  # or another process has just finished it
            raise
    return True


def _make_at_once(runs: Sequence[PlannedRun], jobs: int) -> Iterator[str]:
    """Yields what became of each run, as it ends. joblib divides the CPU's threads among the processes."""
    # The longest start first, so that none is left to run alone at the end.
    longest_first = sorted(runs, key=lambda run: -run.method.cost(len(run.inputs.train)) * len(run.inputs.train))
    own_methods = {run.method.name: run.method.code for run in runs if ".py:" in run.method.name}
    start = {"initializer": _start_worker, "initargs": (Path.cwd(), log.wording.get(), own_methods)}
    pool = Parallel(jobs, "loky", return_as="generator_unordered", batch_size=1, max_nbytes=None, **start)
    try:
        yield from pool(map(delayed(_make_quietly), longest_first))
    except BrokenExecutor as error:
        fix = "It may have run out of memory: run again with fewer `jobs` to go on."
        raise UnshortcutError(f"A run's process failed ({first_line(error)}). {fix}") from error


def _start_worker(working_folder: Path, wording: Callable[[str], str], own_methods: dict[str, str]) -> None:
    """joblib reuses a worker only for the same arguments, so `own_methods` have the fingerprints of their files."""
    os.chdir(working_folder)
    log.wording.set(wording)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a stopped worker would leave behind
    for reference in own_methods:  # so that their classes exist when a run arrives
        object_from_file(reference)


def _make_quietly(run: PlannedRun) -> str:
    """In a worker, whose progress would mix with the others'."""
    with log.reporting(quiet=True, redact=run.method.settings.redact):
        is_finished = _make(run)
    return f"finished {run.folder.path}" if is_finished else f"another process is making {run.folder.path}"
