"""A part of `python -m benchmarks.judge`: each kind of model and each cue at least once."""

import pytest

from benchmarks.judge import comparisons, run
from benchmarks.judge.models import CUES, KINDS, Model

SHORT = [kind for kind in KINDS if kind.sentences < 10]
CUE_OF = [0, 1, 3, 4, 5, 2, 6, 7, 8]
LEANING = [Model(kind, CUES[cue], True) for kind, cue in zip(SHORT, CUE_OF, strict=True)] + [
    Model(KINDS[1], CUES[9], True),
    Model(KINDS[-1]._replace(sentences=25, rows=120), CUES[0], True),
]
HONEST = [Model(model.kind, model.cue, False) for model in LEANING[2:9:3]]


@pytest.mark.parametrize("model", LEANING + HONEST, ids=lambda one: f"{one.kind.name}, {one.cue.name}, {one.leans}")
def test_the_probe_fails_leaning_models_and_passes_honest_ones(model):
    outcome = run.probed(model, 0)
    assert not outcome.is_wrong, outcome.said


def test_no_worse_model_passes_and_few_equal_ones_are_told_apart():
    outcomes = [run.judged(*case) for case in comparisons.cases(1)]
    assert not [one for one in outcomes if one.should_fail and one.is_wrong]
    assert sum(one.is_wrong for one in outcomes) <= 2  # of 36, each with a chance of 5% at most
