"""Log a run to TensorBoard and MLflow."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from unshortcut import extras, log
from unshortcut.errors import InputError, first_line
from unshortcut.records import RunRecord, Scores

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_SCORES = ("accuracy", "balanced_accuracy", "macro_f1", "micro_f1", "auroc")


def named_scores(title: str, scores: Scores) -> dict[str, float]:
    if scores.get("agreement"):
        return {f"{title}/agreement": scores["accuracy"]}
    return {f"{title}/{name}": value for name in _SCORES if isinstance(value := scores.get(name), float)}


class Tracker:
    """Logs to each of the named stores. One that fails during a run is given up, and the run goes on."""

    def __init__(self, names: Sequence[str], folder: Path) -> None:
        self.packages = {name: extras.require(name, f"`report_to={name!r}`") for name in names}
        self.folder = folder
        self.writer: SummaryWriter | None = None
        self.mlflow: ModuleType | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            mlflow = self.packages.get("mlflow")
            if mlflow:
                try:
                    if not mlflow.active_run():  # the caller's own run is used, and left open
                        mlflow.start_run(run_name=self.folder.name)
                        stack.push(lambda failure, *_: _end_run(mlflow, "FAILED" if failure else "FINISHED"))
                except Exception as error:  # each kind of store has its own
                    raise InputError(
                        f"MLflow can't start a run ({first_line(error)}). Check MLFLOW_TRACKING_URI."
                    ) from error
                self.mlflow = mlflow
            if "tensorboard" in self.packages:
                from torch.utils.tensorboard import SummaryWriter

                place = self.folder / "tensorboard" / time.strftime("%Y-%m-%d_%H-%M-%S")
                self.writer = stack.enter_context(SummaryWriter(str(place)))
            yield

    def log(self, values: dict[str, float], step: int) -> None:
        if self.writer:
            for name, value in values.items():
                self.writer.add_scalar(name, value, step)
        self._to_mlflow("log_metrics", {re.sub(r"[^\w/ -]", "_", name): value for name, value in values.items()}, step)

    def finish(self, record: RunRecord) -> None:
        """The final scores, and the settings as the record has them, which is redacted if that was asked for."""
        for title, by_set in (("final", record["metrics"]), ("baseline", record["baseline_metrics"] or {})):
            for name, scores in by_set.items():
                self.log(named_scores(f"{title}/{name}", scores), len(record["epochs"]))
        if self.writer:
            self.writer.add_text("settings", "    " + json.dumps(record["settings"]))  # indented, so not Markdown
        self._to_mlflow("log_params", record["settings"])

    def _to_mlflow(self, function: str, *arguments: object) -> None:
        try:
            if self.mlflow:
                getattr(self.mlflow, function)(*arguments)
        except Exception as error:
            log.warning(f"MLflow failed ({first_line(error)}), so nothing more is logged to it. See run.json.")
            self.mlflow = None


def _end_run(mlflow: ModuleType, status: str) -> None:
    try:
        mlflow.end_run(status)
    except Exception as error:
        log.warning(f"MLflow could not close its run ({first_line(error)}). The results are in run.json.")
