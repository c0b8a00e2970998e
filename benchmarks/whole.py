"""A whole `auto` run, with its audit, made rows, scores and report, against a plain run of the default `Trainer`."""

import tempfile
from typing import Any

import numpy as np

from benchmarks.common import LENGTH, MODELS, Turns, alone, mnli, records
from unshortcut.data import Examples

ROWS = {"tiny": 8000}  # 1,000 for any other encoder


def run(options: Any) -> list[list[list[str]]]:
    rows = mnli(options.pairs or options.mnli)
    table = [["encoder", "rows", "made rows an epoch", "Trainer, s", "auto, s", "share of Trainer's time"]]
    for key in options.models.split(","):
        size = round(ROWS.get(key, 1000) * options.scale)
        chosen = np.random.default_rng(0).permutation(len(rows))
        train, dev = rows.take(chosen[:size]), rows.take(chosen[size : size + size // 10])
        theirs, ours = (alone(function, MODELS[key], train, dev) for function in (_trainer, _auto))
        times = (f"{found['seconds']:.0f}" for found in (theirs, ours))
        table.append([key, f"{size:,}", f"{ours['made']:,}", *times, f"{ours['seconds'] / theirs['seconds']:.2f}"])
    return [table]


def _trainer(turns: Turns, model: str, train: Examples, dev: Examples) -> None:
    from benchmarks import peer

    turns()
    trainer = peer.trainer(model, train)
    trainer.train()
    trainer.evaluate(peer.examples(trainer.processing_class, dev))
    turns()


def _auto(turns: Turns, model: str, train: Examples, dev: Examples) -> dict[str, int]:
    import unshortcut.runs.train
    from unshortcut.cli import tune_memory

    tune_memory()  # as the command does
    with tempfile.TemporaryDirectory() as out:
        turns()
        # Overlap is named so that even a small table gets counter pairs.
        settings = {"model": model, "max_length": LENGTH, "cache": False, "avoid": "overlap"}
        run = unshortcut.train(records(train), dev=records(dev), out=out, **settings)
        turns()
    return {"made": sum(run.record.get("made_rows", {}).values())}
