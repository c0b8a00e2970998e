"""A shortcut planted in the user's table, which gives a study a known truth."""

from dataclasses import dataclass, replace

import numpy as np

from unshortcut.cues.edits import Edit
from unshortcut.data import Examples, ParsedTable
from unshortcut.errors import InputError, listed
from unshortcut.runs.inputs import Inputs, assemble
from unshortcut.runs.settings import RunSettings
from unshortcut.studies.runner import Benchmark

AGREEMENT = 0.95
# Words that fit any label.
_MARKERS = ("indeed", "anyway", "meanwhile", "basically", "frankly", "besides", "overall", "anyhow")


@dataclass(frozen=True)
class Plant(Edit):
    """Start each text with a marker word: its own class's in a share `agreement` of the rows, else another's."""

    markers: dict[str, str]  # by class
    agreement: float

    def texts(self, examples: Examples, seed: int) -> list[str]:
        random, words = np.random.default_rng(seed), list(self.markers.values())
        right = np.array([list(self.markers).index(name) for name in examples.classes])[examples.labels]
        wrong = (right + random.integers(1, len(words), len(examples))) % len(words)
        chosen = np.where(random.random(len(examples)) < self.agreement, right, wrong)
        return [f"{words[at]} {text}" for at, text in zip(chosen, examples.sides[self.side], strict=True)]


def planted_benchmark(inputs: Inputs, settings: RunSettings) -> Benchmark:
    """Its sets have the cue "against" and "with" the label. The oracle's training rows have it at random."""
    train, dev, seed = inputs.train, inputs.sets["dev"].examples, settings.train.seed
    if not set(dev.classes) <= set(classes := train.classes):
        raise InputError(f"To plant a shortcut, {dev.name} must use the training labels, {listed(classes)}.")
    markers = {name: _MARKERS[at] if len(classes) <= len(_MARKERS) else f"tag{at}" for at, name in enumerate(classes)}

    def planted(role: str, examples: Examples, name: str, agreement: float, seed: int) -> ParsedTable:
        edited = Plant(len(examples.sides) - 1, markers, agreement)(examples, seed)
        extra = {**edited.extra, "cue": [text.partition(" ")[0] for text in edited.sides[-1]]}
        return ParsedTable(replace(edited, name=name, extra=extra), inputs.skipped[role])

    shares = {"dev": AGREEMENT, "against": 0.0, "with": 1.0}
    sets = {name: planted("dev", dev, f"{dev.name}, {name}", share, seed + 1) for name, share in shares.items()}
    settings = settings.replace(max_rows=None, label_map=None, slice=(*settings.scoring.slice, "cue"))
    tables = (planted("train", train, train.name, share, seed) for share in (AGREEMENT, 1 / len(classes)))
    ours, oracle = (assemble(table, sets, settings) for table in tables)
    return Benchmark("planted", ours, settings, known_cues=tuple(markers.values()), oracle=oracle)
