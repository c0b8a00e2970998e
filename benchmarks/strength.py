"""CI-sNLU's default, with each kind of h: how much of a planted word's harm it undoes, and its cost with none planted.

python -m benchmarks.strength --data FOLDER [--model minilm] [--tasks MNLI,QQP,FEVER] [--features pooler,cls]
    [--seeds 2] [--jobs 1]

It resumes from the scores in results/strength/, which it adds to. Delete those to measure again.
"""

import argparse
import random
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import results
from benchmarks.common import LENGTH, MODELS, read_examples, sampled, seeded_parser
from unshortcut import files
from unshortcut.data import Examples, ParsedTable
from unshortcut.data.copies import SeenRows
from unshortcut.evaluation.metrics import accuracy, measure
from unshortcut.methods.settings import RunSettings
from unshortcut.report.tables import Cells, markdown, percent
from unshortcut.runs.inputs import Inputs, assemble
from unshortcut.studies import runner
from unshortcut.studies.execution import Execution
from unshortcut.studies.summary import planted_summary, prior_corrected, read_predictions, recovery

TRAINING_ROWS = 10_000
SCORED_ROWS = 2500  # of dev, with a planted word
AGREEMENT = 0.95
FEATURES = ("pooler", "cls")
PLANTED = "planted"
TASKS = {
    "QQP": ("qqp/train", "qqp/dev"),
    "MNLI": ("mnli/train", "mnli/dev_matched"),
    "FEVER": ("fever/train", "fever/dev"),
}
Runs = dict[str, runner.PlannedRun]  # by the title of their row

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


def with_a_planted_word(options: argparse.Namespace, seed: int) -> Runs:
    """Each seed draws its own words. The oracle has them at random."""
    train, dev = _tables("QQP", options.data)
    dev = dev.take(np.flatnonzero(~SeenRows.of(train).found_in(dev)))  # before a word can tell copies apart
    dev = sampled(dev, SCORED_ROWS)
    words = random.Random(f"word {seed}").sample(_WORDS.split(), len(train.classes))
    agreements = {"dev": AGREEMENT, "against": 0, "with": 1}
    sets = {name: planted(dev, words, agreement, seed + 1000) for name, agreement in agreements.items()}
    settings = _settings(options, seed)
    biased = _inputs(planted(train, words, AGREEMENT, seed), sets, settings)
    oracle = _inputs(planted(train, words, 1 / len(words), seed), sets, settings)
    benchmark = runner.Benchmark(f"qqp-word-{options.model}", biased, settings, oracle=oracle)
    return _planned(benchmark, ("plain", "oracle"), seed, options)


def with_nothing_planted(task: str, options: argparse.Namespace, seed: int) -> Runs:
    train, dev = _tables(task, options.data)
    settings = _settings(options, seed)
    benchmark = runner.Benchmark(f"{task.lower()}-{options.model}", _inputs(train, {"dev": dev}, settings), settings)
    return _planned(benchmark, ("plain",), seed, options)


def _planned(benchmark: runner.Benchmark, baselines: Sequence[str], seed: int, options: argparse.Namespace) -> Runs:
    runs = {method: runner.plan(benchmark, method, [seed], options.out)[0] for method in baselines}
    for features in options.features.split(","):
        runs[features] = runner.plan(benchmark, "ci-snlu", [seed], options.out, features=features)[0]
    return runs


@cache
def _tables(task: str, data: Path) -> tuple[Examples, Examples]:
    train, dev = TASKS[task]
    return sampled(read_examples(data, train), TRAINING_ROWS), read_examples(data, dev)


def _settings(options: argparse.Namespace, seed: int) -> RunSettings:
    return RunSettings.pick({"model": MODELS[options.model], "max_length": LENGTH, "seed": seed, "quiet": True})


def _inputs(train: Examples, sets: dict[str, Examples], settings: RunSettings) -> Inputs:
    return assemble(ParsedTable(train), {name: ParsedTable(examples) for name, examples in sets.items()}, settings)


def _score(task: str, title: str, run: runner.PlannedRun) -> float:
    """Where the classes are imbalanced, plain's dev is corrected for the prior, as CI-sNLU corrects itself."""
    by_seed = read_predictions([run])
    if task == PLANTED:
        return planted_summary(by_seed, len(run.inputs.train.classes))["score"]["mean"]
    if title == "plain":
        by_seed = prior_corrected(by_seed, list(run.inputs.train.class_counts().values())) or by_seed
    (sets,) = by_seed.values()
    return measure(accuracy, sets["dev"])


def _scores_file(model: str, task: str, title: str, seed: int | str) -> Path:
    return results.FOLDER / "strength" / model / f"{task}.{title}.seed{seed}.json"


def _kept(model: str, task: str = "*", title: str = "*") -> list[dict[str, Any]]:
    return results.read_all(_scores_file(model, task, title, "*"))


def tabulated(model: str) -> Cells:
    """Of all the kept scores. A cell has a figure for each seed."""

    def scores(task: str, title: str) -> list[float]:
        return [run["score"] for run in _kept(model, task, title)]

    tasks = [task for task in TASKS if _kept(model, task)]
    table = [["by seed", "planted word: score", "recovery", *(f"{task}: dev" for task in tasks)]]
    plain_scores = scores(PLANTED, "plain")
    oracle_scores = scores(PLANTED, "oracle")
    for title in ("plain", "oracle", *FEATURES):
        planted_scores = scores(PLANTED, title)
        recoveries = map(recovery, planted_scores, plain_scores, oracle_scores)
        row = [f"ci-snlu, {title}" if title in FEATURES else title]
        row.append(", ".join(map(percent, planted_scores)))
        row.append(", ".join("-" if share is None else f"{100 * share:.0f}" for share in recoveries))
        row += [", ".join(map(percent, scores(task, title))) for task in tasks]
        table.append(row)
    return table


def main() -> None:
    parser = seeded_parser(__doc__, "build/strength")
    parser.set_defaults(seeds=2)
    parser.add_argument("--model", default="minilm", choices=MODELS)
    parser.add_argument("--tasks", default="MNLI", help="to train with nothing planted, separated by commas")
    parser.add_argument("--features", default=",".join(FEATURES), help="ci-snlu's, separated by commas")
    parser.add_argument("--jobs", type=int, default=1, help="how many runs to make at once")
    options = parser.parse_args()
    missing = {}
    for seed, task in product(range(options.seeds), [PLANTED, *filter(None, options.tasks.split(","))]):
        runs = with_a_planted_word(options, seed) if task == PLANTED else with_nothing_planted(task, options, seed)
        for title, run in runs.items():
            if not _scores_file(options.model, task, title, seed).exists():
                missing[task, title, seed] = run
    Execution(jobs=options.jobs).make(list(missing.values()))
    command = f"python -m benchmarks.strength --data data --model {options.model}"
    for (task, title, seed), run in missing.items():
        kept = results.made_by(command) | {"score": _score(task, title, run)}
        files.write_json(_scores_file(options.model, task, title, seed), kept)
    table = tabulated(options.model)
    print(markdown(table))
    results.write(f"strength-{options.model}", results.made_by_all(command, _kept(options.model)), table)


if __name__ == "__main__":
    main()
