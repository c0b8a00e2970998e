"""The `audit` command against that of an earlier commit: its time, and whether it finds the same."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common import table_file

REPEATS = 3


def run(options: Any) -> list[list[list[str]]]:
    train = table_file(options.mnli, "train")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        sources = both_versions(options.commit, folder)
        repeats = range(max(1, round(REPEATS * options.scale)))
        turns = [[timed(source, folder / "out", "audit", train) for source in sources.values()] for _ in repeats]
    old_seconds, old = median(turn[0][0] for turn in turns), turns[0][0][1]
    table = [["code", "seconds", "times as fast", "shortcuts", "also found before", "largest gap in a view's accuracy"]]
    for at, name in enumerate(sources):
        seconds, result = median(turn[at][0] for turn in turns), turns[0][at][1]
        accuracies = {view["view"]: view["accuracy"] for view in result["views"]}
        gap = max(abs(accuracies[view["view"]] - view["accuracy"]) for view in old["views"])
        counts = len(_found(result)), len(_found(result) & _found(old))
        table.append([name, f"{seconds:.1f}", f"{old_seconds / seconds:.2f}", *map(str, counts), f"{100 * gap:.2f}"])
    return [table]


def both_versions(commit: str, folder: Path) -> dict[str, Path]:
    """The source folders of a commit, which is unpacked into `folder`, and of this version."""
    root = Path(__file__).parents[1]
    subprocess.run(["git", "-C", root, "archive", "-o", folder / "old.zip", commit, "src"], check=True)
    shutil.unpack_archive(folder / "old.zip", folder)
    return {commit: folder / "src", "this version": root / "src"}


def timed(source: Path, out: Path, verb: str, *arguments: object) -> tuple[float, dict[str, Any]]:
    command = [sys.executable, "-m", "unshortcut", verb, *arguments, "--out", out]
    started = time.perf_counter()
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(source)}, capture_output=True, check=True)
    seconds, result = time.perf_counter() - started, json.loads((out / f"{verb}.json").read_text())
    shutil.rmtree(out)
    return seconds, result


def _found(result: dict[str, Any]) -> set[tuple[str, str, str]]:
    return {(each["cue"], each["column"], each["label"]) for each in result["shortcuts"]}
