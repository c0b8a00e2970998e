"""How the methods fare against the shortcuts that real data has.

python -m benchmarks.natural --data FOLDER [--only identity,groups,fever] [--seeds 3]

It resumes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks import results
from benchmarks.common import LENGTH, MODELS, sampled, seeded_parser, table_file
from unshortcut.config import TableConfig
from unshortcut.cues.cue import group_rows
from unshortcut.cues.kinds import Column
from unshortcut.data import Examples, Expected, ParsedTable
from unshortcut.evaluation.intervals import difference
from unshortcut.evaluation.metrics import Metric, accuracy, auroc, measure
from unshortcut.evaluation.slices import worst_accuracy
from unshortcut.methods.settings import RunSettings
from unshortcut.report.study import format_interval
from unshortcut.report.tables import Cells, markdown, percent
from unshortcut.runs.inputs import assemble, read_labelled
from unshortcut.studies import runner
from unshortcut.studies.execution import Execution
from unshortcut.studies.summary import read_predictions
from unshortcut.tasks import Predictions

_WATCHED_ROWS = 300
WHOLE_DEV = "whole dev"
SET_TITLES = {
    "dev": "dev",
    WHOLE_DEV: "dev",
    "dixon_templates/test_small": "identity templates",
    "hatecheck/test": "HateCheck",
    "fm2/dev": "FM2",
    "symmetric_v0.1": "Symmetric",
}


@dataclass(frozen=True)
class Dataset:
    title: str
    folder: str  # which has `train` and `dev`
    tests: tuple[str, ...] = ()
    model: str = "tiny"
    rows: int | None = None  # drawn equally from the classes
    label: str | None = None
    label_map: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None  # a column


_IDENTITY_TESTS = ("dixon_templates/test_small", "hatecheck/test")
_HATE = {"toxic": "hate", "hateful": "hate", "non-toxic": "not-hate", "non-hateful": "not-hate"}
STORMFRONT = Dataset("Stormfront", "stormfront", _IDENTITY_TESTS, label_map=_HATE)
HATEXPLAIN = Dataset("HateXplain", "hatexplain", _IDENTITY_TESTS, label="label_hate", label_map=_HATE)
BIOGRAPHIES = Dataset("Biographies", "bios_nurse_surgeon", ("bios_nurse_surgeon/test",), group="gender")
FEVER = Dataset("FEVER", "fever", ("fm2/dev", "fever/symmetric_v0.1"), model="minilm", rows=8000)


def benchmark_of(dataset: Dataset, data: Path) -> runner.Benchmark:
    """The rows are the same for every seed."""
    settings = RunSettings.pick(
        {"model": MODELS[dataset.model], "max_length": LENGTH, "label_map": dict(dataset.label_map), "quiet": True}
    )
    extra = [dataset.group] if dataset.group else []

    def read(name: str, label: str | None, like: Expected | None = None) -> Examples:
        return read_labelled(table_file(data, name), TableConfig(label=label), name, like, extra=extra).examples

    train = read(f"{dataset.folder}/train", dataset.label)
    if dataset.rows:
        train = _balanced(train, dataset.rows)
    like = Expected(train.columns, train.classes, strict=False)
    dev = read(f"{dataset.folder}/dev", dataset.label, like)
    sets = {"dev": dev}
    if dataset.rows:  # a run scores its dev set after every epoch, which would take as long as the training
        sets = {"dev": sampled(dev, _WATCHED_ROWS), WHOLE_DEV: dev}
    like = like._replace(columns=replace(train.columns, label="label"))
    for name in dataset.tests:
        sets[name.removeprefix(f"{dataset.folder}/")] = read(name, None, like)
    tables = {name: ParsedTable(examples) for name, examples in sets.items()}
    return runner.Benchmark(dataset.title.lower(), assemble(ParsedTable(train), tables, settings), settings)


def _balanced(examples: Examples, rows: int) -> Examples:
    random = np.random.default_rng(0)
    classes = range(len(examples.classes))
    chosen = []
    for label in classes:
        chosen.append(random.choice(np.flatnonzero(examples.labels == label), rows // len(classes), replace=False))
    return examples.take(np.sort(np.concatenate(chosen)))


def predictions_of(
    benchmark: runner.Benchmark, method: str, avoid: list[str], seeds: int, out: Path
) -> dict[str, list[Predictions]]:
    """For each set, those of each seed."""
    runs = runner.plan(benchmark, method, list(range(seeds)), out, avoid=avoid)
    Execution().make(runs)
    by_seed = read_predictions(runs).values()
    return {name: [sets[name] for sets in by_seed] for name in benchmark.inputs.sets}


def mean_score(metric: Metric, predictions: list[Predictions]) -> str:
    return percent(mean(measure(metric, seed) for seed in predictions))


def auto_against_plain(datasets: list[Dataset], avoid: list[str], data: Path, seeds: int, out: Path) -> Cells:
    table = [["trained on", "scored on", "plain: accuracy", "auto's change", "plain: AUROC", "auto's change"]]
    for dataset in datasets:
        benchmark = benchmark_of(dataset, data)
        plain = predictions_of(benchmark, "plain", [], seeds, out)
        auto = predictions_of(benchmark, "auto", avoid, seeds, out)
        for name in plain:
            if name == "dev" and WHOLE_DEV in plain:
                continue
            row = [dataset.title, SET_TITLES[name]]
            for metric in (accuracy, auroc):
                row += [mean_score(metric, plain[name]), format_interval(difference(auto[name], plain[name], metric))]
            table.append(row)
    return table


def by_group(data: Path, seeds: int, out: Path) -> Cells:
    benchmark = benchmark_of(BIOGRAPHIES, data)
    groups = group_rows(benchmark.inputs.sets["test"].examples, [Column("gender")])
    runs = {"plain": ("plain", []), "auto, told list:gender": ("auto", ["list:gender"])}
    for method in ("auto", "group-selection", "group-weights", "group-dro", "jtt", "dfr"):
        runs[method] = (method, ["column:gender"])
    table = [["method", "accuracy", "AUROC", "worst group"]]
    for title, (method, avoid) in runs.items():
        test = predictions_of(benchmark, method, avoid, seeds, out)["test"]
        worst = mean(worst_accuracy(seed, groups) for seed in test)
        table.append([title, mean_score(accuracy, test), mean_score(auroc, test), percent(worst)])
    return table


def main() -> None:
    parser = seeded_parser(__doc__, "build/natural")
    parser.add_argument("--only", default="identity,groups,fever")
    options = parser.parse_args()
    shared = (options.data, options.seeds, options.out)
    parts = {
        "identity": lambda: auto_against_plain([STORMFRONT, HATEXPLAIN], ["list:identity"], *shared),
        "groups": lambda: by_group(*shared),
        "fever": lambda: auto_against_plain([FEVER], [], *shared),
    }
    for name in options.only.split(","):
        table = parts[name]()
        print(markdown(table), flush=True)
        command = f'make natural DATA=data OPTIONS="--only {name} --seeds {options.seeds}"'
        results.record(f"natural-{name}", table, command)


if __name__ == "__main__":
    main()
