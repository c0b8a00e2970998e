"""What the benchmarks share: options, rows, encoders, stored results, and contenders that take turns."""

import argparse
import json
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unshortcut import files
from unshortcut.config import PAPER_MODEL, TINY_MODEL, WORD_MODEL, TableConfig
from unshortcut.data import Examples, splits
from unshortcut.runs.inputs import read_labelled

MODELS = {"tiny": TINY_MODEL, "minilm": "cross-encoder/ms-marco-MiniLM-L6-v2", "base": PAPER_MODEL}
MODELS |= {"deberta": "cross-encoder/nli-deberta-v3-xsmall", "modernbert": "answerdotai/ModernBERT-base"}
MODELS |= {"nli": "cross-encoder/nli-MiniLM2-L6-H768", "distilroberta": "distilbert/distilroberta-base"}
MODELS |= {"sentences": WORD_MODEL, "smollm": "HuggingFaceTB/SmolLM2-135M-Instruct"}
MODELS |= {"e5-small": "intfloat/e5-small-v2"}
LORA = {MODELS["smollm"]: 8}  # the rank, for the models that are trained so
BATCH = 32
LENGTH = 128


def seeded_parser(description: str | None, out: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path(out))
    return parser


def stored(path: Path, compute: Callable[..., Any], *arguments: Any) -> Any:
    """The result in a JSON file. It is computed only if the file is absent, so that a benchmark resumes."""
    if not path.exists():
        files.write_json(path, compute(*arguments))
    return json.loads(path.read_text())


def table_file(folder: Path, name: str) -> Path:
    """The table of that name, in whatever format."""
    return next(path for path in sorted(folder.glob(f"{name}.*")) if path.is_file())


def read_examples(folder: Path, name: str, **options: Any) -> Examples:
    return read_labelled(table_file(folder, name), TableConfig(), name, **options).examples


def mnli(folder: Path, split: str = "train") -> Examples:
    return read_examples(folder, split)


def sampled(examples: Examples, rows: int) -> Examples:
    return examples.take(splits.sample(examples.labels, rows, 0))


def records(examples: Examples, most: int | None = None, *, labelled: bool = True) -> list[dict[str, str]]:
    examples = sampled(examples, most or len(examples))
    names = [{"label": examples.classes[label]} if labelled else {} for label in examples.labels]
    return [
        dict(zip(("text", "pair"), row, strict=False)) | own for row, own in zip(examples.rows(), names, strict=True)
    ]


def peak_megabytes() -> float:
    """Of this process. On Linux, getrusage would also count the parent's peak from before exec."""
    if sys.platform == "linux":
        return _status("VmHWM")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _status(field: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024 / 1e6


class Turns:
    """A contender calls this between pieces of work. It waits there while the others do theirs."""

    def __init__(self, pipe: Any) -> None:
        self.pipe, self.seconds, self._since = pipe, 0.0, None

    def __call__(self) -> None:
        if self._since is not None:
            self.seconds += time.perf_counter() - self._since
        self.pipe.send(None)
        self.pipe.recv()
        self._since = time.perf_counter()


def alternate(contenders: dict[str, tuple[Any, ...]]) -> dict[str, dict[str, Any]]:
    """Run each (function, *arguments) in a process of its own, one at a time and in short turns, so that
    a change in the machine's speed hits all alike. Time counts from a contender's first turn to its last."""
    context = multiprocessing.get_context("spawn")
    pipes, waiting, results = {}, {}, {}
    for name, (function, *arguments) in contenders.items():
        pipes[name], theirs = context.Pipe()
        context.Process(target=_contend, args=(theirs, function, arguments)).start()
        theirs.close()
        waiting[name] = pipes[name].recv()  # it warms up alone
    while len(results) < len(pipes):
        for name, pipe in pipes.items():
            if waiting[name] is None:
                pipe.send(True)
                waiting[name] = pipe.recv()
            if waiting[name] is not None:
                results[name] = waiting[name]
    return results


def alone(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    return alternate({"": (function, *arguments)})[""]


def _contend(pipe: Any, function: Callable[..., Any], arguments: list[Any]) -> None:
    turns = Turns(pipe)
    sys.stdout = sys.stderr  # Trainer prints its logs
    found = function(turns, *arguments) or {}
    pipe.send({"seconds": turns.seconds, "peak": peak_megabytes(), **found})
