"""`repair`: adapt a trained model to its traffic, or make it ignore a cue."""

from typing import Unpack

from unshortcut import keywords, log
from unshortcut.commands.arguments import ModelLike, PathLike, given_settings, output_folder, with_stored_paths
from unshortcut.commands.repair.inputs import RepairTables
from unshortcut.commands.run import Run
from unshortcut.config import HardwareConfig
from unshortcut.data import TableLike
from unshortcut.errors import InputError
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import extra_columns, read_texts
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.traffic import MOST_TEXTS

REPAIR_DEFAULTS = {
    "method": "repair",
    "epochs": "1; 2 with another method or little traffic; 3 for a narrow encoder",
    "batch_size": "16; 32 with answers alone",
    "max_rows": "2,000; with answers, as many as the model was trained on",
}
REPAIR_DEFAULTS |= {"dev_share": "0.15", "max_length": "the model's"}  # for the help, where they differ from train's


def repair(
    model: ModelLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    dev: TableLike | None = None,
    challenge: TableLike | None = None,
    answers: TableLike | None = None,
    trained_on: TableLike | None = None,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Repair],
) -> Run:
    """Adapt a trained model to its traffic, or make it ignore a cue. It is then compared with what it was.

    Args:
        model: A run or a Hugging Face classifier. In Python, also a model or a pipeline.
        table: The traffic: texts or pairs from where the model is used. Labels are used if it has them.
        out: The run's folder. The repaired checkpoint goes in its model/.
        dev: A labelled table on which to measure the cost. Default: a held-out part of the table.
        challenge: Labelled tables on which the cue misleads. Default: a stress set made from dev.
        answers: Labelled rows of the traffic, as `review` saves them. All are learned, and the random ones measure.
        trained_on: With `answers`: the model's training table. A run finds its own.
        config: A TOML file of settings. Those that are given directly win.
        **settings: As for `train`. Without `avoid` or `answers`, it repairs the likely artefacts that a probe finds.
    """
    if "baseline" in settings:
        raise InputError("A repair is always compared with the model that it began from. Leave `baseline` out.")
    asked = given_settings(RunSettings, config, settings)
    place, dev, challenge, answers = with_stored_paths(config, out=out, dev=dev, challenge=challenge, answers=answers)
    if trained_on is not None and answers is None:
        raise InputError("`trained_on` is for a repair with `answers`. Give both, or neither.")
    (trained_on,) = with_stored_paths(config, trained_on=trained_on)
    options = RunSettings.pick(asked)
    folder = RunFolder(output_folder(place))
    with log.reporting(quiet=options.quiet, redact=options.redact):
        given = GivenModel(model, HardwareConfig.of(options))
        extra = extra_columns(options)
        if log.is_main_process():
            folder.check_spares(given.source, options.bias_model)
            folder.check_free(options.overwrite)
        most = None if answers is None else max(options.max_rows or 0, MOST_TEXTS)
        parsed = read_texts(table, options, given.columns, extra, most=most, seed=options.seed)

        from unshortcut.commands.repair.steps import repair as run

        tables = RepairTables(parsed, dev, challenge, answers, trained_on)
        return Run(folder.path, _record=run(given, tables, folder, asked))._gated()
