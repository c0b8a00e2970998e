"""Write what a finished run leaves behind."""

from typing import Any

import numpy as np
from safetensors.numpy import save_file

from unshortcut import files
from unshortcut.data.rows import Rows
from unshortcut.encoder.classifier import Classifier
from unshortcut.report.card import model_card
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import Inputs
from unshortcut.runs.predictor import Outcome


def describe(rows: Rows, truncated: int) -> dict[str, Any]:
    return rows.summary() | {"fingerprint": rows.fingerprint(), "truncated": truncated}


def write(
    folder: RunFolder,
    record: dict[str, Any],
    classifier: Classifier,
    bias_model: Classifier | None,
    inputs: Inputs,
    outcomes: dict[str, Outcome],
) -> dict[str, Any]:
    classifier.save(folder.staging / "model")
    if bias_model:
        bias_model.save(folder.staging / "bias_model")
    predictions = {}
    for name, outcome in outcomes.items():
        rows = inputs.scored[name].rows
        record["data"][name]["meanings"] = inputs.scored[name].meanings
        predictions[f"{name}/probabilities"] = outcome.probabilities.astype(np.float32)
        predictions[f"{name}/labels"], predictions[f"{name}/lines"] = rows.labels, rows.lines
    with files.writing(folder.path):
        (folder.staging / "model" / "README.md").write_text(model_card(record), encoding="utf-8")
        save_file(predictions, folder.staging / "predictions.safetensors")
    folder.finish(record)
    return folder.read()
