"""A later round of `review`, and a repair from its answers, beside a plain run on the training table."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import unshortcut
from benchmarks.common import MODELS, read_examples, records
from unshortcut.cli import tune_memory
from unshortcut.data import splits, writing
from unshortcut.report.tables import Cells

TRAINING_ROWS = 3000
TRAFFIC_ROWS = 5000
MOST_REVIEW_SECONDS = 60
MOST_REPAIR_RATIO = 2


def run(options: Any) -> Cells:
    tune_memory()  # as the command does
    examples = read_examples(options.data, "crisis/train")
    old_rows, new_rows = splits.hold_out(examples, 0.5, 0)
    training_rows = records(old_rows, TRAINING_ROWS)
    labelled = records(new_rows, TRAFFIC_ROWS)
    traffic = [row["text"] for row in labelled]
    answers = labelled[:: TRAFFIC_ROWS // 100]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        table = folder / "train.jsonl"
        model = folder / "plain"
        writing.write(table, training_rows, {})
        plain = _seconds(unshortcut.train, table, model=MODELS["sentences"], method="plain", cache=False, out=model)
        review = _seconds(unshortcut.review, model, traffic, answers=answers[::2], out=folder / "review")
        repair = _seconds(unshortcut.repair, model, traffic, answers=answers, cache=False, out=folder / "repair")
    if review > MOST_REVIEW_SECONDS:
        print(f"A round of review misses its target of {MOST_REVIEW_SECONDS} s")
    if repair > MOST_REPAIR_RATIO * plain:
        print(f"A repair misses its target of {MOST_REPAIR_RATIO} times a plain run")
    titles = ["seconds: plain run", "second round of review", "repair, with its verdict"]
    return [titles, [f"{seconds:.0f}" for seconds in (plain, review, repair)]]


def _seconds(command: Callable[..., object], *arguments: object, **settings: object) -> float:
    started = time.perf_counter()
    command(*arguments, **settings, quiet=True)
    return time.perf_counter() - started
