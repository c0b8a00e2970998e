"""A classifier as an ONNX graph, from PyTorch's exporter."""

import logging
import warnings
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np
import torch

from unshortcut import extras
from unshortcut.errors import InputError, first_line
from unshortcut.models.classifier import Classifier
from unshortcut.models.tokens import tokenize

_SAMPLE = ["A short text.", "A somewhat longer text, so that the other one is padded."]


def write_graph(model: Classifier, path: Path) -> None:
    """Its batch size and length are free."""
    extras.require("onnxscript", "An export")
    inputs = tokenize(model.tokenizer, _SAMPLE, None).padded(np.arange(len(_SAMPLE)), model.stock.pad_token_id)
    sample = {name: torch.from_numpy(values) for name, values in inputs.items()}
    shapes = {name: {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC} for name in sample}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), _ending_on_first_token(model):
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


def _ending_on_first_token(model: Classifier) -> AbstractContextManager[object]:
    """In the BERT family the head reads only the first token, so the last feed-forward block needs no other."""
    if model.architecture is None:
        return nullcontext()
    last_attention_norm = model.architecture.layers[-1].output_norm
    return last_attention_norm.register_forward_hook(lambda _, inputs, states: states[:, :1])
