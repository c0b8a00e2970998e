"""CI-sNLU at its default strength: how much of a planted word's harm it undoes, and its cost with nothing planted.

python -m benchmarks.strength --data FOLDER [--model tiny] [--features pooler] [--confidence-from h] [--seeds 2]

It resumes.
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import results
from benchmarks.common import LENGTH, MODELS, read_examples, sampled, seeded_parser
from benchmarks.natural import mean_score
from unshortcut.data import Examples, ParsedTable
from unshortcut.data.copies import SeenRows
from unshortcut.evaluation.intervals import difference
from unshortcut.evaluation.metrics import accuracy, auroc, balanced_accuracy, measure
from unshortcut.methods.settings import RunSettings
from unshortcut.report.study import format_interval
from unshortcut.report.tables import Cells, markdown
from unshortcut.runs.inputs import Inputs, assemble
from unshortcut.studies import runner
from unshortcut.studies.execution import Execution
from unshortcut.studies.summary import BySeed, prior_corrected, read_predictions
from unshortcut.tasks import Predictions

TRAINING_ROWS = 10_000
SCORED_ROWS = 2500  # of dev, with a planted word
AGREEMENT = 0.95
TASKS = {
    "QQP": ("qqp/train", "qqp/dev"),
    "MNLI": ("mnli/train", "mnli/dev_matched"),
    "FEVER": ("fever/train", "fever/dev"),
}

# Ordinary words, so that some also occur in the text by themselves.
_WORDS = (
    "apple anchor autumn basket bridge candle canyon carpet castle cherry circle cloud copper cotton desert dragon "
    "eagle engine feather forest garden glass granite harbor helmet honey island jacket jungle ladder lantern lemon "
    "marble meadow mirror needle ocean orange palace pencil pepper piano pillow planet pocket rabbit river rocket "
    "saddle shadow silver spider stone sugar temple thunder tiger tower tunnel valley velvet wagon window winter "
    "yellow actually anyway basically certainly clearly frankly honestly indeed obviously really simply truly"
)


def planted(examples: Examples, words: list[str], agreement: float, seed: int) -> Examples:
    """With a word in the last text of each row: its label's with that probability, and otherwise another class's."""
    chance = random.Random(seed)
    side = len(examples.sides) - 1
    texts = []
    for text, label in zip(examples.sides[side], examples.labels.tolist(), strict=True):
        others = [word for word in words if word != words[label]]
        word = words[label] if chance.random() < agreement else chance.choice(others)
        parts = text.split(" ")
        parts.insert(chance.randint(0, min(len(parts), 60)), word)
        texts.append(" ".join(parts))
    return examples.with_texts(side, texts)


def with_a_planted_word(options: argparse.Namespace) -> Iterator[list[str]]:
    """Each seed draws its own words. The oracle has them at random."""
    train, dev = _tables("QQP", options.data)
    dev = dev.take(np.flatnonzero(~SeenRows.of(train).found_in(dev)))  # before a word can tell copies apart
    dev = sampled(dev, SCORED_ROWS)
    worse_sides = {"plain": [], "oracle": [], "ci-snlu": []}
    for seed in range(options.seeds):
        words = random.Random(f"word {seed}").sample(_WORDS.split(), len(train.classes))
        agreements = {"dev": AGREEMENT, "against": 0, "with": 1}
        sets = {name: planted(dev, words, agreement, seed + 1000) for name, agreement in agreements.items()}
        settings = _settings(options, seed)
        biased = _inputs(planted(train, words, AGREEMENT, seed), sets, settings)
        oracle = _inputs(planted(train, words, 1 / len(words), seed), sets, settings)
        benchmark = runner.Benchmark(f"qqp-word-{options.model}", biased, settings, oracle=oracle)
        for method, sides in worse_sides.items():
            sides.append(_worse_side(_predictions(benchmark, method, [seed], options)[seed]))
    for method in ("oracle", "ci-snlu"):
        yield _compared(f"QQP, a planted word: {method}", worse_sides[method], worse_sides["plain"])


def with_nothing_planted(options: argparse.Namespace) -> Iterator[list[str]]:
    """Where the classes are imbalanced, plain is corrected for the prior, as CI-sNLU corrects itself."""
    seeds = list(range(options.seeds))
    for task in TASKS:
        train, dev = _tables(task, options.data)
        settings = _settings(options, 0)
        inputs = _inputs(train, {"dev": dev}, settings)
        benchmark = runner.Benchmark(f"{task.lower()}-{options.model}", inputs, settings)
        plain = _predictions(benchmark, "plain", seeds, options)
        plain = prior_corrected(plain, list(train.class_counts().values())) or plain
        ours = _predictions(benchmark, "ci-snlu", seeds, options)
        yield _compared(
            f"{task}: ci-snlu", [ours[seed]["dev"] for seed in seeds], [plain[seed]["dev"] for seed in seeds]
        )


def _tables(task: str, data: Path) -> tuple[Examples, Examples]:
    train, dev = TASKS[task]
    return sampled(read_examples(data, train), TRAINING_ROWS), read_examples(data, dev)


def _settings(options: argparse.Namespace, seed: int) -> RunSettings:
    return RunSettings.pick({"model": MODELS[options.model], "max_length": LENGTH, "seed": seed, "quiet": True})


def _inputs(train: Examples, sets: dict[str, Examples], settings: RunSettings) -> Inputs:
    return assemble(ParsedTable(train), {name: ParsedTable(examples) for name, examples in sets.items()}, settings)


def _predictions(benchmark: runner.Benchmark, method: str, seeds: list[int], options: argparse.Namespace) -> BySeed:
    reading = {"features": options.features, "confidence_from": options.confidence_from} if method == "ci-snlu" else {}
    runs = runner.plan(benchmark, method, seeds, options.out, **reading)
    Execution().make(runs)
    return read_predictions(runs)


def _worse_side(sets: dict[str, Predictions]) -> Predictions:
    return min(sets["against"], sets["with"], key=lambda side: measure(balanced_accuracy, side))


def _compared(title: str, ours: list[Predictions], plain: list[Predictions]) -> list[str]:
    row = [title]
    for metric in (accuracy, auroc):
        row += [mean_score(metric, plain), format_interval(difference(ours, plain, metric))]
    return row


def main() -> None:
    parser = seeded_parser(__doc__, "build/strength")
    parser.set_defaults(seeds=2)
    parser.add_argument("--model", default="tiny", choices=MODELS)
    parser.add_argument("--features", default="pooler")
    parser.add_argument("--confidence-from", default="h+g")
    options = parser.parse_args()
    table: Cells = [["table and method", "plain: accuracy", "change", "plain: AUROC", "change"]]
    table += with_a_planted_word(options)
    table += with_nothing_planted(options)
    print(markdown(table))
    flags = f"--model {options.model} --features {options.features} --confidence-from {options.confidence_from}"
    results.record(
        f"strength-{options.model}", table, f"python -m benchmarks.strength --data data {flags} --seeds {options.seeds}"
    )


if __name__ == "__main__":
    main()
