"""`Run`: what `train` and `repair` return."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self, Unpack

from unshortcut import keywords
from unshortcut.commands.arguments import ModelLike, PathLike
from unshortcut.commands.evaluate import evaluate
from unshortcut.commands.kept_model import KeptModel
from unshortcut.commands.predict import predict
from unshortcut.commands.predict.streaming import PredictedRows
from unshortcut.data import TableLike
from unshortcut.errors import GateFailed
from unshortcut.evaluation.verdict import failed_gate
from unshortcut.records import Notes, RunRecord, Scores, Verdict
from unshortcut.report.results import Evaluations, Tabular, scores_row
from unshortcut.runs.folder import RunFolder


class Run(Tabular):
    """A finished run. `Run("run/")` opens one from its folder, and `record` is the content of its run.json."""

    def __init__(self, path: PathLike, *, _record: RunRecord | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self._model = KeptModel(self.path)
        self.record = _record or RunFolder(self.path).read()

    @property
    def metrics(self) -> dict[str, Scores]:
        """The scores on "dev" and on each challenge set."""
        return dict(self.record["metrics"])

    @property
    def verdict(self) -> str:
        """One sentence on whether the run beat its baseline. `record["verdict"]` has the figures."""
        return self.record["verdict"]["sentence"]

    @property
    def verdicts(self) -> list[Verdict]:
        """One for each set that was judged, the worst first. `verdict` is the sentence of the first."""
        return self.record.get("verdicts") or [self.record["verdict"]]

    def evaluate(
        self,
        tables: TableLike,
        *,
        baseline: ModelLike | None = None,
        avoid: Sequence[str] | None = None,
        classes: Sequence[str] | None = None,
        out: PathLike | None = None,
        overwrite: bool = False,
        config: PathLike | None = None,
        **settings: Unpack[keywords.Evaluate],
    ) -> Evaluations:
        """See `unshortcut.evaluate`."""
        return evaluate(
            self._model,
            tables,
            baseline=baseline,
            avoid=avoid,
            classes=classes,
            out=out,
            overwrite=overwrite,
            config=config,
            **settings,
        )

    def predict(
        self,
        table: TableLike,
        *,
        out: PathLike | None = None,
        overwrite: bool = False,
        config: PathLike | None = None,
        **settings: Unpack[keywords.Predict],
    ) -> PredictedRows:
        """See `unshortcut.predict`."""
        return predict(self._model, table, out=out, overwrite=overwrite, config=config, **settings)

    def push_to_hub(self, repository: str, *, public: bool = False, overwrite: bool = False) -> str:
        """Upload the checkpoint and its model card, privately unless `public`. Returns the repository's address."""
        from unshortcut.runs.hub import push

        return push(self.path, self.record, repository, public=public, overwrite=overwrite)

    def _rows(self) -> list[Notes]:
        baseline = self.record["baseline_metrics"] or {}
        return [scores_row(name, scores, baseline.get(name)) for name, scores in self.metrics.items()]

    def _caption(self) -> str:
        return self.verdict

    def _gated(self) -> Self:
        why = failed_gate(self.verdicts, self.record["settings"].get("fail_on"))
        if why:
            raise GateFailed(why, self)
        return self

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"
