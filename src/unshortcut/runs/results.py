"""Write what a finished run leaves behind."""

from typing import Any

from unshortcut import files
from unshortcut.data.rows import Rows
from unshortcut.encoder.classifier import Classifier
from unshortcut.report.card import model_card
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.kept import write_answers
from unshortcut.runs.predictor import Outcome


def describe(rows: Rows, truncated: int) -> dict[str, Any]:
    return rows.summary() | {"fingerprint": rows.fingerprint(), "truncated": truncated}


def write(
    folder: RunFolder,
    record: dict[str, Any],
    classifier: Classifier,
    bias_model: Classifier | None,
    outcomes: dict[str, Outcome],
) -> dict[str, Any]:
    classifier.save(folder.staging / "model")
    if bias_model:
        bias_model.save(folder.staging / "bias_model")
    files.write_text(folder.staging / "model" / "README.md", model_card(record))
    answers = {name: outcome.answers for name, outcome in outcomes.items()}
    write_answers(folder.staging, answers, {name: outcome.rows.lines for name, outcome in outcomes.items()})
    folder.finish(record)
    return folder.read()
