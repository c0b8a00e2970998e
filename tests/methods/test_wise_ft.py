import pytest
import torch
import transformers

import unshortcut
from tests.helpers import reviews, same_weights, weights
from unshortcut.methods.baselines import wise_ft

ROWS = reviews(400)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, quick):
    return unshortcut.train(ROWS, out=tmp_path_factory.mktemp("plain"), method="plain", **quick)


def test_the_body_lies_halfway_and_the_baseline_is_the_plain_model(tmp_path, monkeypatch, quick, plain):
    monkeypatch.setattr(wise_ft, "_MOST_COST", dict.fromkeys(wise_ft._MOST_COST, 1))
    run = unshortcut.train(ROWS, out=tmp_path, method="wise-ft", baseline=True, **quick)
    assert run.record["diagnostics"]["weight_share"] == 0.5 and run.metrics["dev"]["accuracy"] > 0.8
    ours, trained = weights(run), weights(plain)
    for name, pretrained in transformers.AutoModel.from_pretrained(quick["model"]).named_parameters():
        torch.testing.assert_close(ours[f"bert.{name}"], (pretrained.data + trained[f"bert.{name}"]) / 2)
    baseline = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "baseline_model")
    assert all(weight.equal(trained[name]) for name, weight in baseline.named_parameters())


def test_it_stays_plain_where_dev_shows_a_cost(tmp_path, monkeypatch, quick, plain):
    monkeypatch.setattr(wise_ft, "_refit_head", lambda job: job.model.head.weight.zero_())
    run = unshortcut.train(ROWS, out=tmp_path, method="wise-ft", **quick)
    assert run.record["diagnostics"]["weight_share"] == 1 and same_weights(run, plain)
