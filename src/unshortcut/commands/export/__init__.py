"""`export`: write a model for another runtime."""

from typing import Unpack

from unshortcut import keywords, log
from unshortcut.commands.arguments import ModelLike, PathLike, model_files, read_settings
from unshortcut.config import HardwareConfig
from unshortcut.data import TableLike
from unshortcut.errors import InputError
from unshortcut.records import Export
from unshortcut.runs.predictors import GivenModel
from unshortcut.settings import ExportSettings

_EXPORTED = ("model.onnx", "model.onnx.data", "openvino_model.xml", "openvino_model.bin", "serve.py", "config.json")
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def export(
    model: ModelLike,
    *,
    out: PathLike | None = None,
    check: TableLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Export],
) -> Export:
    """Write a model for ONNX Runtime or OpenVINO, with its tokenizer, its classes and an example of serving it.

    Args:
        model: A run, a calibrated model, or any Hugging Face encoder that classifies.
        out: A folder. `predict`, `probe` and `evaluate` take it as a model.
        check: Rows on which it must answer as the model does, or nothing is written. `int8` needs 200.
        overwrite: Replace an earlier export in `out`.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        The `runtime`, the `precision` that passed, and the `check`: its rows, the answers that changed, any verdict.
    """
    options = read_settings(ExportSettings, config, settings)
    if options.int8 and check is None:
        raise InputError("`int8` can ruin a model without any error, so it needs rows to `check` it on.")
    outputs = model_files(out, "export", "runtime", (*_EXPORTED, *_TOKENIZER), overwrite)
    with log.reporting(quiet=options.quiet):
        hardware = HardwareConfig(device="cpu", allow_pickle=options.allow_pickle)
        given = GivenModel(model, hardware, positive=options.positive, windows=options.windows)

        from unshortcut.commands.export.checking import export as run

        return run(given, check, outputs, options)
