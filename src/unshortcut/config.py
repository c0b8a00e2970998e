"""The settings, each defined once: Python keywords, command-line flags and TOML keys all come from these classes.

Users see one flat list of names. `settings.py` says which groups each command takes.
"""

import codecs
import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, cast, get_args, get_origin

from unshortcut.errors import InputError, quoted, suggestion

WORD_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_MODEL = "distilbert/distilroberta-base"
PAPER_MODEL = "google-bert/bert-base-uncased"
MEDIUM_MODEL = "cross-encoder/ms-marco-MiniLM-L12-v2"  # BERT-base's depth, at a quarter of its cost
TINY_MODEL = "google/bert_uncased_L-2_H-128_A-2"

METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "auroc", "worst_group", "false_alarm_rate", "recall")

TRACKERS = ("tensorboard", "mlflow")

LabelMap = dict[str, list[str]]

_ACCEPTED: dict[type, tuple[type | tuple[type, ...], str]] = {
    str: ((str, os.PathLike), "text"),
    bool: (bool, "true or false"),
}
_ACCEPTED |= {int: (numbers.Integral, "a whole number"), float: (numbers.Real, "a number")}


def setting(default: object, about: str, *, within: str | None = None) -> Any:
    """`within` is an interval such as "(0, 1]"."""
    return field(default=default, metadata={"help": about, "within": within})


def switch(default: object, about: str) -> Any:
    """A setting that changes what a method does. A method that would ignore it refuses it, and does not just warn."""
    return field(default=default, metadata={"help": about, "within": None, "is_switch": True})


@dataclass(frozen=True, kw_only=True)
class Config:
    """A group of settings, checked when it is made. A subclass's docstring is its heading in --help."""

    def __post_init__(self) -> None:
        for option in fields(self):
            object.__setattr__(self, option.name, _checked(option, getattr(self, option.name)))

    @classmethod
    def pick(cls, values: Mapping[str, object]) -> Self:
        """This group's settings, from a flat mapping that may hold others too."""
        return cls(**{option.name: values[option.name] for option in fields(cls) if option.name in values})

    @classmethod
    def of(cls, settings: "Config") -> Self:
        """This group alone, out of a command's settings."""
        return cls.pick(vars(settings))

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return tuple(option.name for option in fields(cls))


@dataclass(frozen=True, kw_only=True)
class LogConfig(Config):
    """Messages"""

    quiet: bool = setting(False, "Show only warnings and errors.")


@dataclass(frozen=True, kw_only=True)
class TableConfig(Config):
    """Tables"""

    text: str | None = setting(None, "The text column, or NAME,NAME if tables differ. Alone, it means single texts.")
    pair: str | None = setting(None, "The column of the second text.")
    label: str | None = setting(None, "The label column, or NAME,NAME if tables differ.")
    multi_label: bool = setting(False, "A row can have several labels: a list in `label`, or 0/1 columns A,B,C.")
    group: str | None = setting(None, "A column (say, a customer) whose rows stay on one side of the split.")
    ignore: tuple[str, ...] = setting((), "A column to leave out. Repeatable.")
    split: str | None = setting(
        None, "The rows to read by a split column: VALUE, COLUMN=VALUE or all. Default: by use."
    )
    separator: str | None = setting(
        None, "The column separator of a text file: a character, tab, or none for one text a line."
    )
    no_header: bool = setting(False, "The first row is data. The columns are then named 1, 2, ...")
    keep_minus_one: bool = setting(False, "Read the labels -1 and - as classes, not as 'no label'.")
    encoding: str | None = setting(None, "The encoding of text files that are not Unicode, such as cp1251.")
    sheet: str | None = setting(None, "The sheet to read from a workbook, or the table from an SQLite file.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.separator not in (None, "tab", "none") and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"`separator` must be one character, tab or none, not {quoted(self.separator)}.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(f"`encoding` {quoted(self.encoding)} is not a text encoding. Try cp1252.") from None


LABEL_SETTINGS = ("group", "keep_minus_one", "multi_label")  # of no use to a command that reads no labels


@dataclass(frozen=True, kw_only=True)
class HardwareConfig(Config):
    """Hardware"""

    device: Literal["auto", "cpu", "cuda", "mps"] = setting("auto", "Where to compute.")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = setting(
        "auto", "The precision to compute in. Weights stay in fp32."
    )
    fast_path: bool = setting(True, "Use the padding-free forward pass where it equals the stock one.")
    allow_pickle: bool = setting(False, "Load a model that has only pickled weights (pytorch_model.bin).")


@dataclass(frozen=True, kw_only=True)
class ScoringConfig(Config):
    """Scores"""

    label_map: LabelMap | None = setting(None, "Map a scored table's label: THEIRS=OURS[+OURS]. Repeatable.")
    slice: tuple[str, ...] = setting((), "Also score by group: a COLUMN, @terms.txt or list:NAME. Repeatable.")


@dataclass(frozen=True, kw_only=True)
class DetectorConfig(Config):
    """Detectors"""

    positive: str | None = setting(None, "The class that a detector flags, or one label of a multi-label model.")


@dataclass(frozen=True, kw_only=True)
class WindowConfig(Config):
    """Long texts"""

    windows: Literal["max", "mean", "first"] | None = setting(
        None,
        "How to combine the windows of a text that is too long. Default: the model's rule, or max with `positive`.",
    )


@dataclass(frozen=True, kw_only=True)
class BudgetConfig(Config):
    """The bound"""

    false_alarms: float | None = setting(None, "The largest share of the harmless rows to flag.", within="(0, 1)")
    at_recall: float | None = setting(None, "Or the smallest share of the `positive` rows to catch.", within="(0, 1)")
    source: str | None = setting(None, "A column of each row's origin. The bound then holds for each of those.")

    @property
    def budget(self) -> float:
        """The share of errors that is allowed."""
        return self.false_alarms or 1 - (self.at_recall or 0)


@dataclass(frozen=True, kw_only=True)
class ExportConfig(Config):
    """Export"""

    format: Literal["onnx", "openvino"] = setting("onnx", "The runtime to write it for.")
    int8: bool = setting(False, "Quantise it, as far as `check` shows no harm.")
    allow_pickle: bool = setting(False, "Load a model that has only pickled weights (pytorch_model.bin).")


@dataclass(frozen=True, kw_only=True)
class PredictConfig(Config):
    """Prediction"""

    with_bias: bool = setting(False, "Add the bias model's features to the prediction. Needs `keep_bias_model`.")
    threshold: float | None = setting(None, "Give `positive` where its probability reaches this.", within="[0, 1]")


@dataclass(frozen=True, kw_only=True)
class BaselineConfig(Config):
    """The baseline"""

    baseline_threshold: float | None = setting(
        None, "The baseline's threshold, if that is not `threshold`.", within="[0, 1]"
    )


@dataclass(frozen=True, kw_only=True)
class ReportConfig(Config):
    """Reports"""

    redact: bool = setting(
        False, "Quote nothing from the texts in results and reports: no row, and no word that is found."
    )


@dataclass(frozen=True, kw_only=True)
class TrackingConfig(Config):
    """Experiment tracking"""

    report_to: tuple[str, ...] = setting((), "Log losses and scores to tensorboard or mlflow. Repeatable.")

    def __post_init__(self) -> None:
        super().__post_init__()
        names = dict.fromkeys(name.strip().lower() for item in self.report_to for name in item.split(","))
        unknown = [name for name in names if name not in (*TRACKERS, "none")]
        if unknown:
            raise InputError(f"`report_to` can't be {quoted(unknown[0])}. {suggestion(unknown[0], TRACKERS)}")
        object.__setattr__(self, "report_to", tuple(name for name in names if name != "none"))


@dataclass(frozen=True, kw_only=True)
class VerdictConfig(Config):
    """The verdict"""

    metric: str | None = setting(None, f"One of {', '.join(METRICS)}. Default: by the task.")
    at_recall: float | None = setting(None, "Count false alarms at this recall of `positive`.", within="(0, 1]")
    false_alarms: float | None = setting(None, "Or count the recall at this false-alarm rate.", within="[0, 1)")
    fail_on: Literal["worse", "not-better"] | None = setting(None, "Exit with 3 on that verdict, or if it can't tell.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "fail_on", self.fail_on and str(self.fail_on).replace("_", "-"))
        super().__post_init__()
        if self.at_recall is not None and self.false_alarms is not None:
            raise InputError("`at_recall` and `false_alarms` each set the threshold. Give one.")
        if self.metric is None:
            return
        name = self.metric.lower().replace("-", "_")
        name = {"f1": "macro_f1", "false_alarms": "false_alarm_rate"}.get(name, name)
        if name == "false_alarm_rate" and self.at_recall is None:
            raise InputError(
                "That `metric` needs `at_recall`, such as `at_recall=0.95`: flagging nothing raises no alarm."
            )
        if name == "recall" and self.false_alarms is None:
            raise InputError("That `metric` needs `false_alarms`: flagging everything has a recall of 100%.")
        if name not in METRICS:
            raise InputError(f"`metric` can't be {quoted(self.metric)}. {suggestion(name, METRICS)}")
        object.__setattr__(self, "metric", name)


@dataclass(frozen=True, kw_only=True)
class ProbeConfig(Config):
    """Tests"""

    cue: tuple[str, ...] = setting(
        (), "A cue to test besides those that are found, in any form that `avoid` takes. Repeatable."
    )
    keep: tuple[str, ...] = setting((), "A cue that the model may rely on, and that is not tested. Repeatable.")
    max_flips: float | None = setting(
        None,
        "Exit with 3 if a named cue or an artefact moves more of any one answer, or the probe can't tell.",
        within="[0, 1]",
    )
    test_rows: int = setting(100, "Rows for each test. More give narrower intervals.", within="[20, inf)")
    seed: int = setting(0, "Seeds the sample and the edits.", within="[0, 4294967295]")


@dataclass(frozen=True, kw_only=True)
class ReviewConfig(Config):
    """Review"""

    rows: int | None = setting(
        None, "How many rows to ask now. Default: 200, or 50 with `answers`.", within="[10, inf)"
    )
    word_model: str = setting(WORD_MODEL, "The sentence encoder that helps to choose later rounds, or none.")
    seed: int = setting(0, "Seeds the sample.", within="[0, 4294967295]")
    positive: str | None = setting(None, "The one label to review, for a multi-label model.")


@dataclass(frozen=True, kw_only=True)
class AuditConfig(Config):
    """Audit"""

    avoid: tuple[str, ...] = setting((), "With `export`: the cues that the file is about, as for train.")
    source: str | None = setting(None, "A column that says where each row is from, such as a site or a customer.")
    word_model: str = setting(WORD_MODEL, "The sentence encoder that judges what words mean, or none.")
    overwrite: bool = setting(False, "Replace an earlier audit or export.")


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Config):
    """Training"""

    model: str = setting(DEFAULT_MODEL, "The encoder or decoder: a Hugging Face id or a folder.")
    epochs: int = setting(3, "Passes over the training rows.", within="[1, inf)")
    lr: float | None = setting(None, "The peak learning rate. Default: by the encoder's size.", within="(0, 1]")
    batch_size: int = setting(32, "Rows per optimiser step, over all processes.", within="[1, inf)")
    accumulation: int = setting(1, "Compute each batch in this many parts, to save memory.", within="[1, inf)")
    gradient_checkpointing: bool = setting(False, "Compute each layer twice, to save memory.")
    lora: int | None = setting(None, "Train LoRA adapters of this rank, and merge them at the end.", within="[1, 1024]")
    weight_decay: float = setting(
        0.0, "AdamW's weight decay, on all weights but biases and normalisation.", within="[0, 1]"
    )
    warmup: float = setting(0.1, "The share of the steps over which the learning rate rises.", within="[0, 1]")
    keep_best: bool = setting(False, "Keep the epoch with the highest macro-F1 on dev, not the last.")
    max_length: int | None = setting(None, "Tokens per row. Default: from the data.", within="[8, inf)")
    class_weight: Literal["none", "balanced"] = setting("none", "With balanced, every class weighs the same.")
    seed: int = setting(0, "Seeds the sample, the split, the head and the training.", within="[0, 4294967295]")
    checkpoint_seconds: float = setting(300.0, "Save the state this often, and after each stage.", within="[0, inf)")
    cache: bool = setting(True, "Share trained bias models between runs.")


@dataclass(frozen=True, kw_only=True)
class RunConfig(Config):
    """The run"""

    method: str = setting("auto", "A method that `unshortcut methods` lists, or FILE.py:NAME for your own.")
    max_rows: int | None = setting(None, "Use a seeded random sample of this many rows.", within="[2, inf)")
    dev_share: float = setting(0.1, "The share of rows to hold out when there is no `dev`.", within="(0, 0.5]")
    baseline: str | None = setting(None, "End with a verdict against plain training or, given a MODEL, against that.")
    overwrite: bool = setting(False, "Replace the run that `out` holds.")

    def __post_init__(self) -> None:
        if isinstance(self.baseline, bool):
            object.__setattr__(self, "baseline", "plain" if self.baseline else None)
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class MethodOptions(Config):
    """The base of the groups that methods own, in `methods/`."""


def _checked(option: Field[object], value: object) -> object:
    """The value as the setting's type, or an error that says what is allowed."""
    name = f"`{option.name}`"
    if get_origin(option.type) in (UnionType, Union):
        kinds = get_args(option.type)
    else:
        kinds = (option.type,)
    kind, *others = kinds
    if value is None and NoneType in others:
        return None
    if kind == LabelMap:
        return _label_map(value)
    if get_origin(kind) is tuple:
        items = _as_list(value)
        if not all(isinstance(item, str) and item.strip() for item in items):
            raise InputError(f"{name} must be text or a list of texts, none empty, not {quoted(value)}.")
        return tuple(items)
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise InputError(f"{name} can't be {quoted(value)}. {suggestion(str(value), get_args(kind))}")
        return value
    accepted, wanted = _ACCEPTED[kind]
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise InputError(f"{name} must be {wanted}, not {quoted(value)}.")
    interval = option.metadata["within"]
    if interval and not _within(cast(float, value), interval):
        raise InputError(f"{name} must lie in {interval}, not {value}.")
    return os.fspath(cast(str, value)) if kind is str else kind(value)


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _within(value: float, interval: str) -> bool:
    low, high = map(float, interval[1:-1].split(","))
    above = value >= low if interval[0] == "[" else value > low
    return above and value <= high and math.isfinite(value)


def _label_map(value: object) -> LabelMap:
    """From {"theirs": "ours" or ["ours", ...]}, or from "theirs=ours+ours" items."""
    if isinstance(value, Mapping):
        return {str(theirs): list(map(str, _as_list(ours))) for theirs, ours in value.items()}
    mapping = {}
    for item in _as_list(value):
        theirs, _, ours = str(item).partition("=")
        if not theirs or not ours or theirs in mapping:
            raise InputError(f"`label_map` takes THEIRS=OURS, once for each label, not {quoted(item)}.")
        mapping[theirs] = [ours] if ours.endswith("+") else ours.split("+")
    return mapping
