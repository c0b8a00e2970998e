import pytest
import torch
import transformers

import unshortcut
from tests.helpers import reviews, same_weights, weights
from tests.runs.test_multi_label import tickets
from unshortcut.methods.baselines import wise_ft

ROWS = reviews(400)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, quick):
    return unshortcut.train(ROWS, out=tmp_path_factory.mktemp("plain"), method="plain", **quick)


@pytest.fixture
def at_any_cost(monkeypatch):
    monkeypatch.setattr(wise_ft, "_MOST_COST", dict.fromkeys(wise_ft._MOST_COST, 1))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (ROWS, {}),
        (ROWS, {"lora": 4, "epochs": 4, "lr": 1e-2}),
        (tickets(400), {"epochs": 4, "lr": 3e-3, "batch_size": 16}),
    ],
    ids=["classes", "lora", "multi-label"],
)
def test_the_body_lies_halfway_and_the_baseline_is_the_plain_model(tmp_path, at_any_cost, quick, rows, options):
    plain = unshortcut.train(rows, out=tmp_path / "plain", method="plain", **quick | options)
    run = unshortcut.train(rows, out=tmp_path / "run", method="wise-ft", baseline=True, **quick | options)
    assert run.record["diagnostics"]["weight_share"] == 0.5 and run.metrics["dev"]["auroc"] > 0.8
    assert run.metrics["dev"]["accuracy"] > 0.8
    ours, trained = weights(run), weights(plain)
    for name, pretrained in transformers.AutoModel.from_pretrained(quick["model"]).named_parameters():
        torch.testing.assert_close(ours[f"bert.{name}"], (pretrained.data + trained[f"bert.{name}"]) / 2)
    baseline = transformers.AutoModelForSequenceClassification.from_pretrained(run.path / "baseline_model")
    assert all(weight.equal(trained[name]) for name, weight in baseline.named_parameters())
    assert run.record["baseline_metrics"]["dev"]["macro_f1"] == plain.metrics["dev"]["macro_f1"]


def test_a_repair_averages_the_head_too(tmp_path, at_any_cost, plain):
    rows = reviews(200, seed=1)
    whole, half = (unshortcut.repair(plain, rows, out=tmp_path / name, method=name) for name in ("plain", "wise-ft"))
    assert not same_weights(whole, plain)
    for name, weight in weights(half).items():
        torch.testing.assert_close(weight, (weights(plain)[name] + weights(whole)[name]) / 2)


def test_it_stays_plain_where_dev_shows_a_cost(tmp_path, monkeypatch, quick, plain):
    monkeypatch.setattr(wise_ft, "_refit_head", lambda job: job.model.head.weight.zero_())
    run = unshortcut.train(ROWS, out=tmp_path, method="wise-ft", **quick)
    assert run.record["diagnostics"]["weight_share"] == 1 and same_weights(run, plain)
