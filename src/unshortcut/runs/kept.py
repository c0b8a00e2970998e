"""The predictions that a run keeps, from which models can be compared row by row."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from unshortcut import files
from unshortcut.data.rows import Indices
from unshortcut.errors import InputError, first_line
from unshortcut.scoring.answers import Answers

NAME = "predictions.safetensors"


def write_answers(folder: Path, answers: Mapping[str, Answers], lines: Mapping[str, Indices]) -> None:
    arrays = {
        f"{name}/{part}": np.ascontiguousarray(values)
        for name, own in answers.items()
        for part, values in {
            "probabilities": own.probabilities,
            "labels": own.labels,
            "groups": own.groups,
            "lines": lines[name],
        }.items()
    }
    sets = {name: {"classes": own.classes, "meanings": own.meanings} for name, own in answers.items()}
    with files.writing(folder):
        save_file(arrays, folder / NAME, {"sets": json.dumps(sets)})


def read_answers(folder: Path) -> dict[str, Answers]:
    try:
        with safe_open(folder / NAME, "np") as file:
            return {
                name: Answers(
                    file.get_tensor(f"{name}/probabilities"),
                    file.get_tensor(f"{name}/labels"),
                    tuple(about["classes"]),
                    about["meanings"],
                    file.get_tensor(f"{name}/groups"),
                )
                for name, about in json.loads(file.metadata()["sets"]).items()
            }
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder / NAME} is damaged ({first_line(error)}). Delete {folder} to run it again."
        ) from None
