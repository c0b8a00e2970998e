"""`predict` against `transformers.pipeline`, ONNX Runtime and OpenVINO, all batched, once the model is loaded."""

import os
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from benchmarks.common import BATCH, LENGTH, MODELS, Turns, alone, alternate, mnli

ROWS = {"tiny": 6000, "minilm": 1200, "base": 256, "nli": 600, "deberta": 400, "modernbert": 200, "distilroberta": 600}
TURNS = 2

Parts = list[list[tuple[str, str]]]  # the pairs of each turn


def run(options: Any) -> list[list[list[str]]]:
    from benchmarks import peer

    rows = mnli(options.mnli, "dev_matched")
    table = [
        ["encoder", "contender", "rows/s", "unshortcut is", "peak MB", "other answers", "largest gap in probability"]
    ]
    for key in options.models.split(","):
        size = max(1, round(ROWS[key] * options.scale / TURNS))
        pairs = list(zip(rows.texts, rows.pairs or [], strict=True))
        parts = [pairs[start : start + size] for start in range(0, size * TURNS, size)]
        with tempfile.TemporaryDirectory() as folder:
            model, tokenizer = peer.classifier(MODELS[key], 3)
            tokenizer.model_max_length = LENGTH
            for part in (model, tokenizer):
                part.save_pretrained(folder)
            alone(_export, folder)
            contenders = {"pipeline": (_pipeline, folder, parts)}
            for name, runtime in (("ONNX Runtime", _onnx_runtime), ("OpenVINO", _openvino)):
                contenders[name] = runtime, folder, parts, 1
                contenders[f"{name}, two batches at once"] = runtime, folder, parts, 2
            found = alternate(contenders | {"unshortcut": (_ours, folder, parts)})
        ours, exact = found["unshortcut"], np.array(found["pipeline"]["probabilities"])
        for name, own in found.items():
            rate, ratio = size * TURNS / own["seconds"], own["seconds"] / ours["seconds"]
            other = (np.argmax(own["probabilities"], 1) != exact.argmax(1)).sum()
            against_fp32 = f"{other} of {len(exact):,}", f"{np.abs(own['probabilities'] - exact).max():.0e}"
            table.append([key, name, f"{rate:.1f}", f"{ratio:.2f}x", f"{own['peak']:,.0f}", *against_fp32])
    return [table]


def _pipeline(turns: Turns, folder: str, parts: Parts) -> dict[str, Any]:
    from transformers import pipeline

    stock = pipeline("text-classification", folder, truncation=True, batch_size=BATCH, top_k=None)

    def classify(part: list[tuple[str, str]]) -> list[list[float]]:
        rows = stock([{"text": a, "text_pair": b} for a, b in part])
        by_label = ({one["label"]: one["score"] for one in row} for row in rows)
        return [[own[label] for label in stock.model.config.id2label.values()] for own in by_label]

    return _timed(turns, parts, classify)


def _export(turns: Turns, folder: str) -> None:
    import torch

    from benchmarks import peer

    model, tokenizer = peer.classifier(folder, 3)
    sample = dict(tokenizer(["A text.", "A longer text."], ["One.", "Two."], padding=True, return_tensors="pt"))
    shapes = {name: dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for name in sample}
    torch.onnx.export(model.eval(), (), f"{folder}/model.onnx", kwargs=sample, dynamic_shapes=shapes, dynamo=True)


def _onnx_runtime(turns: Turns, folder: str, parts: Parts, at_once: int) -> dict[str, Any]:
    """With all of its graph optimisations."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = max(1, (os.cpu_count() or 1) // at_once)
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx", settings)
    return _sorted_by_length(turns, folder, parts, at_once, lambda batch: session.run(None, batch)[0])


def _openvino(turns: Turns, folder: str, parts: Parts, at_once: int) -> dict[str, Any]:
    """On every core, and in the precision that it picks: bf16 where the CPU has it."""
    sys.modules["openvino_telemetry"] = None  # so that it reports nothing to its makers
    import openvino

    settings = {"INFERENCE_NUM_THREADS": os.cpu_count(), "ENABLE_HYPER_THREADING": True, "NUM_STREAMS": at_once}
    compiled = openvino.Core().compile_model(f"{folder}/model.onnx", "CPU", settings)
    own = threading.local()

    def logits(batch: dict[str, np.ndarray]) -> np.ndarray:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        return own.request.infer(batch)[0]

    return _sorted_by_length(turns, folder, parts, at_once, logits)


def _sorted_by_length(turns: Turns, folder: str, parts: Parts, at_once: int, logits: Any) -> dict[str, Any]:
    from scipy.special import softmax
    from transformers import AutoTokenizer

    tokenizer, workers, size = AutoTokenizer.from_pretrained(folder), ThreadPoolExecutor(at_once), BATCH // at_once

    def classify(part: list[tuple[str, str]]) -> list[list[float]]:
        encoded = tokenizer(*map(list, zip(*part, strict=True)), truncation=True)
        order = np.argsort([-len(ids) for ids in encoded["input_ids"]])
        batches = [order[start : start + size] for start in range(0, len(part), size)]
        unpadded = ({key: [own[at] for at in rows] for key, own in encoded.items()} for rows in batches)
        inputs = (dict(tokenizer.pad(batch, return_tensors="np")) for batch in unpadded)
        return softmax(np.concatenate(list(workers.map(logits, inputs))), axis=1)[np.argsort(order)].tolist()

    return _timed(turns, parts, classify)


def _ours(turns: Turns, folder: str, parts: Parts) -> dict[str, Any]:
    from unshortcut.api.models import Model

    model = Model(folder)
    return _timed(
        turns, parts, lambda part: [list(row["probabilities"].values()) for row in model.predict(part, quiet=True)]
    )


def _timed(turns: Turns, parts: Parts, classify: Any) -> dict[str, Any]:
    classify(parts[-1][-2 * BATCH :])  # to warm up
    turns()
    probabilities = []
    for part in parts:
        probabilities += classify(part)
        turns()
    return {"probabilities": probabilities}
