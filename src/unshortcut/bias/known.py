"""The shortcuts that the user names: a linear model that sees nothing else, out of fold and calibrated."""

import numpy as np

from unshortcut.bias.source import Bias, Source
from unshortcut.data.rows import Rows
from unshortcut.errors import InputError
from unshortcut.settings import Training
from unshortcut.shortcuts.avoided import avoided_logits, term_fingerprints, view_of
from unshortcut.training.job import Job


class Known(Source):
    needs = "--avoid; on a task, its known bias"
    always_calibrated = True

    def __call__(self, job: Job) -> Bias:
        logits = avoided_logits(job.rows, job.settings.avoid).astype(np.float32)
        return Bias(job.hardware.put(logits), notes={"avoid": list(job.settings.avoid)})

    def check(self, rows: Rows, settings: Training) -> None:
        if not settings.avoid:
            raise InputError(
                f"--method {settings.method} needs --avoid to name the shortcut. `unshortcut audit` finds them."
            )
        for cue in settings.avoid:
            view_of(rows, cue)

    def fingerprints(self, settings: Training) -> dict[str, str]:
        return term_fingerprints(settings.avoid)
