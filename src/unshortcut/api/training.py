"""`train`, and the run that it gives."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from unshortcut import console
from unshortcut.api.inference import Model
from unshortcut.api.options import PathLike, folder_for, given
from unshortcut.data.sources import Source
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import read_inputs
from unshortcut.settings import Training


class Run(Model):
    """A finished run. `Run("run/")` opens one from its folder."""

    def __init__(self, path: PathLike, *, _record: dict[str, Any] | None = None) -> None:
        super().__init__(path)
        self.path = Path(path).expanduser()
        self.record = _record or RunFolder(self.path).read()
        """The content of `run.json`."""

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """The scores on "dev" and on each challenge set."""
        return dict(self.record["metrics"])

    @property
    def verdict(self) -> str:
        """One sentence on whether the run beat its baseline. `record["verdict"]` has the figures."""
        return str(self.record["verdict"]["sentence"])

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


def train(
    table: Source,
    *,
    out: PathLike | None = None,
    dev: Source | None = None,
    challenge: Source | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Run:
    """Fine-tune an encoder on a labelled table, and leave a stock checkpoint in `out`/model.

    A table is a path, a Hub id, a DataFrame or a `datasets.Dataset`. `challenge` is one table, a list
    or a {name: table} dict; it is only scored. Without `dev`, part of the table is held out.
    `settings` are the command's flags with underscores, such as `method="plain"` or `max_rows=5000`.
    After an interruption, the same call resumes.
    """
    values, stored = given(Training, config, settings)
    own_method = None if isinstance(values.get("method", ""), str) else values.pop("method")
    options = Training.of(values)
    folder = RunFolder(folder_for(out, stored))
    if console.is_first_process():
        folder.check_free(options.overwrite)
    with console.reporting(quiet=options.quiet) as warnings:
        dev = stored.get("dev") if dev is None else dev
        inputs = read_inputs(table, dev, stored.get("challenge") if challenge is None else challenge, options)
        from unshortcut.methods import choice, custom
        from unshortcut.runs import stages

        if own_method is not None:
            options = replace(options, method=custom.name_of(own_method))
        method = choice.configure(choice.find(own_method or options.method), inputs.train, options)
        choice.warn_of_idle_settings(method, options)
        return Run(folder.path, _record=stages.train(inputs, folder, method, options, warnings))
