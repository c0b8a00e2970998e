"""The kernels that replace torch's own where they are faster on a CPU, against stock transformers in fp32."""

import numpy as np
import pytest
import torch

from tests.helpers import NO_DROPOUT
from tests.models.test_fast_path import DEBERTA, gradients, loaded, stock_logits
from unshortcut.models import attention, prepacked

SHARP = {"initializer_range": 0.15}  # so that attention is far from uniform
GROUPED = SHARP | {"num_attention_heads": 4, "num_key_value_heads": 2}


def distance(ours, theirs):
    return float((ours - theirs).detach().norm() / theirs.detach().norm())


def flat(by_name):
    return torch.cat([own.flatten() for own in by_name.values()])


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("bert", SHARP | NO_DROPOUT),
        ("modernbert", SHARP | {"local_attention": 8, "classifier_pooling": "mean"}),
        ("llama", GROUPED),
        ("mistral", GROUPED | {"sliding_window": 4}),
        ("gpt2", SHARP | {"scale_attn_by_inverse_layer_idx": True, "attn_pdrop": 0, "resid_pdrop": 0, "embd_pdrop": 0}),
    ],
)
def test_unfused_attention_in_bf16_gives_the_stock_logits_and_gradients(encoders, monkeypatch, kind, config):
    classifier, tokens, texts = loaded(encoders(kind, **config))
    assert classifier.train().path == "fast"
    with monkeypatch.context() as patch:
        patch.delattr(torch.nn.functional, "scaled_dot_product_attention")
        ours = classifier.head(classifier(tokens, np.arange(len(tokens)), "bf16"))
    assert classifier.model.config._attn_implementation == "sdpa"
    theirs = stock_logits(classifier, texts)
    assert 0 < distance(ours, theirs) < 0.03
    assert distance(flat(gradients(classifier, ours)), flat(gradients(classifier, theirs))) < 0.05


def test_long_rows_and_fp32_keep_the_fused_kernel():
    assert not attention.is_faster_unfused(100)
    with torch.autocast("cpu", torch.bfloat16):
        assert attention.is_faster_unfused(100) and not attention.is_faster_unfused(2000)


@torch.no_grad()
def test_each_precision_has_its_own_prepacked_weights(encoders):
    classifier, tokens, texts = loaded(encoders(hidden_size=384, initializer_range=0.03))
    if not prepacked.for_inference(classifier.architecture, "bf16"):
        pytest.skip("needs oneDNN with bf16")
    theirs, rows = stock_logits(classifier, texts), np.tile(np.arange(len(tokens)), 12)
    classifier.freeze_for_scoring().architecture.layers[0].ffn_out.forward = None
    rounded, exact = (classifier.logits(tokens.take(rows), precision=name) for name in ("bf16", "fp32"))
    assert distance(exact, theirs[rows]) < 1e-4 < distance(rounded, theirs[rows]) < 0.03


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize(("kind", "config"), [("deberta-v2", DEBERTA), ("modernbert", {}), ("llama", GROUPED)])
def test_stock_modules_score_alike_with_onednn(encoders, monkeypatch, kind, config):
    classifier, tokens, texts = loaded(encoders(kind, **config))
    monkeypatch.setattr(prepacked, "_may_gain", lambda device, width: True)
    monkeypatch.setattr(prepacked, "_fastest_fp32_kernel", lambda: prepacked._with_onednn)
    ours, theirs = classifier.logits(tokens), stock_logits(classifier, texts)
    assert isinstance(prepacked.faster_products(ours.device, 32), torch.overrides.TorchFunctionMode)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
