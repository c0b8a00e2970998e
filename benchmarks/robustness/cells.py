"""The cells: a table, a shortcut, and the methods to run on it."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.common import MODELS, table_file
from benchmarks.robustness import planting
from unshortcut.config import TableConfig
from unshortcut.data import Examples, Expected, ParsedTable, splits
from unshortcut.data.copies import SeenRows
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.inputs import Inputs, assemble, read_labelled
from unshortcut.studies.runner import Benchmark

TOLD = "auto, told the cue"
FIRST_TOKEN = "ci-snlu, h from [CLS]"
POOLER = "ci-snlu, h from the pooler"
_SCORED_ROWS = 2500  # of dev, in a cell with a planted cue


@dataclass(frozen=True)
class Cell:
    task: str
    kind: str  # of shortcut; or "nothing", or "noise" for 10% wrong labels
    agreement: float = 0.95
    rows: int = 10_000
    model: str = "tiny"
    methods: tuple[str, ...] = ("plain", "oracle", "shallow-poe", "ci-snlu", "auto", TOLD)
    tests: tuple[str, ...] = ()
    seeds: int = 3
    as_published: bool = True  # the shallow model's recipe

    @property
    def is_planted(self) -> bool:
        return self.kind not in ("nothing", "noise")

    @property
    def name(self) -> str:
        return "-".join([self.task, self.kind, *([f"{100 * self.agreement:.0f}"] * self.is_planted), self.model])


_UNPLANTED = ("plain", "shallow-poe", "ci-snlu", "auto")
_THREE = ("plain", "ci-snlu", "auto")
_DEFAULT_ON_MINILM = {"model": "minilm", "seeds": 2, "as_published": False}

GROUPS = {
    # auto's rules and thresholds were chosen on these, and on the training files' audits.
    "design": [
        Cell("qqp", "word"),
        Cell("mnli", "family", 0.8),
        Cell("qqp", "two"),
        Cell("qqp", "nothing", methods=_UNPLANTED),
    ],
    "aside": [
        Cell("mnli", "word"),
        Cell("fever", "style", 0.8),
        Cell("qqp", "partial"),
        Cell("genre", "word"),
        Cell("imbalanced-genre", "family", 0.8),
        Cell("mnli", "noise", methods=_UNPLANTED),
    ],
    # Cues that are no add-ons, so that auto can't shuffle them away.
    "unmovable": [
        Cell("qqp", kind, methods=("plain", "oracle", "ci-snlu", "auto"), seeds=1)
        for kind in ("rare", "place", "typos", "case")
    ],
    "natural": [
        Cell("fever", "nothing", rows=20_000, methods=_THREE, tests=("fever/symmetric_v0.1",)),
        Cell("cad", "nothing", methods=_THREE, tests=("cad/sentiment_test", "cad/sentiment_revised_test")),
    ],
    # The shallow model's default strength must cost little with nothing planted, and still undo a strong cue.
    "shallow": [
        Cell("qqp", "word", methods=("plain", "oracle", "ci-snlu"), as_published=False),
        *(
            Cell(task, "nothing", methods=("plain", "shallow-poe", "ci-snlu"), as_published=False)
            for task in ("qqp", "mnli", "fever")
        ),
    ],
    # The same two questions with a real encoder, for each choice of h.
    "features": [
        Cell("qqp", "word", rows=6000, methods=("plain", "oracle", FIRST_TOKEN, POOLER), **_DEFAULT_ON_MINILM),
        Cell("mnli", "nothing", methods=("plain", FIRST_TOKEN, POOLER), **_DEFAULT_ON_MINILM),
    ],
    "minilm": [Cell("qqp", "word", rows=6000, model="minilm", methods=("plain", "oracle", "auto"), seeds=1)],
    "large": [
        Cell("fever", "nothing", model="minilm", methods=_THREE, tests=("fever/symmetric_v0.1",), seeds=1),
        Cell("mnli", "nothing", model="minilm", methods=_THREE, tests=("hans/eval",), seeds=1),
    ],
}


def benchmark_of(cell: Cell, data: Path, seed: int) -> Benchmark:
    """The rows are the same for every seed. The cues, and where they are put, are not."""
    settings = RunSettings.pick(
        {"model": MODELS[cell.model], "max_length": 256 if cell.task == "cad" else 128, "seed": seed, "quiet": True}
        | {"as_published": cell.as_published}
    )
    train, dev = _tables(cell.task, data)
    train = train.take(splits.sample(train.labels, cell.rows, 0))
    if not cell.is_planted:
        train = planting.with_wrong_labels(train, 0.1, seed) if cell.kind == "noise" else train
        tests = {name.partition("/")[2]: _read(data, name, like=train) for name in cell.tests}
        return Benchmark(cell.name, inputs_of(train, {"dev": dev, **tests}, settings), settings)
    dev = dev.take(np.flatnonzero(~SeenRows.of(train).found_in(dev)))  # before a cue can tell copies apart
    dev = dev.take(splits.sample(dev.labels, _SCORED_ROWS, 0))
    shortcut, side = (
        planting.draw(cell.kind, len(train.classes), seed),
        0 if cell.task == "fever" else len(train.sides) - 1,
    )
    scored = {
        name: planting.Plant(side, shortcut, *shares)(dev, seed + 1000)
        for name, shares in (("dev", (cell.agreement, shortcut.coverage)), ("against", (0, 1)), ("with", (1, 1)))
    }
    ours, oracle = (
        inputs_of(planting.Plant(side, shortcut, agreement, shortcut.coverage)(train, seed), scored, settings)
        for agreement in (cell.agreement, 1 / len(train.classes))
    )
    return Benchmark(cell.name, ours, settings, oracle=oracle, known_cues=shortcut.avoid)


def inputs_of(train: Examples, sets: dict[str, Examples], settings: RunSettings) -> Inputs:
    return assemble(ParsedTable(train), {name: ParsedTable(own) for name, own in sets.items()}, settings)


@cache
def _tables(task: str, data: Path) -> tuple[Examples, Examples]:
    if not task.endswith("genre"):
        train, dev = {
            "mnli": ("mnli/train", "mnli/dev_matched"),
            "cad": ("cad/sentiment_train", "cad/sentiment_dev"),
        }.get(task, (f"{task}/train", f"{task}/dev"))
        return _read(data, train), _read(data, dev)
    train, dev = splits.hold_out(_genres(_read(data, "mnli/train")), 0.15, 0)
    if task.startswith("imbalanced"):  # each class is half as common as the one before, down to an eighth
        train = train.take(np.flatnonzero(np.random.default_rng(0).random(len(train)) < 0.5 ** train.labels.clip(0, 3)))
    return train, dev


def _genres(rows: Examples) -> Examples:
    """A single-text task: the genre of a premise."""
    rows = rows.take(np.flatnonzero([bool(genre) for genre in rows.extra["genre"]]))
    classes, labels = np.unique(rows.extra["genre"], return_inverse=True)
    columns = replace(rows.columns, pair=None, label="genre")
    return replace(rows, pairs=None, labels=labels, classes=tuple(classes.tolist()), columns=columns, extra={})


def _read(data: Path, name: str, like: Examples | None = None) -> Examples:
    path = table_file(data, name)
    return read_labelled(
        path, TableConfig(), name, like and Expected(like.columns, like.classes), extra=("genre",)
    ).examples
