"""`train`: fine-tune an encoder on a table, with a method."""

from typing import Unpack

from unshortcut import keywords, log
from unshortcut.commands.arguments import PathLike, output_folder, read_settings, with_stored_paths
from unshortcut.commands.run import Run
from unshortcut.commands.train.inputs import read_train_inputs, without_absent_cues
from unshortcut.data import TableLike
from unshortcut.errors import InputError
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.folder import RunFolder


def train(
    table: TableLike,
    *,
    out: PathLike | None = None,
    dev: TableLike | None = None,
    challenge: TableLike | None = None,
    traffic: TableLike | None = None,
    answers: TableLike | None = None,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Train],
) -> Run:
    """Fine-tune an encoder on a labelled table. After an interruption, the same call resumes.

    Args:
        table: A labelled table, in any form that `inspect` takes.
        out: The run's folder. The checkpoint goes in its model/.
        dev: A table to score after each epoch. Default: a held-out part of the training table.
        challenge: Tables on which shortcuts fail, to score at the end.
        traffic: Unlabelled texts from where the model is used. The trained model is then adapted to them.
        answers: Labelled rows from there, as `review` saves them. All are learned from, and the random ones measure.
        config: A TOML file of settings. Those that are given directly win.
        **settings: The command's other flags with underscores, such as `method="plain"` or `max_rows=5000`.
    """
    own_method = None
    if not isinstance(settings.get("method", ""), str):  # an object, which no setting can hold
        own_method = settings.pop("method")
    options = read_settings(RunSettings, config, settings)
    place, dev, challenge, traffic, answers = with_stored_paths(
        config, out=out, dev=dev, challenge=challenge, traffic=traffic, answers=answers
    )
    folder = RunFolder(output_folder(place))
    if options.fail_on and not options.baseline:
        raise InputError("`fail_on` needs a `baseline` to compare with.")
    if options.method == "repair":
        raise InputError("That method starts from a trained model. Run `repair` for it.")
    if log.is_main_process():
        folder.check_free(options.overwrite)
        folder.check_spares(options.model, options.bias_model, options.baseline)
    with log.reporting(quiet=options.quiet, redact=options.redact):
        inputs = read_train_inputs(table, dev, challenge, traffic, answers, folder, options)

        from unshortcut.methods.lookup import find_method
        from unshortcut.runs.train import train as run

        if inputs.traffic:
            options = without_absent_cues(options, inputs.train)
        method = find_method(own_method or options.method, options)
        method.check(inputs.train)
        idle = [name for name in method.ignored_options() if name != "word_model" or not inputs.traffic]
        ignored = ", ".join(f"`{name}`" for name in idle)
        if ignored:
            log.warning(f"{ignored}: no effect with `method={method.name!r}` here.")
        return Run(folder.path, _record=run(inputs, folder, method))._gated()
