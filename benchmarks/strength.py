"""CI-sNLU at its default strength, in each reading of the paper: how much of a planted word's harm it undoes, and its
cost with nothing planted.

python -m benchmarks.strength --data FOLDER [--model minilm] [--tasks MNLI,QQP,FEVER] [--seeds 2] [--jobs 1]

It resumes.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, product
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks import results
from benchmarks.common import LENGTH, MODELS, read_examples, sampled, seeded_parser
from unshortcut.data import Examples, ParsedTable
from unshortcut.data.copies import SeenRows
from unshortcut.evaluation.metrics import accuracy, measure
from unshortcut.methods.settings import RunSettings
from unshortcut.report.tables import Cells, markdown, percent
from unshortcut.runs.inputs import Inputs, assemble
from unshortcut.studies import runner
from unshortcut.studies.execution import Execution
from unshortcut.studies.summary import LEAST_GAP, planted_summary, prior_corrected, read_predictions

TRAINING_ROWS = 10_000
SCORED_ROWS = 2500  # of dev, with a planted word
AGREEMENT = 0.95
READINGS = {
    f"{features}, {confidence_from}": {"features": features, "confidence_from": confidence_from}
    for features, confidence_from in product(("pooler", "cls"), ("h+g", "h"))
}
TASKS = {
    "QQP": ("qqp/train", "qqp/dev"),
    "MNLI": ("mnli/train", "mnli/dev_matched"),
    "FEVER": ("fever/train", "fever/dev"),
}
Runs = dict[str, list[runner.PlannedRun]]  # by the title of their row, for each seed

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


def with_a_planted_word(options: argparse.Namespace) -> Runs:
    """Each seed draws its own words. The oracle has them at random."""
    train, dev = _tables("QQP", options.data)
    dev = dev.take(np.flatnonzero(~SeenRows.of(train).found_in(dev)))  # before a word can tell copies apart
    dev = sampled(dev, SCORED_ROWS)
    runs: Runs = defaultdict(list)
    for seed in range(options.seeds):
        words = random.Random(f"word {seed}").sample(_WORDS.split(), len(train.classes))
        agreements = {"dev": AGREEMENT, "against": 0, "with": 1}
        sets = {name: planted(dev, words, agreement, seed + 1000) for name, agreement in agreements.items()}
        settings = _settings(options, seed)
        biased = _inputs(planted(train, words, AGREEMENT, seed), sets, settings)
        oracle = _inputs(planted(train, words, 1 / len(words), seed), sets, settings)
        benchmark = runner.Benchmark(f"qqp-word-{options.model}", biased, settings, oracle=oracle)
        runs["oracle"] += runner.plan(benchmark, "oracle", [seed], options.out)
        for title, planned in _plain_and_readings(benchmark, [seed], options.out).items():
            runs[title] += planned
    return runs


def with_nothing_planted(task: str, options: argparse.Namespace) -> Runs:
    train, dev = _tables(task, options.data)
    settings = _settings(options, 0)
    benchmark = runner.Benchmark(f"{task.lower()}-{options.model}", _inputs(train, {"dev": dev}, settings), settings)
    return _plain_and_readings(benchmark, range(options.seeds), options.out)


def _plain_and_readings(benchmark: runner.Benchmark, seeds: Sequence[int], out: Path) -> Runs:
    readings = {title: runner.plan(benchmark, "ci-snlu", seeds, out, **given) for title, given in READINGS.items()}
    return {"plain": runner.plan(benchmark, "plain", seeds, out), **readings}


def _tables(task: str, data: Path) -> tuple[Examples, Examples]:
    train, dev = TASKS[task]
    return sampled(read_examples(data, train), TRAINING_ROWS), read_examples(data, dev)


def _settings(options: argparse.Namespace, seed: int) -> RunSettings:
    return RunSettings.pick({"model": MODELS[options.model], "max_length": LENGTH, "seed": seed, "quiet": True})


def _inputs(train: Examples, sets: dict[str, Examples], settings: RunSettings) -> Inputs:
    return assemble(ParsedTable(train), {name: ParsedTable(examples) for name, examples in sets.items()}, settings)


def _planted_scores(runs: list[runner.PlannedRun]) -> list[float]:
    summary = planted_summary(read_predictions(runs), len(runs[0].inputs.train.classes))
    return summary["score"]["by_seed"]


def _dev_accuracy(runs: Runs, title: str) -> str:
    """Where the classes are imbalanced, plain is corrected for the prior, as CI-sNLU corrects itself."""
    if title not in runs:
        return ""
    by_seed = read_predictions(runs[title])
    if title == "plain":
        by_seed = prior_corrected(by_seed, list(runs[title][0].inputs.train.class_counts().values())) or by_seed
    return ", ".join(percent(measure(accuracy, sets["dev"])) for sets in by_seed.values())


def tabulated(with_word: Runs, by_task: dict[str, Runs]) -> Cells:
    scores = {title: _planted_scores(runs) for title, runs in with_word.items()}
    plain = mean(scores["plain"])
    gap = mean(scores["oracle"]) - plain
    table = [["by seed", "planted word: score", "recovery", *(f"{task}: dev" for task in by_task)]]
    for title in ("plain", "oracle", *READINGS):
        recovery = f"{100 * (mean(scores[title]) - plain) / gap:.0f}" if gap >= LEAST_GAP else ""
        on_dev = [_dev_accuracy(runs, title) for runs in by_task.values()]
        table.append([title, ", ".join(map(percent, scores[title])), recovery, *on_dev])
    return table


def main() -> None:
    parser = seeded_parser(__doc__, "build/strength")
    parser.set_defaults(seeds=2)
    parser.add_argument("--model", default="minilm", choices=MODELS)
    parser.add_argument("--tasks", default=",".join(TASKS), help="to train with nothing planted, separated by commas")
    parser.add_argument("--jobs", type=int, default=1, help="how many runs to make at once")
    options = parser.parse_args()
    with_word = with_a_planted_word(options)
    by_task = {task: with_nothing_planted(task, options) for task in options.tasks.split(",")}
    planned = [runs for table in (with_word, *by_task.values()) for runs in table.values()]
    Execution(jobs=options.jobs).make(list(chain.from_iterable(planned)))
    table = tabulated(with_word, by_task)
    print(markdown(table))
    flags = f"--model {options.model} --tasks {options.tasks} --seeds {options.seeds}"
    results.record(f"strength-{options.model}", table, f"python -m benchmarks.strength --data data {flags}")


if __name__ == "__main__":
    main()
