"""The partial-input model (Schuster et al. 2019): the main encoder, shown one text of each pair."""

from unshortcut import console
from unshortcut.bias.calibration import rows_to_fit
from unshortcut.bias.source import Bias, Source
from unshortcut.bias.trained import bias_of
from unshortcut.data import names
from unshortcut.data.rows import Rows
from unshortcut.encoder.tokens import tokenize
from unshortcut.errors import InputError, listed, shown
from unshortcut.settings import Training
from unshortcut.training.estimate import PASS_COST
from unshortcut.training.job import Job


class OneText(Source):
    needs = "pairs; --bias-text, unless a column is 'claim' or 'hypothesis'"

    def __call__(self, job: Job) -> Bias:
        column = _column(job.rows, job.settings)
        console.notice(f"The bias model sees {shown(column)} only.")
        classifier = job.load(job.settings.bias_model)
        tokens, rows = (tokenize(classifier.tokenizer, job.rows.column(column), None, "Tokenising"), rows_to_fit(job))
        job.train("one-text", classifier, tokens, rows=rows)
        return bias_of(classifier, job.features("one-text", classifier, tokens), rows, {"column": column})

    def check(self, rows: Rows, settings: Training) -> None:
        _column(rows, settings)

    def cost(self, rows: int, settings: Training) -> float:
        return (settings.epochs + PASS_COST) * 0.4


def _column(rows: Rows, settings: Training) -> str:
    if rows.pairs is None:
        raise InputError(f"--method {settings.method} needs pairs, and {rows.name} has one text a row. Choose another.")
    wanted = [names.key(settings.bias_text)] if settings.bias_text else ["claim", "hypothesis"]
    for column in rows.columns.texts:
        if names.key(column) in wanted:
            return column
    raise InputError(f"--method {settings.method} needs --bias-text to name one of {listed(rows.columns.texts)}.")
