import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import examples_of, pairs
from unshortcut.config import TINY_MODEL
from unshortcut.models import packed
from unshortcut.models.hardware import Hardware
from unshortcut.models.loading import load_encoder
from unshortcut.models.packed import dropout, pack
from unshortcut.models.tokens import tokenize

CPU = Hardware(torch.device("cpu"))


def loaded(name, hardware=CPU):
    classifier = load_encoder(name, "abc", hardware, 0)
    rows = examples_of(pairs(20))
    texts, seconds = [*rows.texts, "a <pad> b", ""], [*rows.pairs, "c", ""]
    return classifier, tokenize(classifier.tokenizer, texts, seconds), (texts, seconds)


def gradients(classifier, logits):
    classifier.zero_grad()
    torch.nn.functional.cross_entropy(logits, torch.arange(len(logits)) % 3).backward()
    return {name: weight.grad.clone() for name, weight in classifier.named_parameters()}


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "camembert", "distilbert", TINY_MODEL])
@pytest.mark.parametrize("training", [False, True])
def test_forward_and_backward_equal_stock_transformers(encoders, monkeypatch, kind, training):
    classifier, tokens, texts = loaded(kind if "/" in kind else encoders(kind))
    assert classifier.path == "fast"
    monkeypatch.setattr(packed, "dropout", lambda x, share: x)  # in training, this keeps our own attention in use
    ours = classifier.head(packed.encode(classifier.architecture, tokens, np.arange(len(tokens)), CPU, training))
    theirs = classifier.model(**classifier.tokenizer(*texts, padding=True, return_tensors="pt")).logits
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(gradients(classifier, ours), gradients(classifier, theirs), atol=1e-5, rtol=1e-3)


def test_bf16_is_within_its_rounding():
    classifier, tokens, _ = loaded(TINY_MODEL)
    exact, rounded = (classifier.features(tokens, None, precision) for precision in ("fp32", "bf16"))
    assert 0 < (exact - rounded).norm() / exact.norm() < 0.03


@pytest.mark.parametrize(
    ("kind", "config"), [("electra", {}), ("modernbert", {}), ("deberta-v2", {}), ("bert", {"is_decoder": True})]
)
def test_other_architectures_fall_back_to_the_stock_pass(encoders, kind, config):
    classifier, tokens, texts = loaded(encoders(kind, **config))
    assert classifier.path == "stock"
    theirs = classifier.model(**classifier.tokenizer(*texts, padding=True, return_tensors="pt")).logits
    torch.testing.assert_close(classifier.logits(tokens), theirs, atol=1e-4, rtol=1e-4)


def test_dropout_disturbs_h_as_much_as_stock_dropout(encoders):
    classifier, tokens, _ = loaded(encoders())
    rows = np.arange(len(tokens))
    with torch.no_grad():
        classifier.train()
        ours, theirs = (
            torch.stack([way(tokens, rows) for _ in range(60)]).var(0).mean()
            for way in (classifier, classifier.stock.features)
        )
    assert ours.item() == pytest.approx(theirs.item(), rel=0.06)


def test_dropout_masks_are_fair_and_independent():
    torch.manual_seed(0)
    first, second = (dropout(torch.ones(200_000), 0.1) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.001)


@given(st.lists(st.integers(1, 70), min_size=1, max_size=40), st.sampled_from([1, 8, 32]))
def test_packed_rows_neither_overlap_nor_cross_bins(lengths, step):
    starts, bins, width = pack(np.array(lengths), step)
    places = [start + at for start, length in zip(starts, lengths, strict=True) for at in range(length)]
    assert len(set(places)) == sum(lengths) and max(places) < bins * width and width % step == 0
    assert all(start // width == (start + length - 1) // width for start, length in zip(starts, lengths, strict=True))
