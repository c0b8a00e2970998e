"""Write what a finished run leaves behind."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from unshortcut import files
from unshortcut.data import output
from unshortcut.data.rows import Rows
from unshortcut.encoder.classifier import Classifier
from unshortcut.report.card import model_card
from unshortcut.report.pages import run_page
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.kept import write_answers
from unshortcut.runs.predictor import Outcome
from unshortcut.training.job import Job


def describe(job: Job, classifier: Classifier, outcomes: dict[str, Outcome]) -> dict[str, Any]:
    """What the run was made from."""

    def table(rows: Rows, truncated: int) -> dict[str, Any]:
        return rows.summary() | {"fingerprint": rows.fingerprint(), "truncated": truncated}

    packages = {name: version(name) for name in ("unshortcut", "torch", "transformers")}
    return {
        "settings": asdict(job.settings),
        "classes": list(job.rows.classes),
        "columns": asdict(job.rows.columns),
        "data": {"train": table(job.rows, job.tokens.truncated)}
        | {name: table(outcome.rows, outcome.truncated) for name, outcome in outcomes.items()},
        "versions": {"python": platform.python_version()} | packages,
        "hardware": job.hardware.summary() | {"path": classifier.path},
        "reused": job.reused,
    }


def write(
    folder: RunFolder,
    record: dict[str, Any],
    classifier: Classifier,
    bias_model: Classifier | None,
    outcomes: dict[str, Outcome],
    pairs: list[dict[str, Any]],
) -> dict[str, Any]:
    with folder.finishing(record) as staging:
        classifier.save(staging / "model")
        files.write_text(staging / "model" / "README.md", model_card(record))
        if bias_model:
            bias_model.save(staging / "bias_model")
        answers = {name: outcome.answers for name, outcome in outcomes.items()}
        write_answers(staging, answers, {name: outcome.rows.lines for name, outcome in outcomes.items()})
        if pairs:
            output.write(staging / "counter_pairs.csv", pairs, dict.fromkeys(pairs[0]))
        files.write_text(staging / "report.html", run_page(record, pairs))
    return folder.read()
