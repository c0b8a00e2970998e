"""The benchmarks' results, one file for each table of the docs. `python -m benchmarks.results` writes those tables."""

import json
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from unshortcut.report.tables import Cells, markdown

FOLDER = Path(__file__).parent
DOCS = FOLDER.parents[1] / "docs"
_MARKED = re.compile(r"(<!-- results: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def record(name: str, cells: Cells, command: str) -> None:
    """Keep a table, with what made it."""
    write(name, made_by(command), cells)


def made_by(command: str) -> dict[str, object]:
    commit = subprocess.run(["git", "rev-parse", "--short", "HEAD"], capture_output=True, text=True, cwd=FOLDER).stdout
    return {"format": 1, "command": command, "hardware": gpu_name() or _processor(), "commit": commit.strip()}


def made_by_all(command: str, parts: list[dict[str, Any]]) -> dict[str, object]:
    """For a table whose parts were measured at different times. Each part has the keys of `made_by`."""
    joined = {key: " and ".join(dict.fromkeys(part[key] for part in parts)) for key in ("hardware", "commit")}
    return {"format": 1, "command": command, **joined}


def read_all(pattern: Path) -> list[dict[str, Any]]:
    """The kept results whose names match the path's last part, in order of name."""
    paths = sorted(pattern.parent.glob(pattern.name))
    return [json.loads(path.read_text()) for path in paths]


def write(name: str, made: dict[str, object], cells: Cells) -> None:
    """With a row on each line, so that a change of results is easy to read."""
    rows = ",\n".join(f"  {json.dumps(row, ensure_ascii=False)}" for row in cells)
    (FOLDER / f"{name}.json").write_text(f'{json.dumps(made)[:-1]},\n "cells": [\n{rows}\n]}}\n', "utf-8")


def with_tables(page: str) -> str:
    """The page with each marked table as its file has it."""

    def table(found: re.Match[str]) -> str:
        result = json.loads((FOLDER / f"{found[2]}.json").read_text("utf-8"))
        source = f"<sub>`{result['command']}` on {result['hardware']}, at commit {result['commit']}</sub>"
        return f"{found[1]}{markdown(result['cells'])}\n\n{source}\n{found[3]}"

    return _MARKED.sub(table, page)


def gpu_name() -> str | None:
    import torch  # only now, since the speed benchmarks' processes would count its memory

    return torch.cuda.get_device_name() if torch.cuda.is_available() else None


def _processor() -> str:
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    return found[1] if (found := re.search(r"model name\s*: (.*)", described)) else platform.processor()
