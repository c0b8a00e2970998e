"""The shallow model (Utama et al. 2020b): the main encoder, trained on so few rows that it learns only shortcuts."""

from unshortcut import console
from unshortcut.bias.source import Bias, Source
from unshortcut.bias.trained import bias_of
from unshortcut.data import splits
from unshortcut.data.rows import Rows
from unshortcut.errors import InputError
from unshortcut.settings import Training
from unshortcut.training.estimate import PASS_COST
from unshortcut.training.job import Job

_MOST_ROWS = 2000


class Shallow(Source):
    def __call__(self, job: Job) -> Bias:
        settings = job.settings
        rows = splits.sample(job.rows.labels, _size(len(job.rows), settings), settings.seed)
        console.notice(f"Shallow model: {len(rows):,} rows, {settings.shallow_epochs} epochs.")
        classifier = job.load(settings.bias_model)
        tokens = classifier.tokens_of(job.rows)
        job.train("shallow", classifier, tokens, rows=rows, epochs=settings.shallow_epochs)
        notes = {"shallow_rows": len(rows), "shallow_epochs": settings.shallow_epochs}
        return bias_of(classifier, job.features("shallow", classifier, tokens), rows, notes, keep=True)

    def check(self, rows: Rows, settings: Training) -> None:
        if settings.shallow_rows and not len(rows.classes) <= settings.shallow_rows < len(rows):
            raise InputError(
                f"--shallow-rows must lie in [{len(rows.classes)}, {len(rows) - 1}] here (a row for every class, "
                f"and not every training row), not {settings.shallow_rows}."
            )

    def cost(self, rows: int, settings: Training) -> float:
        return _size(rows, settings) * settings.shallow_epochs / rows + PASS_COST


def _size(rows: int, settings: Training) -> int:
    return settings.shallow_rows or min(_MOST_ROWS, rows // 10)
