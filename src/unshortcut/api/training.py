"""`train`, and the run that it gives."""

from pathlib import Path
from typing import Any

from unshortcut import log
from unshortcut.api.inference import Model
from unshortcut.api.settings import PathLike, output_folder, read_settings
from unshortcut.data import TableLike
from unshortcut.records import RunRecord, Scores
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import read_inputs
from unshortcut.runs.settings import RUN_GROUPS, RunSettings


class Run(Model):
    """A finished run. `Run("run/")` opens one from its folder, and `record` is the content of its run.json."""

    def __init__(self, path: PathLike, *, _record: RunRecord | None = None) -> None:
        super().__init__(path)
        self.path = Path(path).expanduser()
        self.record = _record or RunFolder(self.path).read()

    @property
    def metrics(self) -> dict[str, Scores]:
        """The scores on "dev" and on each challenge set."""
        return dict(self.record["metrics"])

    @property
    def verdict(self) -> str:
        """One sentence on whether the run beat its baseline. `record["verdict"]` has the figures."""
        return self.record["verdict"]["sentence"]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


def train(
    table: TableLike,
    *,
    out: PathLike | None = None,
    dev: TableLike | None = None,
    challenge: TableLike | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Run:
    """Fine-tune an encoder on a labelled table. After an interruption, the same call resumes.

    Args:
        table: A labelled table, in any form that `inspect` takes.
        out: The run's folder. The checkpoint goes in its model/.
        dev: A table to score after each epoch. Default: a held-out part of the training table.
        challenge: Tables on which shortcuts fail, to score at the end.
        config: A TOML file of settings. Those that are given directly win.
        **settings: The command's other flags with underscores, such as `method="plain"` or `max_rows=5000`.
    """
    own_method = None if isinstance(settings.get("method", ""), str) else settings.pop("method")
    values = read_settings(RUN_GROUPS, config, settings, out=out, dev=dev, challenge=challenge)
    options, folder = RunSettings.pick(values), RunFolder(output_folder(values["out"]))
    if log.is_main_process():
        folder.check_free(options.run.overwrite)
    with log.reporting(quiet=options.log.quiet) as warnings:
        inputs = read_inputs(table, values["dev"], values["challenge"], options)
        from unshortcut.methods.lookup import find_method
        from unshortcut.runs.train import train as run

        method = find_method(own_method or options.run.method, options.flat())
        method.check(inputs.train)
        if ignored := ", ".join(f"`{name}`" for name in method.ignored_options()):
            log.warning(f"{ignored}: no effect with `method={method.name!r}` here.")
        return Run(folder.path, _record=run(inputs, folder, method, options.replace(method=method.name), warnings))
