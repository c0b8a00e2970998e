"""The groups of settings that a training run takes. Code below `runs/` is given only the group that it needs."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from unshortcut.config import (
    HardwareConfig,
    LogConfig,
    ReportConfig,
    RunConfig,
    ScoringConfig,
    TableConfig,
    TrackingConfig,
    TrainConfig,
    VerdictConfig,
)
from unshortcut.methods.options import MethodOptions

# These do not affect the trained weights, so they may differ when a run resumes or a study reuses it.
_FREE = {*vars(HardwareConfig()), "quiet", "accumulation", "checkpoint_seconds", "cache", "baseline", "overwrite"}
_FREE |= {"keep_bias_model", "metric", "fail_on", "redact", "report_to"}


class RunSettings(NamedTuple):
    run: RunConfig
    train: TrainConfig
    options: MethodOptions
    table: TableConfig
    scoring: ScoringConfig
    verdict: VerdictConfig
    report: ReportConfig
    tracking: TrackingConfig
    hardware: HardwareConfig
    log: LogConfig

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        return cls(*(group.pick(values) for group in RUN_GROUPS))

    def flat(self) -> dict[str, Any]:
        return {name: value for group in self for name, value in vars(group).items()}

    def replace(self, **changes: Any) -> Self:
        return self.pick(self.flat() | changes)

    def affecting_result(self) -> dict[str, Any]:
        return {name: value for name, value in self.flat().items() if name not in _FREE}


RUN_GROUPS = tuple(RunSettings.__annotations__.values())
