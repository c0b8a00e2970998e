"""The types of each function's `**settings`, for editors and type checkers. A test holds it to the settings."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, TypedDict


class _Audit(TypedDict, total=False):
    avoid: Sequence[str]
    source: str | None
    word_model: str
    overwrite: bool


class _Report(TypedDict, total=False):
    redact: bool


class _Table(TypedDict, total=False):
    text: str | None
    pair: str | None
    label: str | None
    multi_label: bool
    group: str | None
    ignore: Sequence[str]
    split: str | None
    separator: str | None
    no_header: bool
    keep_minus_one: bool
    encoding: str | None
    sheet: str | None


class _Scoring(TypedDict, total=False):
    label_map: Mapping[str, str | Sequence[str]] | Sequence[str] | None
    slice: Sequence[str]


class _Hardware(TypedDict, total=False):
    device: Literal["auto", "cpu", "cuda", "mps"]
    precision: Literal["auto", "fp32", "bf16", "fp16"]
    fast_path: bool
    allow_pickle: bool


class _Log(TypedDict, total=False):
    quiet: bool


class _Probe(TypedDict, total=False):
    cue: Sequence[str]
    keep: Sequence[str]
    max_flips: float | None
    test_rows: int
    seed: int


class _Detector(TypedDict, total=False):
    positive: str | None


class _Window(TypedDict, total=False):
    windows: Literal["max", "mean", "first"] | None


class _Review(TypedDict, total=False):
    rows: int | None
    word_model: str
    seed: int
    positive: str | None


class _Verdict(TypedDict, total=False):
    metric: str | None
    at_recall: float | None
    false_alarms: float | None
    fail_on: Literal["worse", "not-better", "not_better"] | None


class _Predict(TypedDict, total=False):
    with_bias: bool
    threshold: float | None


class _Baseline(TypedDict, total=False):
    baseline_threshold: float | None


class _Budget(TypedDict, total=False):
    false_alarms: float | None
    at_recall: float | None
    source: str | None


class _Export(TypedDict, total=False):
    format: Literal["onnx", "openvino"]
    int8: bool
    allow_pickle: bool


class _Run(TypedDict, total=False):
    method: object
    max_rows: int | None
    dev_share: float
    baseline: bool | str | PathLike[str] | None
    overwrite: bool


class _Train(TypedDict, total=False):
    model: str | PathLike[str]
    epochs: int
    lr: float | None
    batch_size: int
    accumulation: int
    gradient_checkpointing: bool
    lora: int | None
    weight_decay: float
    warmup: float
    keep_best: bool
    max_length: int | None
    class_weight: Literal["none", "balanced"]
    seed: int
    checkpoint_seconds: float
    cache: bool


class _Cue(TypedDict, total=False):
    avoid: Sequence[str]
    keep: Sequence[str]
    source: str | None
    word_model: str


class _Bias(TypedDict, total=False):
    bias_model: str | None
    bias_text: str | None
    bias_probabilities: str | None
    calibrate: bool
    anneal: bool


class _Shallow(TypedDict, total=False):
    shallow_rows: int | None
    shallow_epochs: int
    size_shallow: bool
    as_published: bool


class _Add(TypedDict, total=False):
    features: Literal["cls", "pooler"] | None
    counter_pairs: bool
    retrospection: bool
    keep_bias_model: bool


class _Retrospection(TypedDict, total=False):
    confidence_from: Literal["h+g", "h"]
    tau: float
    tau_p: float
    tau_p_share: float | None
    alpha: float


class _Jtt(TypedDict, total=False):
    jtt_epochs: int
    jtt_repeats: int


class _Ltgr(TypedDict, total=False):
    gradient_steps: int


class _Tracking(TypedDict, total=False):
    report_to: Sequence[str]


class Audit(_Audit, _Report, _Table, _Scoring, _Hardware, _Log, total=False):
    pass


class Probe(_Probe, _Detector, _Window, _Report, _Table, _Hardware, _Log, total=False):
    pass


class Review(_Review, _Table, _Hardware, _Log, total=False):
    pass


class Evaluate(
    _Scoring, _Detector, _Verdict, _Predict, _Baseline, _Window, _Report, _Table, _Hardware, _Log, total=False
):
    pass


class Predict(_Predict, _Detector, _Window, _Table, _Hardware, _Log, total=False):
    pass


class Calibrate(_Detector, _Budget, _Window, _Scoring, _Table, _Hardware, _Log, total=False):
    pass


class Export(_Export, _Detector, _Window, _Scoring, _Table, _Log, total=False):
    pass


class Read(_Table, _Log, total=False):
    pass


class Train(
    _Run,
    _Train,
    _Cue,
    _Bias,
    _Shallow,
    _Add,
    _Retrospection,
    _Jtt,
    _Ltgr,
    _Table,
    _Scoring,
    _Detector,
    _Verdict,
    _Report,
    _Tracking,
    _Hardware,
    _Log,
    total=False,
):
    pass


class Repair(
    _Run,
    _Cue,
    _Bias,
    _Shallow,
    _Add,
    _Retrospection,
    _Jtt,
    _Ltgr,
    _Table,
    _Scoring,
    _Detector,
    _Verdict,
    _Report,
    _Tracking,
    _Hardware,
    _Log,
    total=False,
):
    epochs: int
    lr: float | None
    batch_size: int
    accumulation: int
    gradient_checkpointing: bool
    lora: int | None
    weight_decay: float
    warmup: float
    keep_best: bool
    max_length: int | None
    class_weight: Literal["none", "balanced"]
    seed: int
    checkpoint_seconds: float
    cache: bool


class Compare(
    _Run,
    _Train,
    _Bias,
    _Shallow,
    _Add,
    _Retrospection,
    _Jtt,
    _Ltgr,
    _Table,
    _Scoring,
    _Detector,
    _Verdict,
    _Report,
    _Tracking,
    _Hardware,
    _Log,
    total=False,
):
    avoid: Sequence[str]
    keep: Sequence[str]
    word_model: str


class Reproduce(
    _Run,
    _Train,
    _Cue,
    _Bias,
    _Shallow,
    _Add,
    _Retrospection,
    _Jtt,
    _Ltgr,
    _Table,
    _Scoring,
    _Detector,
    _Verdict,
    _Report,
    _Tracking,
    _Hardware,
    _Log,
    total=False,
):
    pass
