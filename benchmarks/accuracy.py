"""Dev accuracy of `plain` against `Trainer` with the same rows, rate and schedule, over three seeds."""

import statistics
import tempfile
from typing import Any

import numpy as np

from benchmarks.common import LENGTH, MODELS, Turns, alone, mnli, records
from unshortcut.data import Examples

SEEDS = (0, 1, 2)
ROWS, EPOCHS, RATE = 8000, 2, 3e-4


def run(options: Any) -> list[list[list[str]]]:
    train, dev = (mnli(options.mnli).take(np.arange(round(ROWS * options.scale))), mnli(options.mnli, "dev_matched"))
    table = [["contender", *(f"seed {seed}" for seed in SEEDS), "mean"]]
    for name, contender in (("Trainer", _trainer), ("unshortcut", _ours)):
        scores = alone(contender, train, dev)["scores"]
        table.append([name, *(f"{100 * score:.1f}" for score in (*scores, statistics.mean(scores)))])
    return [table]


def _trainer(_: Turns, train: Examples, dev: Examples) -> dict[str, Any]:
    from benchmarks import peer

    dev = dev.take(np.argsort([len(a) + len(b) for a, b in zip(*dev.sides, strict=True)]))  # only to score it sooner
    scores = []
    for seed in SEEDS:
        trainer = peer.trainer(
            MODELS["tiny"], train, seed, num_train_epochs=EPOCHS, learning_rate=RATE, warmup_steps=0.1
        )
        trainer.train()
        logits = trainer.predict(peer.examples(trainer.processing_class, dev)).predictions
        scores.append(float((logits.argmax(1) == dev.labels).mean()))
    return {"scores": scores}


def _ours(_: Turns, train: Examples, dev: Examples) -> dict[str, Any]:
    import unshortcut

    scores = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as out:
            same = {"model": MODELS["tiny"], "epochs": EPOCHS, "lr": RATE, "max_length": LENGTH, "seed": seed}
            run = unshortcut.train(records(train), dev=records(dev), out=out, method="plain", quiet=True, **same)
        scores.append(run.metrics["dev"]["accuracy"])
    return {"scores": scores}
