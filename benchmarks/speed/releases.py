"""The `audit` and `probe` commands against those of the last release: their time, and whether they find the same."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.common import read_examples, records
from benchmarks.repair import SST2
from unshortcut.data import writing
from unshortcut.report.tables import Cells

RELEASE = "0545a22"
TARGETS = {"audit": 1 / 3, "probe": 1 / 2}  # of the release's time
ROOT = Path(__file__).parents[2]


def run(options: Any) -> Cells:
    table = [["command", "seconds", "the last release", "findings", "of them, also the release's"]]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        subprocess.run(["git", "-C", ROOT, "archive", "-o", folder / "release.zip", RELEASE, "src"], check=True)
        shutil.unpack_archive(folder / "release.zip", folder)
        for name, source, size in (("tweets", "abuse/train", 10_000), ("reviews", "sst2/dev", 1000)):
            rows = records(read_examples(options.data, source), size)
            writing.write(folder / f"{name}.csv", rows, dict.fromkeys(rows[0]))
        commands = {
            "audit of 10,000 tweets": ["audit", folder / "tweets.csv"],
            "probe of DistilBERT on SST-2's dev": ["probe", SST2, folder / "reviews.csv"],
        }
        for title, command in commands.items():
            old_seconds, old_findings = _timed(folder / "src", folder / "out", command)
            seconds, findings = _timed(ROOT / "src", folder / "out", command)
            counts = [str(len(findings)), str(len(findings & old_findings))]
            table.append([title, f"{seconds:.1f}", f"{old_seconds:.1f}", *counts])
            if seconds > TARGETS[command[0]] * old_seconds:
                print(f"{title} misses its target of {TARGETS[command[0]]:.2f}")
    return table


def _timed(source: Path, out: Path, command: list[Any]) -> tuple[float, set[str]]:
    """With the cues that it names."""
    environment = os.environ | {"PYTHONPATH": str(source)}
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "unshortcut", *command, "--out", out], env=environment, check=True, capture_output=True
    )
    seconds = time.perf_counter() - started
    result = json.loads((out / f"{command[0]}.json").read_text())
    shutil.rmtree(out)
    if command[0] == "audit":
        return seconds, {shortcut["cue"] for shortcut in result["shortcuts"]}
    return seconds, {test["cue"] for test in result["tests"] if test["stands_out"] and test["artefact"]}
