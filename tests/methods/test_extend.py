"""What users' own methods may do through `unshortcut.extend`."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import unshortcut
from tests.helpers import examples_of, reviews, same_weights, weights
from unshortcut import InputError
from unshortcut.extend import OBJECTIVES, Bias, Debiased, Method, Objective, Source


@pytest.fixture
def train(tmp_path, table, quick):
    folders = (tmp_path / str(number) for number in range(100))
    return lambda method, rows=table, **more: unshortcut.train(rows, out=next(folders), method=method, **quick | more)


def source(function):
    return type("Own", (Source,), {"__call__": lambda self, job: function(job)})


def uniform(rows):
    return torch.zeros(len(rows.labels), 2)


def helper_logits(job, objective=None, **changes):
    job.train("helper", model := job.load(), job.tokens, objective, **changes)
    return job.logits("helper", model, job.tokens)


@pytest.mark.parametrize("cache", [True, False])
def test_two_helpers_of_one_name_are_two_models(train, cache):
    found = []

    def two(job):
        found.extend(helper_logits(job, epochs=epochs) for epochs in (1, 2, 1))
        return Bias(found[0])

    train(source(two), cache=cache)
    assert not found[0].allclose(found[1]) and found[0].equal(found[2])


class Scaled(Objective):
    def __init__(self, scales):
        super().__init__()
        self.scales = scales

    def forward(self, step):
        return super().forward(step) * torch.as_tensor(self.scales)[step.rows]


def test_the_cache_knows_a_helpers_values_and_code(train):
    ones = np.ones(2000, np.float32)  # `repr` shows only its ends
    other = np.where(np.arange(2000) // 50 == 1, 0, ones)
    squared = type("Scaled", (Scaled,), {"forward": lambda self, step: Scaled.forward(self, step) ** 2})
    objectives = [Scaled(ones), Scaled(other), squared(ones), Scaled(ones.copy())]
    runs = [train(source(lambda job, own=own: Bias(helper_logits(job, own))), seed=7) for own in objectives]
    assert [run.record["reused"] for run in runs] == [[], [], [], ["helper", "helper-logits"]]


def test_replaced_rows_bring_their_labels(train):
    def reordered(job):
        return Bias(uniform(job.rows), rows=job.rows.take(np.argsort(job.rows.texts)))

    def doubled(job):
        rows = replace(job.rows, texts=job.rows.texts * 2, labels=np.tile(job.rows.labels, 2))
        return Bias(uniform(rows), rows=rows)

    for function in (reordered, doubled):
        assert train(source(function), reviews(600, 1.0), epochs=3).metrics["dev"]["accuracy"] > 0.95
    with pytest.raises(InputError, match="a text and one of the table's labels"):
        train(source(lambda job: Bias(uniform(job.rows), rows=replace(job.rows, texts=job.rows.texts * 2))))


def test_the_texts_are_there_during_training(train):
    seen = []

    class Reading(Debiased):
        def __init__(self, job, bias):
            super().__init__(job, bias)
            self.job = job

        def forward(self, step):
            seen.append(len(self.job.rows.texts))
            return super().forward(step)

    train(Reading)
    assert set(seen) == {180}


@pytest.mark.parametrize("fast_path", [True, False])
def test_the_encoder_can_be_frozen_and_unfrozen(train, fast_path):
    def frozen_until(last):
        class Frozen(Objective):
            def before_epoch(self, epoch, classifier):
                classifier.model.base_model.requires_grad_(epoch > last)
                return {}

        return weights(train(Frozen, fast_path=fast_path))

    never, late = frozen_until(9), frozen_until(0)
    start = weights(train(Objective, lr=1e-30))
    assert {name for name in start if not start[name].allclose(never[name], atol=1e-12)} == {
        "classifier.weight",
        "classifier.bias",
    }
    assert not late[name := "bert.embeddings.word_embeddings.weight"].equal(start[name])


class Table(Source):
    def __init__(self, logits):
        self.logits = logits

    def __call__(self, job):
        return Bias(self.logits[: len(job.rows.labels)])


def test_a_study_keeps_methods_that_share_a_name(tmp_path, table, quick):
    first = np.zeros((2000, 2))
    second = first.copy()
    second[10:100, 0] = 5  # where `repr` does not show it
    methods = [Method(Table(logits), OBJECTIVES["poe"]) for logits in (first, second, first)]
    study = unshortcut.compare(table, out=tmp_path, methods=methods, seeds=1, **quick)
    rows = [row for row in study["tables"][0]["methods"] if row["runs"]]
    assert [row["method"] for row in rows] == ["plain", "Table-ProductOfExperts", "Table-ProductOfExperts (2)"]
    assert not same_weights(*(tmp_path / row["runs"][0] for row in rows[1:]))


def test_a_sources_own_rows_get_their_origins_logits_where_made_rows_follow_the_real_ones():
    real = examples_of(reviews(4))
    rows = real.take(np.array([0, 1, 2, 3, 1, 0]))
    logits = torch.arange(12.0).view(6, 2)
    job = SimpleNamespace(rows=rows, labels=torch.zeros(6))
    bias, _ = Bias(logits, rows=real.take(np.array([3, 2, 0]))).checked(job)
    assert bias.logits.tolist() == logits[[3, 2, 0]].tolist()
