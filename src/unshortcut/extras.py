"""Import a package that only an optional part of unshortcut needs."""

from importlib import import_module
from types import ModuleType

from unshortcut.errors import InputError

_EXTRA_OF = {"datasets": "hub", "pandas": "pandas", "tensorboard": "tensorboard", "mlflow": "mlflow"}
_EXTRA_OF |= {"onnxruntime": "onnx", "onnxscript": "onnx", "openvino": "openvino", "nncf": "openvino"}


def require(package: str, purpose: str) -> ModuleType:
    try:
        return import_module(package)
    except ImportError as error:
        extra = _EXTRA_OF[package]
        raise InputError(
            f"{purpose} needs {package}, which is in the extra {extra!r}. Install unshortcut[{extra}], "
            f"or run: pip install {package}"
        ) from error
