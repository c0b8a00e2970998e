"""A shortcut planted in the user's table, which gives a study a known truth."""

from dataclasses import replace

import numpy as np

from unshortcut.data import Examples, ParsedTable
from unshortcut.errors import InputError, listed
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.inputs import Inputs, assemble
from unshortcut.studies.runner import Benchmark

AGREEMENT = 0.95
# Words that fit any label.
_MARKERS = ("indeed", "anyway", "meanwhile", "basically", "frankly", "besides", "overall", "anyhow")


def with_markers(examples: Examples, markers: dict[str, str], agreement: float, seed: int) -> Examples:
    """Start each last text with a marker word: its own class's in a share `agreement` of the rows, else another's."""
    random = np.random.default_rng(seed)
    words = list(markers.values())
    right = np.array([list(markers).index(name) for name in examples.classes])[examples.labels]
    wrong = (right + random.integers(1, len(words), len(examples))) % len(words)
    chosen = np.where(random.random(len(examples)) < agreement, right, wrong)
    texts = [f"{words[label]} {text}" for label, text in zip(chosen, examples.sides[-1], strict=True)]
    return examples.with_texts(len(examples.sides) - 1, texts)


def planted_benchmark(inputs: Inputs, settings: RunSettings) -> Benchmark:
    """Its sets have the cue "against" and "with" the label. The oracle's training rows have it at random."""
    train = inputs.train
    dev = inputs.sets["dev"].examples
    seed = settings.seed
    if not set(dev.classes) <= set(classes := train.classes):
        raise InputError(f"To plant a shortcut, {dev.name} must use the training labels, {listed(classes)}.")
    markers = {
        name: _MARKERS[index] if len(classes) <= len(_MARKERS) else f"tag{index}" for index, name in enumerate(classes)
    }

    def planted(role: str, examples: Examples, name: str, agreement: float, seed: int) -> ParsedTable:
        edited = with_markers(examples, markers, agreement, seed)
        extra = {**edited.extra, "cue": [text.partition(" ")[0] for text in edited.sides[-1]]}
        return ParsedTable(replace(edited, name=name, extra=extra), inputs.skipped[role])

    shares = {"dev": AGREEMENT, "against": 0.0, "with": 1.0}
    sets = {name: planted("dev", dev, f"{dev.name}, {name}", share, seed + 1) for name, share in shares.items()}
    settings = replace(settings, max_rows=None, label_map=None, slice=(*settings.slice, "cue"))
    tables = (planted("train", train, train.name, share, seed) for share in (AGREEMENT, 1 / len(classes)))
    ours, oracle = (assemble(table, sets, settings) for table in tables)
    return Benchmark("planted", ours, settings, known_cues=tuple(markers.values()), oracle=oracle)
