"""The paper's benchmarks: their files, where those come from, and the paper's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from unshortcut.errors import InputError, shown, suggestion

_SYMMETRIC = "https://raw.githubusercontent.com/TalSchuster/FeverSymmetric/master"
_DUPLICATES = ("not_duplicate", "duplicate")
_NLI = ("entailment", "neutral", "contradiction")


@dataclass(frozen=True)
class Part:
    """One table of a task."""

    stem: str  # in --data-dir it is STEM.jsonl, STEM.parquet, ..., which is also where a download goes
    published: tuple[str, ...]  # the names that its authors and the Hub give the file
    origin: str  # a Hub id, an address, or words on how to get it
    numbers: tuple[str, ...] = ()  # what numbered labels mean
    optional: bool = False


@dataclass(frozen=True)
class Task:
    train: Part
    dev: Part
    challenges: Mapping[str, Part]  # the first is the paper's headline
    known: str  # the source that the paper calls "known bias"
    paper: Mapping[str, Any]  # the settings that go with BERT-base
    settings: Mapping[str, Any] = field(default_factory=dict)  # and those for any encoder
    positive: str | None = None  # scored by this class's F1, not by accuracy


def _mnli(split: str, hub: str) -> Part:
    names = (f"multinli_1.0_{split}.jsonl", f"multinli_1.0_{split}.txt", f"MNLI/{split}.tsv", f"mnli/{hub}-*.parquet")
    return Part(f"mnli/{split}", names, f"nyu-mll/glue:mnli:{hub}", _NLI)


def _anli(number: int) -> Part:
    names = (f"R{number}/test.jsonl", f"anli_r{number}_test.jsonl", f"test_r{number}-*.parquet")
    return Part(f"anli/test_r{number}", names, f"facebook/anli:test_r{number}", _NLI, optional=True)


def _qqp(split: str, hub: str) -> Part:
    return Part(f"qqp/{split}", (f"QQP/{split}.tsv", f"qqp/{hub}-*.parquet"), f"nyu-mll/glue:qqp:{hub}", _DUPLICATES)


TASKS = {
    "mnli": Task(
        _mnli("train", "train"),
        _mnli("dev_matched", "validation_matched"),
        {
            "HANS": Part(
                "hans/eval",
                ("heuristics_evaluation_set.txt", "heuristics_evaluation_set.jsonl"),
                "https://raw.githubusercontent.com/tommccoy1/hans/master/heuristics_evaluation_set.txt",
                ("entailment", "non-entailment"),
            ),
            "mismatched": _mnli("dev_mismatched", "validation_mismatched"),
            **{f"ANLI R{number}": _anli(number) for number in (1, 2, 3)},
        },
        known="overlap",
        paper={"lr": 5e-5},
        settings={"slice": ("heuristic",)},
    ),
    "fever": Task(
        Part("fever/train", ("fever.train.jsonl",), "https://www.dropbox.com/s/v1a0depfg7jp90f/fever.train.jsonl?dl=1"),
        Part("fever/dev", ("fever.dev.jsonl",), "https://www.dropbox.com/s/bdwf46sa2gcuf6j/fever.dev.jsonl?dl=1"),
        {
            "Symmetric v0.1": Part(
                "fever/symmetric_v0.1",
                ("fever_symmetric_generated.jsonl",),
                f"{_SYMMETRIC}/symmetric_v0.1/fever_symmetric_generated.jsonl",
            ),
            "Symmetric v0.2": Part(
                "fever/symmetric_v0.2",
                ("fever_symmetric_test.jsonl",),
                f"{_SYMMETRIC}/symmetric_v0.2/fever_symmetric_test.jsonl",
                optional=True,
            ),
        },
        known="one-text",
        paper={"lr": 2e-5},
        settings={"shallow_rows": 500},
    ),
    "qqp": Task(
        _qqp("train", "train"),
        _qqp("dev", "validation"),
        {
            "PAWS": Part(
                "paws/qqp_dev_and_test",
                ("dev_and_test.tsv",),
                "the recipe at https://github.com/google-research-datasets/paws, as PAWS-QQP may not be passed on",
                _DUPLICATES,
            )
        },
        known="overlap",
        paper={"lr": 2e-5},
        settings={"shallow_rows": 500},
        positive="duplicate",
    ),
}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise InputError(f"There is no task {shown(name)}. {suggestion(name, [*TASKS, 'planted'])}")
    return TASKS[name]
