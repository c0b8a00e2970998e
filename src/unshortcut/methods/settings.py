"""`RunSettings`: all that `train`, `repair` and the runs of a study take, as one flat list of names."""

import json
from dataclasses import Field, dataclass, fields

from unshortcut.config import (
    DetectorConfig,
    HardwareConfig,
    LogConfig,
    MethodOptions,
    ReportConfig,
    RunConfig,
    ScoringConfig,
    TableConfig,
    TrackingConfig,
    TrainConfig,
    VerdictConfig,
)
from unshortcut.methods.baselines.options import JttOptions, LtgrOptions
from unshortcut.methods.ci_snlu.options import AddOptions, RetrospectionOptions, ShallowOptions
from unshortcut.methods.options import BiasOptions, CueOptions

# These do not affect the trained weights, so they may differ when a run resumes or a study reuses it.
_FREE = {*vars(HardwareConfig()), *vars(VerdictConfig()), "quiet", "accumulation", "checkpoint_seconds", "cache"}
_FREE |= {"baseline", "positive", "overwrite", "keep_bias_model", "redact", "report_to", "gradient_checkpointing"}
_FREE |= {"split", "separator"}  # the rows that they give are compared instead


@dataclass(frozen=True, kw_only=True)
class RunSettings(
    RunConfig, TrainConfig,
    CueOptions, BiasOptions, ShallowOptions, AddOptions, RetrospectionOptions, JttOptions, LtgrOptions,
    TableConfig, ScoringConfig, DetectorConfig, VerdictConfig, ReportConfig, TrackingConfig, HardwareConfig, LogConfig,
):  # fmt: skip
    def affecting_result(self) -> dict[str, object]:
        """The settings that decide the trained weights, as JSON stores them."""
        chosen = {name: value for name, value in vars(self).items() if name not in _FREE}
        return dict(json.loads(json.dumps(chosen)))


METHOD_OPTIONS: dict[str, Field[object]] = {
    option.name: option
    for group in RunSettings.__bases__
    if issubclass(group, MethodOptions)
    for option in fields(group)
}
