"""The weak learner (Sanh et al. 2021): an encoder too small for the task, trained on all rows."""

from unshortcut.bias.calibration import rows_to_fit
from unshortcut.bias.source import Bias, Source
from unshortcut.settings import TINY_MODEL, Training
from unshortcut.training.estimate import PASS_COST
from unshortcut.training.job import Job


class Weak(Source):
    needs = "BERT-tiny, or --bias-model"

    def __call__(self, job: Job) -> Bias:
        classifier = job.load(job.settings.bias_model or TINY_MODEL)
        tokens, rows = classifier.tokens_of(job.rows), rows_to_fit(job)
        job.train("weak", classifier, tokens, rows=rows)
        return Bias(job.logits("weak", classifier, tokens), rows)

    def cost(self, rows: int, settings: Training) -> float:
        as_large = (settings.bias_model or TINY_MODEL) == settings.model
        return (settings.epochs + PASS_COST) * (1 if as_large else 0.03)
