"""Each runtime's own way to store, quantise and run a graph. Both start from PyTorch's ONNX export."""

import io
import logging
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import cache
from multiprocessing.pool import ThreadPool
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from unshortcut import extras
from unshortcut.arrays import Floats

Inputs = dict[str, np.ndarray]
Forward = Callable[[Inputs], Floats]  # several threads may call it at once

BATCHES_AT_ONCE = 2  # threads that share one batch wait for each other after every operation


class Runtime(ABC):
    name: ClassVar[str]  # as `format` takes it
    file: ClassVar[str]
    example: ClassVar[str]  # the lines of the serving example that define `forward`

    @abstractmethod
    def require(self, *, int8: bool) -> None:
        """Fail early if a package is missing."""

    @abstractmethod
    def store(self, graph: Path, folder: Path) -> None: ...

    @abstractmethod
    def store_int8(self, graph: Path, folder: Path, batches: Sequence[Inputs], *, spares_outliers: bool) -> None:
        """With `spares_outliers`, a feed-forward block's second product, which sees the largest values, stays fp32."""

    @abstractmethod
    def load(self, folder: Path, precision: str) -> Forward: ...


class Onnx(Runtime):
    name = "onnx"
    file = "model.onnx"
    example = """import onnxruntime

session = onnxruntime.InferenceSession(FOLDER / "model.onnx")


def forward(inputs):
    return session.run(None, inputs)[0]
"""

    def require(self, *, int8: bool) -> None:
        self._runtime()

    def store(self, graph: Path, folder: Path) -> None:
        for path in graph.parent.glob(f"{graph.name}*"):  # large weights are in a file beside it
            shutil.copyfile(path, folder / path.name)

    def store_int8(self, graph: Path, folder: Path, batches: Sequence[Inputs], *, spares_outliers: bool) -> None:
        """The ranges of activations are found as it runs, which is what ONNX Runtime advises for transformers."""
        import onnx
        from onnxruntime import quantization

        model = onnx.load(graph)
        del model.graph.value_info[:]  # the quantiser infers the shapes again, and trips over these
        shapes = {weight.name: weight.dims for weight in model.graph.initializer}
        products = [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in shapes]
        spared = [node.name for node in products if spares_outliers and np.greater(*shapes[node.input[1]][-2:])]
        # A full range overflows on CPUs that lack VNNI.
        options = {"per_channel": True, "reduce_range": True, "op_types_to_quantize": ["MatMul"]}
        with _leaving_root_logger_alone():
            quantization.quantize_dynamic(model, folder / self.file, nodes_to_exclude=spared, **options)

    def load(self, folder: Path, precision: str) -> Forward:
        session = self._runtime().InferenceSession(folder / self.file, providers=["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)[0]

    def _runtime(self) -> ModuleType:
        runtime = extras.require("onnxruntime", "An ONNX model")
        runtime.disable_telemetry_events()
        return runtime


class OpenVino(Runtime):
    name = "openvino"
    file = "openvino_model.xml"
    example = """os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import openvino

model = openvino.Core().compile_model(FOLDER / "openvino_model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def forward(inputs):
    return model(inputs)[0]
"""

    def require(self, *, int8: bool) -> None:
        _openvino()
        if int8:
            extras.require("nncf", "`int8`")

    def store(self, graph: Path, folder: Path) -> None:
        self._save(_openvino_core().read_model(graph), folder)

    def store_int8(self, graph: Path, folder: Path, batches: Sequence[Inputs], *, spares_outliers: bool) -> None:
        model = _openvino_core().read_model(graph)
        nncf = extras.require("nncf", "`int8`")
        nncf.disable_logging()
        spared = [node.get_friendly_name() for node in model.get_ops() if spares_outliers and _narrows(node)]
        options = {
            "model_type": nncf.ModelType.TRANSFORMER,
            # Looking up int8 embeddings is no quicker, and OpenVINO can't compile a table as large as RoBERTa's.
            "ignored_scope": nncf.IgnoredScope(names=spared, types=["Gather"]),
            "subset_size": len(batches),
        }
        with redirect_stdout(io.StringIO()):  # its progress bars would mix with our results
            quantised = _on_another_thread(nncf.quantize, model, nncf.Dataset(batches), **options)
        self._save(quantised, folder)

    def load(self, folder: Path, precision: str) -> Forward:
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "NUM_STREAMS": BATCHES_AT_ONCE,
        }
        model = _on_another_thread(_openvino_core().compile_model, folder / self.file, "CPU", settings)
        return lambda inputs: model.create_infer_request().infer(inputs)[0]

    def _save(self, model: Any, folder: Path) -> None:
        _openvino().save_model(model, folder / self.file, compress_to_fp16=False)


@contextmanager
def _leaving_root_logger_alone() -> Iterator[None]:
    """ONNX Runtime logs to it. Without a handler it would get one, which prints all later messages a second time."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def _openvino() -> ModuleType:
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # or it reports on being imported
    return extras.require("openvino", "An OpenVINO model")


@cache
def _openvino_core() -> Any:
    return _openvino().Core()


def _on_another_thread(function: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
    """Each OpenVINO core replaces its thread's signal stack. Where two cores are freed in the order of their making,
    that stack is freed too, and the main thread would crash on the next Ctrl-C."""
    with ThreadPool(1) as pool:
        return pool.apply(function, arguments, keywords)


def _narrows(node: Any) -> bool:
    """Whether it is a product with a weight that has more inputs than outputs."""
    if node.get_type_name() != "MatMul" or node.get_input_partial_shape(1).is_dynamic:
        return False
    weight_shape = node.get_input_partial_shape(1).to_shape()
    inputs, outputs = list(weight_shape)[-2:]
    if node.get_transpose_b():
        inputs, outputs = outputs, inputs
    return bool(inputs > outputs)


RUNTIMES: dict[str, Runtime] = {runtime.name: runtime for runtime in (Onnx(), OpenVino())}
