"""Each command's settings, made of the groups in `config.py`."""

import json
from dataclasses import dataclass

from unshortcut.config import (
    AuditConfig,
    BaselineConfig,
    BudgetConfig,
    DetectorConfig,
    ExportConfig,
    HardwareConfig,
    LogConfig,
    MethodOptions,
    PredictConfig,
    ProbeConfig,
    ReportConfig,
    ReviewConfig,
    RunConfig,
    ScoringConfig,
    TableConfig,
    TrackingConfig,
    TrainConfig,
    VerdictConfig,
    WindowConfig,
)

# These do not affect the trained weights, so they may differ when a run resumes or a study reuses it.
_FREE = {*vars(HardwareConfig()), *vars(VerdictConfig()), "quiet", "accumulation", "checkpoint_seconds", "cache"}
_FREE |= {"baseline", "positive", "overwrite", "keep_bias_model", "redact", "report_to", "gradient_checkpointing"}
_FREE |= {"split", "separator"}  # the rows that they give are compared instead


@dataclass(frozen=True, kw_only=True)
class ReadSettings(TableConfig, LogConfig):
    """Of `inspect` and `treat`."""


@dataclass(frozen=True, kw_only=True)
class AuditSettings(AuditConfig, ReportConfig, TableConfig, ScoringConfig, HardwareConfig, LogConfig):
    """Of `audit`."""


@dataclass(frozen=True, kw_only=True)
class ProbeSettings(ProbeConfig, DetectorConfig, WindowConfig, ReportConfig, TableConfig, HardwareConfig, LogConfig):
    """Of `probe`."""


@dataclass(frozen=True, kw_only=True)
class ReviewSettings(ReviewConfig, TableConfig, HardwareConfig, LogConfig):
    """Of `review`."""


@dataclass(frozen=True, kw_only=True)
class PredictSettings(PredictConfig, DetectorConfig, WindowConfig, TableConfig, HardwareConfig, LogConfig):
    """Of `predict`."""


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(
    ScoringConfig, DetectorConfig, VerdictConfig, PredictConfig, BaselineConfig, WindowConfig, ReportConfig,
    TableConfig, HardwareConfig, LogConfig,
):  # fmt: skip
    """Of `evaluate`."""

    @property
    def threshold_for_baseline(self) -> float | None:
        return self.threshold if self.baseline_threshold is None else self.baseline_threshold


@dataclass(frozen=True, kw_only=True)
class CalibrateSettings(
    DetectorConfig, BudgetConfig, WindowConfig, ScoringConfig, TableConfig, HardwareConfig, LogConfig
):
    """Of `calibrate`."""


@dataclass(frozen=True, kw_only=True)
class ExportSettings(ExportConfig, DetectorConfig, WindowConfig, ScoringConfig, TableConfig, LogConfig):
    """Of `export`."""


@dataclass(frozen=True, kw_only=True)
class RunSettings(
    RunConfig, TrainConfig, MethodOptions, TableConfig, ScoringConfig, DetectorConfig, VerdictConfig, ReportConfig,
    TrackingConfig, HardwareConfig, LogConfig,
):  # fmt: skip
    """Of `train`, `repair` and the runs of a study."""

    def affecting_result(self) -> dict[str, object]:
        """The settings that decide the trained weights, as JSON stores them."""
        chosen = {name: value for name, value in vars(self).items() if name not in _FREE}
        return dict(json.loads(json.dumps(chosen)))
