"""The cells: a real table with a shortcut of its own, the sets that show it, and what `auto` is told."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from benchmarks.common import MODELS, table_file
from unshortcut.config import TableConfig
from unshortcut.data import Examples, Expected, ParsedTable, splits
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.inputs import assemble, read_labelled
from unshortcut.studies.runner import Benchmark

_DATELINE = re.compile(r"^.{0,60}?\(Reuters\) - ")
_SEEDS = {"tiny": 3, "minilm": 2, "sentences": 2}
_WATCHED_ROWS = 300
WHOLE_DEV = "whole dev"


@dataclass(frozen=True)
class Cell:
    name: str
    train: str
    dev: str
    tests: tuple[str, ...] = ()
    model: str = "tiny"
    rows: int | None = None
    is_balanced: bool = False  # whether the training rows are drawn equally from the classes
    label: str | None = None
    pair: str | None = None
    label_map: Mapping[str, str] = field(default_factory=dict)
    positive: str | None = None  # the class whose F1 is shown
    group: str | None = None  # the column whose worst group is shown
    runs: tuple[tuple[str, str], ...] = (("auto", ""),)  # besides plain: a method, and what it is told to avoid
    derived: Callable[[Examples, dict[str, Examples]], dict[str, Examples]] | None = None  # further test sets

    @property
    def seeds(self) -> int:
        return _SEEDS[self.model]


def _dateline_moved(train: Examples, sets: dict[str, Examples]) -> dict[str, Examples]:
    """The test texts without datelines, each fake one then given that of a real training text."""
    datelines = [found[0] for text in train.texts if (found := _DATELINE.match(text))]
    bare, drawn = sets["test_no_dateline"], np.random.default_rng(0).choice(datelines, len(sets["test_no_dateline"]))
    is_fake = bare.labels == bare.classes.index("fake")
    texts = [
        start + text if fake else text for start, text, fake in zip(drawn.tolist(), bare.texts, is_fake, strict=True)
    ]
    return {"dateline moved": replace(bare, texts=texts)}


def _hate(name: str, harmless: str, label: str | None = None) -> Cell:
    return Cell(
        name,
        f"{name}/train",
        f"{name}/dev",
        ("dixon_templates/test_small", "hatecheck/test"),
        label=label,
        label_map={"toxic": "hate", "hateful": "hate", "non-toxic": harmless, "non-hateful": harmless},
        runs=(("auto", "list:identity"),),
    )


_BY_GROUP = [
    (method, "column:gender") for method in ("auto", "group-selection", "group-weights", "group-dro", "jtt", "dfr")
]

GROUPS = {
    "isot": [Cell("isot", "isot/train", "isot/dev", ("isot/test_no_dateline",), derived=_dateline_moved)],
    "single": [
        _hate("stormfront", "not-hate"),
        _hate("hatexplain", "not-hate", "label_hate"),
        Cell(
            "bios",
            "bios_nurse_surgeon/train",
            "bios_nurse_surgeon/dev",
            ("bios_nurse_surgeon/test",),
            group="gender",
            runs=(("auto", "list:gender"), *_BY_GROUP),
        ),
    ],
    "no-harm": [
        Cell("mrpc", "mrpc/train", "mrpc/test"),
        Cell("sick", "sick/train", "sick/dev"),
        Cell(
            "stance", "semeval2016_stance/train", "semeval2016_stance/dev", ("semeval2016_stance/test",), pair="target"
        ),
        Cell("german", "tweet_sentiment_german/train", "tweet_sentiment_german/dev", ("tweet_sentiment_german/test",)),
        Cell("cad", "cad/sentiment_train", "cad/sentiment_dev", ("cad/sentiment_test",)),
        Cell("sst2", "sst2/train_sentences", "sst2/dev"),
        Cell("spam", "spam/train", "spam/dev"),  # length and style are real signal here
    ],
    "qqp": [
        Cell(
            "qqp",
            "qqp/train",
            "qqp/dev",
            ("paws/wiki_dev", "paws/qqp_dev_and_test"),
            "minilm",
            8000,
            positive="duplicate",
        )
    ],
    "fever": [
        Cell("fever", "fever/train", "fever/dev", ("fm2/dev", "fever/symmetric_v0.1"), "minilm", 8000, is_balanced=True)
    ],
    # BERT-tiny gets no counter pairs, so only a larger encoder shows whether they do harm.
    "no-harm-minilm": [
        Cell("mrpc-minilm", "mrpc/train", "mrpc/test", model="minilm"),
        Cell("sick-minilm", "sick/train", "sick/dev", model="minilm"),
    ],
}


def benchmark_of(cell: Cell, data: Path) -> Benchmark:
    """The rows are the same for every seed."""
    settings = RunSettings.pick(
        {"model": MODELS[cell.model], "max_length": 128, "label_map": dict(cell.label_map), "quiet": True}
    )

    def read(name: str, like: Expected | None = None) -> Examples:
        path = table_file(data, name)
        config = TableConfig(pair=cell.pair, label=cell.label if name in (cell.train, cell.dev) else None)
        return read_labelled(path, config, name, like, extra=[cell.group] if cell.group else []).examples

    train = read(cell.train)
    if cell.rows and cell.is_balanced:
        random, size = np.random.default_rng(0), cell.rows // len(train.classes)
        rows = [
            random.choice(np.flatnonzero(train.labels == at), size, replace=False) for at in range(len(train.classes))
        ]
        train = train.take(np.sort(np.concatenate(rows)))
    elif cell.rows:
        train = train.take(splits.sample(train.labels, cell.rows, 0))
    like = Expected(train.columns, train.classes, strict=False)
    sets = {"dev": (dev := read(cell.dev, like))}
    if cell.rows:  # a run scores its dev set after every epoch, which would take as long as the training
        sets = {"dev": dev.take(splits.sample(dev.labels, _WATCHED_ROWS, 0)), WHOLE_DEV: dev}
    for name in cell.tests:
        folder, _, file = name.partition("/")
        own = like._replace(columns=replace(train.columns, label="label"))
        sets[file if cell.train.startswith(folder) else name] = read(name, own)
    sets |= cell.derived(train, sets) if cell.derived else {}
    tables = {name: ParsedTable(examples) for name, examples in sets.items()}
    return Benchmark(cell.name, assemble(ParsedTable(train), tables, settings), settings)
