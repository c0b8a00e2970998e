"""`train` against `Trainer` on GoEmotions, with the same encoder, rows, rate and way of choosing thresholds.

python -m benchmarks.multi_label --data FOLDER [--seeds 3]
"""

from pathlib import Path
from statistics import mean

import numpy as np
import torch
from scipy.special import expit, logit
from sklearn.metrics import f1_score, roc_auc_score

import unshortcut
from benchmarks import peer
from benchmarks.common import LENGTH, MODELS, seeded_parser, stored, table_file
from benchmarks.results import record
from unshortcut.config import TableConfig
from unshortcut.data import Examples
from unshortcut.report.tables import markdown, percent
from unshortcut.runs.inputs import read_labelled

SPLITS = ("train", "dev", "test")


def with_trainer(sets: dict[str, Examples], seed: int, out: Path, priors: bool = False) -> dict[str, float]:
    trainer = peer.trainer(MODELS["tiny"], sets["train"], seed, learning_rate=3e-4, warmup_steps=0.1)
    if priors:
        trainer.model.classifier.bias.data.copy_(torch.from_numpy(logit(sets["train"].label_sets.mean(0))))
    trainer.train()
    tokenizer = trainer.processing_class
    logits = (trainer.predict(peer.examples(tokenizer, sets[name])).predictions for name in SPLITS[1:])
    return scores(sets, *map(expit, logits))


def with_trainer_and_priors(sets: dict[str, Examples], seed: int, out: Path) -> dict[str, float]:
    """The head's biases start at each label's log-odds, as they do in `train`."""
    return with_trainer(sets, seed, out, priors=True)


def with_train(sets: dict[str, Examples], seed: int, out: Path) -> dict[str, float]:
    settings = {"model": MODELS["tiny"], "max_length": LENGTH, "seed": seed, "overwrite": True, "quiet": True}
    run = unshortcut.train(sets["train"].name, dev=sets["dev"].name, out=out / "run", **settings)
    predicted = (run.predict(list(sets[name].texts), quiet=True) for name in SPLITS[1:])
    probabilities = ([[row["probabilities"][at] for at in sets["train"].classes] for row in own] for own in predicted)
    return scores(sets, *map(np.array, probabilities))


def scores(sets: dict[str, Examples], dev: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """On the test set, by scikit-learn. Each label's threshold has its best F1 on dev."""
    tried, gold = np.arange(1, 100) / 100, sets["test"].label_sets
    on_dev = [f1_score(sets["dev"].label_sets, dev >= each, average=None, zero_division=0) for each in tried]
    found = {"AUROC": roc_auc_score(gold, test)}
    for name, thresholds in {"tuned": tried[np.argmax(on_dev, axis=0)], "0.5": 0.5}.items():
        for kind in ("micro", "macro"):
            found[f"{kind}-F1, thresholds {name}"] = f1_score(gold, test >= thresholds, average=kind, zero_division=0)
    return found


def main() -> None:
    options = seeded_parser(__doc__, "build/multi-label").parse_args()
    ways = {"Trainer": with_trainer, "Trainer, priors": with_trainer_and_priors, "train": with_train}
    results = {name: [] for name in ways}
    paths = {name: table_file(options.data, f"goemotions/{name}") for name in SPLITS}
    sets = {name: read_labelled(path, TableConfig(), name).examples for name, path in paths.items()}
    assert len({each.classes for each in sets.values()}) == 1, "the splits must have the same labels in the same order"
    options.out.mkdir(parents=True, exist_ok=True)
    for seed in range(options.seeds):
        for name, function in ways.items():
            path = options.out / f"{function.__name__}-seed{seed}.json"
            results[name].append(stored(path, function, sets, seed, options.out))
    table = [["test score", *results]]
    for metric in results["train"][0]:
        values = ([each[metric] for each in runs] for runs in results.values())
        table.append([metric, *(f"{percent(mean(own))} ({', '.join(map(percent, own))})" for own in values)])
    print(markdown(table))
    record("multi-label", table, "python -m benchmarks.multi_label --data data")


if __name__ == "__main__":
    main()
