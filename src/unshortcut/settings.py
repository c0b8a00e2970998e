"""Every setting, defined once: Python keywords, command-line flags and TOML keys all come from here."""

import codecs
import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, Literal, Self, get_args, get_origin

from unshortcut.errors import InputError, shown, suggestion

DEFAULT_MODEL = "distilbert/distilroberta-base"
PAPER_MODEL = "google-bert/bert-base-uncased"
TINY_MODEL = "google/bert_uncased_L-2_H-128_A-2"

LabelMap = dict[str, list[str]]


def _option(default: Any, about: str, *, within: str | None = None, shapes_result: bool = True) -> Any:
    """`within` is an interval such as "(0, 1]". A run can resume with other values of a
    setting only if it does not shape the result."""
    return field(default=default, metadata={"help": about, "within": within, "shapes_result": shapes_result})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Options:
    quiet: bool = _option(False, "Show only warnings and errors.", shapes_result=False)

    def __post_init__(self) -> None:
        for option in fields(self):
            object.__setattr__(self, option.name, _checked(option, getattr(self, option.name)))

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        names = [option.name for option in fields(cls)]
        for name in values:
            if name not in names:
                raise InputError(f"There is no setting {shown(name)}. {suggestion(name, names)}")
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class Reading(Options):
    """Tables"""

    text: str | None = _option(None, "The text column. Given without --pair, rows are single texts.")
    pair: str | None = _option(None, "The column of the second text.")
    label: str | None = _option(None, "The label column.")
    group: str | None = _option(None, "A column (say, a customer) whose rows stay on one side of the split.")
    keep_minus_one: bool = _option(False, "Read the label -1 as a class, not as 'no label'.")
    encoding: str | None = _option(None, "The encoding of text files that are not Unicode, such as cp1251.")
    sheet: str | None = _option(None, "The sheet to read from a workbook.")

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f"--encoding {shown(self.encoding)} is not a text encoding. Try cp1252, cp1251 or shift_jis."
            ) from None


@dataclass(frozen=True, kw_only=True)
class Machine(Options):
    """Hardware"""

    device: Literal["auto", "cpu", "cuda", "mps"] = _option("auto", "Where to compute.", shapes_result=False)
    precision: Literal["auto", "fp32", "bf16", "fp16"] = _option(
        "auto", "The precision of matrix products. Weights are always fp32.", shapes_result=False
    )
    fast_path: bool = _option(
        True, "Use the padding-free forward pass where it equals the stock one.", shapes_result=False
    )
    allow_pickle: bool = _option(
        False, "Load a model that has only pickled weights (pytorch_model.bin).", shapes_result=False
    )


@dataclass(frozen=True, kw_only=True)
class Scoring(Options):
    """Scores"""

    label_map: LabelMap | None = _option(
        None, "What a scored table's label means to the model: THEIRS=OURS or THEIRS=OURS+OURS. Repeatable."
    )
    slice: tuple[str, ...] = _option((), "Also score by group: a COLUMN, or @terms.txt. Repeatable.")


@dataclass(frozen=True, kw_only=True)
class Predicting(Machine, Reading):
    """Prediction"""

    with_bias: bool = _option(
        False, "Predict from h + g, for data like the training set. Needs a run with --keep-bias-model."
    )


@dataclass(frozen=True, kw_only=True)
class Evaluating(Predicting, Scoring):
    pass


@dataclass(frozen=True, kw_only=True)
class Auditing(Machine, Scoring, Reading):
    """Audit"""

    avoid: tuple[str, ...] = _option((), "With --export: the cues that the file is about, as for train.")
    overwrite: bool = _option(False, "Replace an earlier audit or export.")


@dataclass(frozen=True, kw_only=True)
class Debiasing(Options):
    """Debiasing"""

    bias_model: str | None = _option(None, "The encoder that the bias model starts from. Default: --model.")
    bias_text: str | None = _option(None, "The column that the one-text bias model sees.")
    bias_probabilities: str | None = _option(
        None, "For given-* methods: a table with a column per class and a row per row of the training table."
    )
    avoid: tuple[str, ...] = _option(
        (), "A known shortcut: WORD, @terms.txt, overlap, length, style, only:COLUMN or column:COLUMN. Repeatable."
    )
    keep: tuple[str, ...] = _option((), "For auto: a cue to leave alone, in any form that --avoid takes. Repeatable.")
    calibrate: bool = _option(False, "Calibrate the bias model on rows that it has not seen.")
    anneal: bool = _option(False, "Weaken the bias model over the run, from the power 1 to 0.8.")
    retrospection: bool = _option(False, "Add retrospection to an add or poe method. ci-snlu always has it.")
    gradient_steps: int = _option(20, "Steps of the integrated gradients in ltgr.", within="[1, inf)")
    shallow_rows: int | None = _option(
        None, "Rows for the shallow model. Default: a tenth of the table, at most 2,000.", within="[2, inf)"
    )
    shallow_epochs: int = _option(5, "Epochs for the shallow model.", within="[1, inf)")
    tau: float = _option(0.9, "Counter pairs have a cosine above this.", within="[0, 1]")
    tau_p: float = _option(0.95, "Rows of a counter pair are more confident than this.", within="[0, 1]")
    tau_p_share: float | None = _option(
        None, "In place of --tau-p: the share of rows that count as confident, by rank.", within="(0, 1]"
    )
    alpha: float = _option(0.5, "How much of its partners' mean h a row adds to its g.", within="[0, inf)")
    keep_bias_model: bool = _option(False, "Keep the shallow model in the run, for --with-bias.", shapes_result=False)


@dataclass(frozen=True, kw_only=True)
class Training(Machine, Debiasing, Scoring, Reading):
    """Training"""

    method: str = _option("auto", "One that `unshortcut methods` lists, or FILE.py:NAME for your own.")
    model: str = _option(DEFAULT_MODEL, "The encoder: a Hugging Face id or a folder.")
    epochs: int = _option(3, "Passes over the training rows.", within="[1, inf)")
    lr: float | None = _option(None, "The peak learning rate. Default: by the encoder's size.", within="(0, 1]")
    batch_size: int = _option(32, "Rows per optimiser step, over all processes.", within="[1, inf)")
    accumulation: int = _option(
        1, "Compute each batch in this many parts, to save memory.", within="[1, inf)", shapes_result=False
    )
    max_length: int | None = _option(None, "Tokens per row. Default: from the data.", within="[8, inf)")
    max_rows: int | None = _option(None, "Use a seeded random sample of this many rows.", within="[2, inf)")
    dev_share: float = _option(0.1, "The share of rows to hold out when there is no --dev.", within="(0, 0.5]")
    class_weight: Literal["none", "balanced"] = _option("none", "With balanced, every class weighs the same.")
    seed: int = _option(0, "Seeds the sample, the split, the head and the training.", within="[0, 4294967295]")
    baseline: str | None = _option(
        None, "End with a verdict against plain training or, given a MODEL, against that.", shapes_result=False
    )
    checkpoint_seconds: float = _option(
        300.0, "Save the state this often, besides after each stage.", within="[0, inf)", shapes_result=False
    )
    cache: bool = _option(True, "Share trained bias models between runs.", shapes_result=False)
    overwrite: bool = _option(False, "Replace the run that --out holds.", shapes_result=False)

    def __post_init__(self) -> None:
        if isinstance(self.baseline, bool):
            object.__setattr__(self, "baseline", "plain" if self.baseline else None)
        super().__post_init__()

    def shaping_result(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(self) if option.metadata["shapes_result"]}


def _checked(option: Field[Any], value: Any) -> Any:
    """The value as the setting's type, or an error that says what is allowed."""
    name = flag(option.name)
    kinds: tuple[Any, ...] = get_args(option.type) if isinstance(option.type, UnionType) else (option.type,)
    kind, *others = kinds
    if value is None and NoneType in others:
        return None
    if kind == LabelMap:
        return _label_map(value)
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, str) and item.strip() for item in items):
            raise InputError(f"{name} must be text or a list of texts, none empty, not {shown(value)}.")
        return tuple(items)
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise InputError(f"{name} can't be {shown(value)}. {suggestion(str(value), get_args(kind))}")
        return value
    accepted, wanted = {
        str: ((str, os.PathLike), "text"),
        bool: (bool, "true or false"),
        int: (numbers.Integral, "a whole number"),
        float: (numbers.Real, "a number"),
    }[kind]
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):  # type: ignore[arg-type]
        raise InputError(f"{name} must be {wanted}, not {shown(value)}.")
    if (interval := option.metadata["within"]) and not _within(value, interval):
        raise InputError(f"{name} must lie in {interval}, not {value}.")
    return os.fspath(value) if kind is str else kind(value)


def _within(value: float, interval: str) -> bool:
    low, high = map(float, interval[1:-1].split(","))
    above = value >= low if interval[0] == "[" else value > low
    return above and value <= high and math.isfinite(value)


def _label_map(value: Any) -> LabelMap:
    """From {"theirs": "ours" or ["ours", ...]}, or from "theirs=ours+ours" items."""
    if isinstance(value, Mapping):
        return {
            str(theirs): [str(name) for name in (ours if isinstance(ours, list | tuple) else [ours])]
            for theirs, ours in value.items()
        }
    mapping = {}
    for item in value if isinstance(value, list | tuple) else [value]:
        theirs, _, ours = str(item).partition("=")
        if not theirs or not ours or theirs in mapping:
            raise InputError(f"--label-map takes THEIRS=OURS, once for each label, not {shown(item)}.")
        mapping[theirs] = [ours] if ours.endswith("+") else ours.split("+")
    return mapping
