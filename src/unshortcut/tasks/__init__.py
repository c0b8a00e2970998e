"""What kind of answer a table has and a model gives. Everything that differs between the kinds is here."""

from collections.abc import Mapping, Sequence

from unshortcut.data import Examples
from unshortcut.records import RunRecord
from unshortcut.tasks.base import Task
from unshortcut.tasks.multi_label import MultiLabel
from unshortcut.tasks.predictions import Predictions
from unshortcut.tasks.single_label import OneScore, SingleLabel

__all__ = [
    "MultiLabel",
    "OneScore",
    "Predictions",
    "SingleLabel",
    "Task",
    "problem_type_of",
    "task_of",
    "task_of_model",
    "task_of_run",
]


def task_of(examples: Examples) -> Task:
    if examples.label_sets is None:
        return SingleLabel()
    return MultiLabel.of(examples.classes)


def task_of_model(name: str, outputs: Sequence[str], config: Mapping[str, object]) -> Task:
    """From a checkpoint's config, and the names of its outputs."""
    if len(outputs) == 1:
        return OneScore()
    if config.get("problem_type") == MultiLabel.problem_type:
        return MultiLabel.of(outputs, config.get("thresholds"), name)
    return SingleLabel()


def task_of_run(record: RunRecord) -> Task:
    if "thresholds" in record:
        return MultiLabel.of(record["classes"], record["thresholds"])
    return SingleLabel()


def problem_type_of(activation: str) -> str:
    if activation == "sigmoid":
        return MultiLabel.problem_type
    return SingleLabel.problem_type
