"""A classifier as an ONNX graph, from PyTorch's exporter."""

import logging
import warnings
from pathlib import Path

import torch

from unshortcut import extras
from unshortcut.errors import InputError, first_line
from unshortcut.models import Classifier
from unshortcut.models.tokens import tokenize
from unshortcut.serving.predictor import padded

_SAMPLE = ["A short text.", "A somewhat longer text, so that the other one is padded."]


def write_graph(model: Classifier, path: Path) -> None:
    """Its batch size and length are free."""
    extras.require("onnxscript", "An export")
    inputs = padded(model.tokenizer, tokenize(model.tokenizer, _SAMPLE, None))
    sample = {name: torch.from_numpy(values) for name, values in inputs.items()}
    shapes = {name: {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC} for name in sample}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                model.model,
                (),
                path,
                kwargs=sample,
                dynamo=True,
                input_names=list(sample),
                output_names=["logits"],
                dynamic_shapes=shapes,
                verbose=False,
            )
    except torch.onnx.errors.OnnxExporterError as error:
        raise InputError(
            f"PyTorch can't export {model.name} ({first_line(error)}). Serve it with transformers."
        ) from error
