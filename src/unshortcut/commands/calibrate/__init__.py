"""`calibrate`: set a detector's threshold."""

from typing import Unpack

from unshortcut import keywords, log
from unshortcut.commands.arguments import ModelLike, PathLike, model_files, read_settings
from unshortcut.config import HardwareConfig
from unshortcut.data import TableLike
from unshortcut.errors import InputError
from unshortcut.records import Calibration
from unshortcut.runs.predictors import GivenModel
from unshortcut.settings import CalibrateSettings


def calibrate(
    model: ModelLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Calibrate],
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
    outputs = model_files(out, "calibration", "shift", ("model",), overwrite)
    with log.reporting(quiet=options.quiet):
        given = GivenModel(model, HardwareConfig.of(options), positive=options.positive, windows=options.windows)

        from unshortcut.commands.calibrate.threshold import calibrate as run

        return run(given, table, outputs, options)
