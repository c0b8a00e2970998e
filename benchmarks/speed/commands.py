"""Every command on a small table and a large one, with BERT-tiny: from the shell, and as a call in Python."""

import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import unshortcut
from benchmarks.common import MODELS, read_examples, records
from benchmarks.speed.turns import Turns, alone
from unshortcut.data import writing
from unshortcut.report.tables import Cells

SIZES = (100, 100_000)
TABLE, MODEL = "TABLE", "MODEL"

# Each command's arguments and keywords. The model has never seen the table's rows.
COMMANDS: dict[str, tuple[list[str], dict[str, object]]] = {
    "inspect": ([TABLE], {}),
    "audit": ([TABLE], {}),
    "train": ([TABLE], {"model": MODELS["tiny"], "epochs": 1}),
    "predict": ([MODEL, TABLE], {}),
    "evaluate": ([MODEL, TABLE], {}),
    "probe": ([MODEL, TABLE], {}),
    "review": ([MODEL, TABLE], {}),
    "repair": ([MODEL, TABLE], {"avoid": "list:gender"}),
    "calibrate": ([MODEL, TABLE], {"positive": "contradiction", "false_alarms": 0.1}),
    "export": ([MODEL], {"check": TABLE}),
}


def run(options: Any) -> Cells:
    sizes = [SIZES[0], round(SIZES[1] * options.scale)]
    table = [["command", *(f"{size:,} rows: {way}" for size in sizes for way in ("shell", "Python")), "peak MB"]]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        examples = read_examples(options.data, "mnli/train")
        for size in sizes:
            rows = [{"text": row["pair"], "label": row["label"]} for row in records(examples, size)]
            writing.write(folder / f"{size}.csv", rows, dict.fromkeys(rows[0]))
        others = records(read_examples(options.data, "mnli/dev_matched"), 4000)
        others = [{"text": row["pair"], "label": row["label"]} for row in others]
        model = unshortcut.train(others, out=folder / "model", model=MODELS["tiny"], method="plain", quiet=True).path
        for command, (arguments, keywords) in COMMANDS.items():
            cells = []
            for size in sizes:
                paths = {TABLE: folder / f"{size}.csv", MODEL: model}
                given = [paths[argument] for argument in arguments]
                settings = {name: paths.get(value, value) for name, value in keywords.items()}
                cells.append(_in_shell(command, given, settings | _out(command, folder / f"{command}-{size}-shell")))
                found = alone(_in_python, command, given, settings | _out(command, folder / f"{command}-{size}"))
                cells.append(found["seconds"])
            table.append([command, *(f"{seconds:.1f}" for seconds in cells), f"{found['peak']:,.0f}"])
            print(*table[-1], flush=True)
    return table


def _out(command: str, path: Path) -> dict[str, object]:
    if command == "inspect":
        return {}
    return {"out": path.with_suffix(".csv") if command == "predict" else path}


def _in_shell(command: str, arguments: list[Path], settings: dict[str, object]) -> float:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "unshortcut", command, *arguments, *flags], check=True, capture_output=True)
    return time.perf_counter() - started


def _in_python(turns: Turns, command: str, arguments: list[Path], settings: dict[str, object]) -> None:
    """The call alone, in a process that has imported torch and transformers already."""
    if command not in ("inspect", "audit"):
        import_module("unshortcut.methods.lookup")
    turns()
    getattr(unshortcut, command)(*arguments, **settings, quiet=True)
    turns()
