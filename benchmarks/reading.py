"""Start-up time, and how reading grows with the rows."""

import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.common import Turns, alone, mnli, table_file
from unshortcut.data import writing


def run(options: Any) -> list[list[list[str]]]:
    commands = [["command", "seconds"]]
    train, dev = (str(table_file(options.mnli, split)) for split in ("train", "dev_matched"))
    rows = mnli(options.mnli)
    for title, arguments, repeats in (
        ("--help", ["--help"], 5),
        ("inspect, MNLI dev", ["inspect", dev], 5),
        (f"inspect, {len(rows):,} rows", ["inspect", train], 3),
    ):
        commands.append([title, f"{statistics.median(_command(arguments) for _ in range(repeats)):.2f}"])
    growth = [["format", "rows", "read, s", "split and checks, s", "peak MB"]]
    for ending in ("csv", "jsonl"):
        with tempfile.TemporaryDirectory() as folder:
            block = Path(folder) / f"block.{ending}"
            records = [
                {"text": text, "label": rows.classes[label]}
                for text, label in zip(rows.sides[-1], rows.labels, strict=True)
            ]
            writing.write(
                block, ({**row, "text": "@ " + row["text"]} for row in records), {"text": None, "label": None}
            )
            lines = block.read_text().splitlines(keepends=True)
            header = [lines.pop(0)] if ending == "csv" else []
            for size in (round(1_000_000 * options.scale), round(4_000_000 * options.scale)):
                path = Path(folder) / f"table.{ending}"
                with path.open("w") as file:  # numbered, so that no text repeats
                    file.writelines(header)
                    file.writelines(line.replace("@", str(at), 1) for at, line in enumerate(islice(cycle(lines), size)))
                found = alone(_read, path)
                growth.append(
                    [ending, f"{size:,}", f"{found['read']:.1f}", f"{found['rest']:.1f}", f"{found['peak']:,.0f}"]
                )
    return [commands, growth]


def _command(arguments: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "unshortcut", *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def _read(_: Turns, path: Path) -> dict[str, float]:
    from unshortcut.runs.inputs import assemble, read_labelled
    from unshortcut.settings import RunSettings

    settings, started = RunSettings.pick({}), time.perf_counter()
    rows = read_labelled(path, settings, "")
    read = time.perf_counter()
    assemble(rows, {}, settings)
    return {"read": read - started, "rest": time.perf_counter() - read}
