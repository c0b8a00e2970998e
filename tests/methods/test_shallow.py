import random
from dataclasses import replace

import pytest
import torch

from tests.helpers import examples_of, pairs, prepared
from unshortcut import log
from unshortcut.methods.ci_snlu import sizing
from unshortcut.methods.ci_snlu.shallow import Shallow
from unshortcut.methods.recipes import _reported
from unshortcut.methods.settings import RunSettings


def tagged(count, agreement):
    draw = random.Random(0)
    tags = [at % 2 if draw.random() < agreement else 1 - at % 2 for at in range(count)]
    return [{"text": f"the film is {('good', 'poor')[tag]}", "label": at % 2} for at, tag in enumerate(tags)]


@pytest.mark.parametrize(
    ("ladder", "expected"),
    [
        ({250: (0.4, 0.4), 500: (0.5, 0.5), 1000: (0.55, 0.58), 2000: (0.61, 0.6)}, 2000),
        ({250: (0.4, 0.4), 500: (0.5, 0.5), 1000: (0.63, 0.6)}, 500),  # it has learned the task
        ({250: (0.4, 0.4), 500: (0.5, 0.56)}, 250),  # it is overconfident
        ({250: (0.9, 0.9)}, 125),
    ],
)
def test_the_size_is_the_last_before_the_model_stops_being_shallow(ladder, expected):
    def scores_at(size):
        return dict(zip(("accuracy", "mean_confidence"), ladder.pop(size), strict=True))

    assert sizing.largest_shallow_size(2000, 0.6, scores_at) == expected
    assert not ladder


def test_a_small_table_has_one_size_to_choose():
    assert sizing.largest_shallow_size(40, 0.6, {}.__getitem__) == 40


def test_surface_accuracy_is_that_of_the_only_cue():
    rows = tagged(600, 0.8)
    agreeing = sum(row["text"].endswith("poor") == row["label"] for row in rows) / len(rows)
    assert sizing.surface_accuracy(examples_of(rows)) == pytest.approx(agreeing)


@pytest.mark.parametrize(("surface", "warned", "rows"), [(1.0, False, 128), (0.6, True, 32)])
def test_a_shallow_model_beyond_the_surface_is_reported_and_can_be_cut(
    tmp_path, quick, monkeypatch, surface, warned, rows
):
    monkeypatch.setattr(sizing, "surface_accuracy", lambda train: surface)
    settings = quick | {"shallow_rows": 128, "shallow_epochs": 12, "as_published": True}
    job = prepared(tmp_path, tagged(200, 1.0), **settings)
    with log.reporting(quiet=True):
        assert len(Shallow()(job).seen) == 128
        warnings = log.warnings_so_far()
    assert any("size_shallow=True" in each for each in warnings) == warned
    sized = Shallow()(replace(job, settings=replace(job.settings, size_shallow=True)))
    assert (sized.notes["shallow_rows"], len(sized.seen)) == (rows, rows)
    assert sized.logits.equal(Shallow()(replace(job, settings=replace(job.settings, shallow_rows=rows))).logits)


@pytest.mark.parametrize(("confidence", "warned"), [(0.62, False), (0.64, True)])
def test_an_overconfident_shallow_model_is_reported_with_the_setting_that_sizes_it(confidence, warned):
    scores = {"accuracy": 0.53, "mean_confidence": confidence, "majority": 0.34, "share_above_0.9": 0, "unseen_rows": 9}
    with log.reporting(quiet=True):
        _reported(scores, Shallow(), RunSettings())
        warnings = log.warnings_so_far()
    assert any("overconfident" in each and "size_shallow=True" in each for each in warnings) == warned


@pytest.mark.parametrize(
    ("settings", "advice"),
    [({"size_shallow": True}, "Try `calibrate=True`. Change"), ({"size_shallow": True, "calibrate": True}, "Change")],
)
def test_a_setting_that_is_already_on_is_not_suggested(settings, advice):
    scores = {"accuracy": 0.4, "mean_confidence": 0.6, "majority": 0.34, "share_above_0.9": 0, "unseen_rows": 9}
    with log.reporting(quiet=True):
        _reported(scores, Shallow(), RunSettings(**settings))
        warnings = log.warnings_so_far()
    assert f"can cost accuracy. {advice}" in warnings[0]


def test_a_trained_head_reads_the_shallow_logits_from_the_shortest_features(tmp_path, quick):
    bias = Shallow()(prepared(tmp_path, pairs(90), **quick))
    torch.manual_seed(0)
    head = torch.nn.Linear(48, 3)
    found = bias.read_by(head).features
    torch.testing.assert_close(found.g @ head.weight.T + found.intercept, bias.logits)
    shortest = torch.linalg.lstsq(head.weight.detach(), (bias.logits - found.intercept).T, driver="gelsd").solution
    torch.testing.assert_close(found.g, shortest.T)


def test_with_spare_rows_the_shallow_model_sees_none_of_the_main_models(tmp_path, quick):
    job = prepared(tmp_path, tagged(100, 1.0), **quick | {"shallow_epochs": 20})
    bias = Shallow().with_spare_rows(examples_of(tagged(100, 0.0)))(job)
    assert len(bias.unseen) == 100
    assert bias.scores(job.rows.labels)["accuracy"] == 0  # the spare rows say the opposite
