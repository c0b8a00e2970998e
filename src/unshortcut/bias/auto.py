"""`auto`, our own source: it audits the table, and treats only the cues that can't be the meaning."""

import numpy as np

from unshortcut import console
from unshortcut.bias.source import Bias, Source
from unshortcut.data.rows import Rows
from unshortcut.errors import InputError, listed, shown
from unshortcut.settings import Training
from unshortcut.shortcuts.avoided import avoiding_command, term_fingerprints, view_of
from unshortcut.shortcuts.treatment import treat
from unshortcut.shortcuts.views import hidden_styles
from unshortcut.training.job import Job


class Auto(Source):
    def __call__(self, job: Job) -> Bias:
        rows, settings = job.rows, job.settings
        treatment = treat(rows, settings.avoid, settings.keep, settings.seed, hidden_styles(job.tokenizer.encode))
        command = avoiding_command(rows.source, settings, treatment.suspects, settings.avoid)
        reasons = treatment.reasons
        if command:
            names = listed(cue["cue"] for cue in treatment.suspects[:5])
            reasons = [*reasons, f"It leaves {names} alone. If you judge them to be shortcuts, run: {command}"]
        for reason in reasons:
            console.say(f"auto: {reason}")
        offset = np.zeros((len(rows), len(rows.classes)))
        if treatment.offset is not None:
            # The offset takes no prior away. It moves the model's from the training rows' to that of dev.
            offset = treatment.offset + np.log(np.bincount(rows.labels) / job.prior)
        notes = {"reasons": reasons, "shuffled": treatment.shuffled, "offset": treatment.offset_cues}
        return Bias(
            job.hardware.put(offset.astype(np.float32)),
            notes=notes | {"suspects": [cue["cue"] for cue in treatment.suspects]},
            is_model=False,
            rows=treatment.rows if treatment.shuffled else None,
        )

    def check(self, rows: Rows, settings: Training) -> None:
        if both := [cue for cue in settings.keep if cue in settings.avoid]:
            raise InputError(f"{shown(both[0])} is given to both --avoid and --keep. Leave one out.")
        for option, cues in (("--avoid", settings.avoid), ("--keep", settings.keep)):
            for cue in cues:
                view_of(rows, cue, option)

    def fingerprints(self, settings: Training) -> dict[str, str]:
        return term_fingerprints([*settings.avoid, *settings.keep])
