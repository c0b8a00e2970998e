"""`calibrate` and `export`: from a trained detector to one that can be served."""

from unshortcut import log
from unshortcut.api.settings import ModelLike, PathLike, read_settings, result_files
from unshortcut.config import HardwareConfig
from unshortcut.data import TableLike
from unshortcut.errors import InputError
from unshortcut.files import Outputs
from unshortcut.records import Calibration, Export
from unshortcut.runs.predictors import GivenModel
from unshortcut.settings import CalibrateSettings, ExportSettings

_EXPORTED = ("model.onnx", "model.onnx.data", "openvino_model.xml", "openvino_model.bin", "serve.py", "config.json")
_TOKENIZER = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def calibrate(
    model: ModelLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: object,
) -> Calibration:
    """Set a detector to a false-alarm budget or to a recall, which then holds on new rows with 95% confidence.

    Args:
        model: A run, or any Hugging Face classifier.
        table: Labelled rows from where it is used. For `false_alarms`, harmless rows alone will do.
        out: A folder for calibration.json and the checkpoint, which goes in its model/.
        overwrite: Replace an earlier calibration in `out`.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        The `shift` of the class's bias and, under `sources`, the false alarms and misses before and after.
    """
    options = read_settings(CalibrateSettings, config, settings)
    if (options.false_alarms is None) == (options.at_recall is None):
        raise InputError("Give one bound: `false_alarms`, such as `false_alarms=0.01`, or `at_recall`.")
    outputs = _outputs(out, "calibration", "shift", ("model",), overwrite)
    with log.reporting(quiet=options.quiet):
        given = GivenModel(model, HardwareConfig.of(options), positive=options.positive, windows=options.windows)

        from unshortcut.runs.calibrate import calibrate as run

        return run(given, table, outputs, options)


def export(
    model: ModelLike,
    *,
    out: PathLike | None = None,
    check: TableLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: object,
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
    outputs = _outputs(out, "export", "runtime", (*_EXPORTED, *_TOKENIZER), overwrite)
    with log.reporting(quiet=options.quiet):
        hardware = HardwareConfig(device="cpu", allow_pickle=options.allow_pickle)
        given = GivenModel(model, hardware, positive=options.positive, windows=options.windows)

        from unshortcut.runs.export import export as run

        return run(given, check, outputs, options)


def _outputs(out: PathLike | None, name: str, key: str, others: tuple[str, ...], overwrite: bool) -> Outputs:
    if not (outputs := result_files(out, name, key, overwrite=overwrite, others=others)):
        raise InputError("`out` must name a folder for the model, such as `out='final/'`.")
    return outputs
