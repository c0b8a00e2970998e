"""Each command's settings, made of the groups in `config.py`. Those of a run are in `methods/settings.py`."""

from dataclasses import dataclass

from unshortcut.config import (
    AuditConfig,
    BaselineConfig,
    BudgetConfig,
    DetectorConfig,
    ExportConfig,
    HardwareConfig,
    LogConfig,
    PredictConfig,
    ProbeConfig,
    ReportConfig,
    ReviewConfig,
    ScoringConfig,
    TableConfig,
    VerdictConfig,
    WindowConfig,
)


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
