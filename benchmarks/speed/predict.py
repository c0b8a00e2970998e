"""`predict`, of a checkpoint and of its int8 export, against `transformers.pipeline`, ONNX Runtime and OpenVINO.

Every contender is batched, and is timed once its model is loaded.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

import unshortcut
from benchmarks.common import BATCH, MODELS, read_examples, records
from benchmarks.speed.turns import Turns, alone, alternate
from unshortcut.report.tables import Cells

# Times OpenVINO. With bf16 hardware, an int8 export's is 1.6.
TARGETS = {"predict": 1.25, "predict, int8 for OpenVINO": 2.0, "predict, int8 for ONNX Runtime": 2.0}
TURNS = 2
CHECKED_ROWS = 600

Rows = list[dict[str, str]]
Classify = Callable[[Rows], np.ndarray]  # gives a score for each class


class Case(NamedTuple):
    model: str
    check: str  # the table that the int8 export is checked on
    timed: str
    rows: int


CASES = {
    "MiniLM2-L6, MNLI pairs": Case(MODELS["nli"], "mnli/dev_matched", "mnli/dev_mismatched", 500),
    "toxic-bert, tweets": Case("unitary/toxic-bert", "abuse/train", "abuse/dev", 300),
}


def run(options: Any) -> Cells:
    table = [["model and rows", "contender", "rows a second", "times OpenVINO", "peak MB", "changed answers"]]
    for title, case in CASES.items():
        folder = exported(case, options.data, options.out)
        graph = folder / "model.onnx"
        rows = records(read_examples(options.data, case.timed), round(case.rows * options.scale), labelled=False)
        found = alternate(
            {
                "pipeline": (_pipeline, case.model, rows),
                "ONNX Runtime": (_onnx_runtime, case.model, graph, rows),
                "OpenVINO": (_openvino, case.model, graph, rows, 2),
                "OpenVINO, one stream": (_openvino, case.model, graph, rows, 1),
                "predict": (_ours, case.model, rows),
                "predict, int8 for OpenVINO": (_ours, folder / "openvino", rows),
                "predict, int8 for ONNX Runtime": (_ours, folder / "onnx", rows),
            }
        )
        one_stream = found.pop("OpenVINO, one stream")
        found["OpenVINO"] = min(found["OpenVINO"], one_stream, key=lambda result: result["seconds"])
        for name, result in found.items():
            ratio = found["OpenVINO"]["seconds"] / result["seconds"]
            changed = (result["answers"] != found["pipeline"]["answers"]).any(1).sum()
            figures = [f"{len(rows) / result['seconds']:.1f}", f"{ratio:.2f}", f"{result['peak']:,.0f}"]
            table.append([title, name, *figures, f"{changed} of {len(rows)}"])
            if ratio < TARGETS.get(name, 0):
                print(f"{title}: {name} misses its target of {TARGETS[name]}")
    return table


def exported(case: Case, data: Path, out: Path) -> Path:
    """The folder of the peers' graph, from PyTorch's exporter as it is, and of our int8 exports. It is kept."""
    folder = out / Path(case.model).name
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "model.onnx").exists():
        alone(_export_graph, case.model, folder / "model.onnx")
    check = records(read_examples(data, case.check), CHECKED_ROWS, labelled=case.model == MODELS["nli"])
    for runtime in ("openvino", "onnx"):
        if not (folder / runtime / "export.json").exists():
            alone(_export_int8, case.model, runtime, check, folder / runtime)
    return folder


def _export_graph(_: Turns, name: str, path: Path) -> None:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model = AutoModelForSequenceClassification.from_pretrained(name).eval()
    sample = dict(AutoTokenizer.from_pretrained(name)(["A text.", "A longer text."], padding=True, return_tensors="pt"))
    shapes = {key: dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for key in sample}
    torch.onnx.export(model, (), path, kwargs=sample, dynamic_shapes=shapes, dynamo=True)


def _export_int8(_: Turns, name: str, runtime: str, check: Rows, out: Path) -> None:
    print(unshortcut.export(name, format=runtime, int8=True, check=check, out=out))


def _pipeline(turns: Turns, name: str, rows: Rows) -> dict[str, Any]:
    from transformers import pipeline

    stock = pipeline("text-classification", name, truncation=True, batch_size=BATCH, top_k=None)

    def classify(part: Rows) -> np.ndarray:
        outputs = stock([{"text": row["text"], "text_pair": row.get("pair")} for row in part])
        by_label = [{item["label"]: item["score"] for item in output} for output in outputs]
        return np.array([[scores[label] for label in stock.model.config.id2label.values()] for scores in by_label])

    return _timed(turns, rows, classify)


def _onnx_runtime(turns: Turns, name: str, graph: Path, rows: Rows) -> dict[str, Any]:
    """With all of its graph optimisations, and two batches at once."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = max(1, (os.cpu_count() or 1) // 2)
    session = onnxruntime.InferenceSession(graph, settings)
    return _timed(turns, rows, _sorted_by_length(name, 2, lambda batch: session.run(None, batch)[0]))


def _openvino(turns: Turns, name: str, graph: Path, rows: Rows, streams: int) -> dict[str, Any]:
    """On every core, and in the precision that it picks: bf16 where the CPU has it."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    settings = {"INFERENCE_NUM_THREADS": os.cpu_count(), "ENABLE_HYPER_THREADING": True, "NUM_STREAMS": streams}
    model = openvino.Core().compile_model(graph, "CPU", settings)
    return _timed(
        turns, rows, _sorted_by_length(name, streams, lambda batch: model.create_infer_request().infer(batch)[0])
    )


def _sorted_by_length(name: str, at_once: int, forward: Callable[[dict[str, np.ndarray]], np.ndarray]) -> Classify:
    from transformers import AutoConfig, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    is_multi_label = AutoConfig.from_pretrained(name).problem_type == "multi_label_classification"
    workers = ThreadPoolExecutor(at_once)
    batch_size = BATCH // at_once

    def classify(part: Rows) -> np.ndarray:
        encoded = [tokenizer(*row.values(), truncation=True) for row in part]
        order = np.argsort([-len(row["input_ids"]) for row in encoded])
        batches = []
        for start in range(0, len(part), batch_size):
            batch = [encoded[row] for row in order[start : start + batch_size]]
            batches.append(dict(tokenizer.pad(batch, return_tensors="np")))
        logits = np.concatenate(list(workers.map(forward, batches)))[np.argsort(order)]
        return expit(logits) if is_multi_label else softmax(logits, axis=1)

    return classify


def _ours(turns: Turns, name: object, rows: Rows) -> dict[str, Any]:
    from unshortcut.cli import tune_memory
    from unshortcut.commands.kept_model import KeptModel

    tune_memory()  # as the command does
    model = KeptModel(name)

    def classify(part: Rows) -> np.ndarray:
        return np.array([list(row["probabilities"].values()) for row in unshortcut.predict(model, part, quiet=True)])

    return _timed(turns, rows, classify)


def _timed(turns: Turns, rows: Rows, classify: Classify) -> dict[str, Any]:
    classify(rows[:BATCH])  # to warm up
    turns()
    parts = []
    for turn in range(TURNS):
        parts.append(classify(rows[turn::TURNS]))
        turns()
    probabilities = np.concatenate(parts)
    if np.allclose(probabilities.sum(1), 1, atol=1e-3):
        return {"answers": probabilities.argmax(1, keepdims=True)}
    return {"answers": probabilities >= 0.5}
