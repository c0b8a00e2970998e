"""CI-sNLU's h as the paper has it: the top layer's first token, in what is still a stock checkpoint."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import unshortcut
from tests.helpers import examples_of, prepared, reviews
from unshortcut.config import TINY_MODEL
from unshortcut.methods.ci_snlu import add
from unshortcut.runs.folder import RunFolder

ROWS = reviews(200)
DEV = reviews(40, seed=1)
TEXTS = [row["text"] for row in ROWS[:20]]


def stock_outputs(folder):
    model = AutoModelForSequenceClassification.from_pretrained(folder).eval()
    batch = AutoTokenizer.from_pretrained(folder)(TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        return model(**batch, output_hidden_states=True)


@pytest.mark.parametrize("fast_path", [True, False])
@pytest.mark.parametrize("kind", ["bert", "roberta", "pretrained"])
def test_h_is_the_first_token_and_the_saved_model_gives_the_same_logits(tmp_path, encoders, kind, fast_path):
    encoder = TINY_MODEL if kind == "pretrained" else encoders(kind)
    model = prepared(tmp_path, ROWS, model=encoder, fast_path=fast_path, precision="fp32").model
    model.read_first_token()
    torch.nn.init.normal_(model.head.weight, std=0.3)
    h = model.features(model.tokenize(examples_of(ROWS[:20])), "")
    logits = model.head(h).detach()
    model.to_stock()
    model.model.save_pretrained(tmp_path / "saved")
    model.tokenizer.save_pretrained(tmp_path / "saved")
    stock = stock_outputs(tmp_path / "saved")
    torch.testing.assert_close(h, stock.hidden_states[-1][:, 0], atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(logits, stock.logits, atol=1e-3, rtol=1e-3)


@pytest.fixture(scope="module")
def first_token_run(tmp_path_factory, ci_snlu):
    out = tmp_path_factory.mktemp("first-token")
    return unshortcut.train(ROWS, dev=DEV, out=out, features="cls", keep_bias_model=True, **ci_snlu)


def test_such_a_checkpoint_can_be_repaired(tmp_path, first_token_run):
    fixed = unshortcut.repair(first_token_run, ROWS, avoid="phone", lr=1e-5, precision="fp32", out=tmp_path)
    before, after = (stock_outputs(run.path / "model").logits.softmax(1) for run in (first_token_run, fixed))
    assert 0 < (before - after).abs().max() < 0.1


def test_the_saved_bias_model_adds_what_it_added_in_the_run(first_token_run):
    during = RunFolder(first_token_run.path).read_predictions()["dev +bias"].probabilities
    rows = unshortcut.predict(first_token_run, DEV, with_bias=True, precision="fp32")
    np.testing.assert_allclose([list(row["probabilities"].values()) for row in rows], during, atol=1e-3)


@pytest.mark.parametrize("reading", ["h+g", "h"])
def test_retrospection_predicts_from_the_features_that_are_named(tmp_path, ci_snlu, monkeypatch, reading):
    seen, retrospect, before_epoch = {}, add.retrospect, add.Add.before_epoch

    def noting_the_head(self, epoch, model):
        seen.update(head=model.head, offset=self.offset)
        return before_epoch(self, epoch, model)

    def noting_the_logits(g, h, logits, *others):
        expected = seen["head"](h + g) + seen["offset"] if reading == "h+g" else seen["head"](h)
        seen.update(logits=logits.numpy(), expected=expected.numpy(), g=g.abs().max())
        return retrospect(g, h, logits, *others)

    monkeypatch.setattr(add.Add, "before_epoch", noting_the_head)
    monkeypatch.setattr(add, "retrospect", noting_the_logits)
    unshortcut.train(ROWS, out=tmp_path, as_published=True, confidence_from=reading, **ci_snlu)
    assert seen["g"] > 0.1
    np.testing.assert_allclose(seen["logits"], seen["expected"], atol=1e-4)
