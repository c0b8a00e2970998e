"""The paper's benchmarks: their files, its settings, and the figures that it reports (BERT-base, five seeds)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from unshortcut.config import PAPER_MODEL
from unshortcut.errors import InputError, quoted, suggestion
from unshortcut.methods.settings import RunSettings

_GITHUB = "https://raw.githubusercontent.com"
_DUPLICATES = ("not_duplicate", "duplicate")
_NLI = ("entailment", "neutral", "contradiction")


@dataclass(frozen=True)
class TaskFile:
    """One table of a task."""

    stem: str  # in `data_dir` it is STEM.jsonl, STEM.parquet, ..., which is also where a download goes
    published: tuple[str, ...]  # the names that its authors and the Hub give the file
    origin: str  # a Hub id, an address, or words on how to get it
    numbers: tuple[str, ...] = ()  # what numbered labels mean
    optional: bool = False


@dataclass(frozen=True)
class PaperTask:
    files: Mapping[str, TaskFile]  # "train", "dev", then the challenge sets with the paper's headline first
    known: str  # the source that the paper calls "known bias"
    lr: float  # for BERT-base
    settings: Mapping[str, object]  # for any encoder
    positive: str | None = None  # scored by this class's F1, not by accuracy


def _mnli(split: str, hub: str) -> TaskFile:
    names = (f"multinli_1.0_{split}.jsonl", f"multinli_1.0_{split}.txt", f"MNLI/{split}.tsv", f"mnli/{hub}-*.parquet")
    return TaskFile(f"mnli/{split}", names, f"nyu-mll/glue:mnli:{hub}", _NLI)


def _anli(number: int) -> TaskFile:
    names = (f"R{number}/test.jsonl", f"anli_r{number}_test.jsonl", f"test_r{number}-*.parquet")
    return TaskFile(f"anli/test_r{number}", names, f"facebook/anli:test_r{number}", _NLI, optional=True)


def _qqp(split: str, hub: str) -> TaskFile:
    names = (f"QQP/{split}.tsv", f"qqp/{hub}-*.parquet")
    return TaskFile(f"qqp/{split}", names, f"nyu-mll/glue:qqp:{hub}", _DUPLICATES)


def _fever(split: str, key: str) -> TaskFile:
    name = f"fever.{split}.jsonl"
    return TaskFile(f"fever/{split}", (name,), f"https://www.dropbox.com/s/{key}/{name}?dl=1")


def _symmetric(version: str, name: str, optional: bool = False) -> TaskFile:
    origin = f"{_GITHUB}/TalSchuster/FeverSymmetric/master/symmetric_{version}/{name}"
    return TaskFile(f"fever/symmetric_{version}", (name,), origin, optional=optional)


_HANS_FILES = ("heuristics_evaluation_set.txt", "heuristics_evaluation_set.jsonl")
_HANS_URL = f"{_GITHUB}/tommccoy1/hans/master/{_HANS_FILES[0]}"
_HANS = TaskFile("hans/eval", _HANS_FILES, _HANS_URL, ("entailment", "non-entailment"))
_PAWS_RECIPE = "the recipe at https://github.com/google-research-datasets/paws, as PAWS-QQP may not be passed on"
_MNLI = {"train": _mnli("train", "train"), "dev": _mnli("dev_matched", "validation_matched"), "HANS": _HANS}
_MNLI |= {"mismatched": _mnli("dev_mismatched", "validation_mismatched"), **{f"ANLI R{n}": _anli(n) for n in (1, 2, 3)}}
_FEVER = {"train": _fever("train", "v1a0depfg7jp90f"), "dev": _fever("dev", "bdwf46sa2gcuf6j")}
_FEVER["Symmetric v0.1"] = _symmetric("v0.1", "fever_symmetric_generated.jsonl")
_FEVER["Symmetric v0.2"] = _symmetric("v0.2", "fever_symmetric_test.jsonl", optional=True)
_QQP = {"train": _qqp("train", "train"), "dev": _qqp("dev", "validation")}
_QQP["PAWS"] = TaskFile("paws/qqp_dev_and_test", ("dev_and_test.tsv",), _PAWS_RECIPE, _DUPLICATES)
TASKS = {
    "mnli": PaperTask(_MNLI, "overlap", 5e-5, {"slice": ("heuristic",)}),
    "fever": PaperTask(_FEVER, "one-text", 2e-5, {"shallow_rows": 500}),
    "qqp": PaperTask(_QQP, "overlap", 2e-5, {"shallow_rows": 500}, positive="duplicate"),
}


def task_settings(name: str, given: Mapping[str, object]) -> RunSettings:
    """The paper's settings, under the user's. Its learning rates go with its encoder only."""
    if name not in TASKS:
        raise InputError(f"There is no task {quoted(name)}. {suggestion(name, [*TASKS, 'planted'])}")
    values = {"model": PAPER_MODEL, "max_length": 128, "as_published": True, **TASKS[name].settings}
    if given.get("model", PAPER_MODEL) == PAPER_MODEL:
        values["lr"] = TASKS[name].lr
    settings = RunSettings.pick({**values, **given})
    if settings.max_rows and settings.shallow_rows and "shallow_rows" not in given:
        return replace(settings, shallow_rows=max(min(settings.shallow_rows, settings.max_rows // 10), 3))
    return settings


_SETS = {"mnli": ("dev", "HANS"), "fever": ("dev", "Symmetric v0.1"), "qqp": ("dev", "PAWS")}
_COLUMNS = [(task, name) for task, names in _SETS.items() for name in names]
_MAIN: dict[str, tuple[float | None, ...]] = {
    "plain": (84.5, 61.5, 85.6, 55.7, 87.9, 48.7),
    "known-reweight": (83.5, 69.2, 84.6, 61.7, 85.5, 49.7),
    "known-poe": (82.9, 67.9, 86.5, 60.6, 84.3, 50.3),
    "known-conf-reg": (84.5, 69.1, 86.4, 60.5, 85.0, 49.0),
    "shallow-reweight": (82.3, 69.1, 87.2, 60.8, 79.4, 46.4),
    "shallow-poe": (82.7, 69.8, 85.4, 60.9, 80.7, 47.4),
    "shallow-conf-reg": (83.9, 67.7, 87.9, 60.4, 83.9, 49.2),
    "weak-learner": (83.3, 67.9, 85.3, 58.5),
    "ltgr": (84.4, 58.0, 85.5, 57.9),
    "ci-snlu": (83.2, 73.1, 85.0, 63.9, 85.5, 51.3),
    "ci-snlu +bias": (84.5, None, 84.8, None, 86.2),
    "ci-snlu-no-retrospection": (81.2, 72.9),
    "ci-snlu-poe": (81.7, 71.3),
    "ci-snlu-poe-no-retrospection": (79.4, 67.3),
}
_ANLI = {"plain": (0.0, 28.9, 28.8), "shallow-poe": (26.4, 29.5, 29.3), "ci-snlu": (27.2, 29.5, 31.5)}
_ROUNDS = [("mnli", f"ANLI R{number}") for number in (1, 2, 3)]

FIGURES = {  # in percent, by method, task and set
    (method, *column): figure
    for table, columns in ((_MAIN, _COLUMNS), (_ANLI, _ROUNDS))
    for method, figures in table.items()
    for column, figure in zip(columns, figures, strict=False)
}
FINDINGS = {
    "sensitivity": "The paper finds the scores steady for tau_p above 0.8, tau above 0.9 and alpha from 0.3 to 0.7.",
    "size": "The paper finds that on HANS, CI-sNLU keeps gaining from more rows, and the shallow method does not.",
}
