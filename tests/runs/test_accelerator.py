import numpy as np
import pytest
import torch

import unshortcut
from tests.helpers import NO_DROPOUT, pairs, parts_of, prepared, reviews
from unshortcut.methods.ci_snlu.retrospection import update_g

DEVICES = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's mps")),
]
pytestmark = pytest.mark.parametrize("device", DEVICES)


def test_a_run_learns_what_it_does_on_the_cpu(tmp_path, ci_snlu, encoders, device):
    settings = ci_snlu | {"model": encoders(**NO_DROPOUT)}
    cpu = unshortcut.train(reviews(200), out=tmp_path / "cpu", device="cpu", **settings)
    for precision in ("fp32", "auto"):
        run = unshortcut.train(
            reviews(200), out=tmp_path / precision, device=device, **settings | {"precision": precision}
        )
        assert run.record["hardware"]["path"] == "fast"
        assert run.record["epochs"][0]["loss"] == pytest.approx(cpu.record["epochs"][0]["loss"], rel=0.1)


@pytest.mark.parametrize("kind", ["bert", "llama"])
def test_gradient_checkpointing_in_half_precision_learns_the_same(tmp_path, quick, encoders, kind, device):
    """The second pass must choose the attention kernel that the first did."""
    settings = quick | {"model": encoders(kind, **NO_DROPOUT), "method": "plain", "precision": "bf16", "device": device}
    usual = unshortcut.train(reviews(200), out=tmp_path / "usual", **settings)
    saving = unshortcut.train(reviews(200), out=tmp_path / "saving", gradient_checkpointing=True, **settings)
    assert saving.record["epochs"][0]["loss"] == pytest.approx(usual.record["epochs"][0]["loss"], rel=0.02)


def test_answers_repair_a_model_on_its_traffic(tmp_path, leaning, device):
    traffic = reviews(500, 0.1, 7)
    settings = {"lr": 3e-3, "word_model": "none", "trained_on": reviews(1200, 0.95), "device": device}
    run = unshortcut.repair(leaning, [row["text"] for row in traffic], answers=traffic[:100], out=tmp_path, **settings)
    result = run.evaluate(reviews(300, 0.1, 8), baseline=leaning)[0]
    assert result["accuracy"] > result["baseline"]["accuracy"] + 0.3


def test_the_fast_path_equals_the_stock_one(tmp_path, ci_snlu, device):
    model, examples, _ = parts_of(prepared(tmp_path, pairs(40), **ci_snlu, device=device))
    tokens, rows = model.tokenize(examples), np.arange(40)
    torch.testing.assert_close(model(tokens, rows), model.stock.features(tokens, rows), atol=1e-4, rtol=1e-3)


def test_pair_search_finds_what_it_does_on_the_cpu(device):
    torch.manual_seed(0)
    rows = (torch.randn(3000, 16).sign(), torch.randint(3, (3000,)), torch.randint(3, (3000,)), torch.rand(3000) < 0.8)
    ours, theirs = torch.zeros(3000, 16, device=device), torch.zeros(3000, 16)
    counts = update_g(ours, *(part.to(device) for part in rows), tau=0.6, alpha=0.5)
    assert counts.cpu().equal(update_g(theirs, *rows, tau=0.6, alpha=0.5))
    torch.testing.assert_close(ours.cpu(), theirs)
