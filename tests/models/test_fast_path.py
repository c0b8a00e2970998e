import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import NO_DROPOUT, examples_of, pairs
from unshortcut.config import TINY_MODEL
from unshortcut.models import attention, packed, prepacked
from unshortcut.models.bins import pack
from unshortcut.models.dropout import dropout
from unshortcut.models.hardware import Hardware
from unshortcut.models.loading import load_encoder
from unshortcut.models.prepacked import for_inference
from unshortcut.models.stock import split_by_length
from unshortcut.models.tokens import tokenize

CPU = Hardware(torch.device("cpu"))
DEBERTA = {"relative_attention": True, "position_buckets": 64, "pos_att_type": ["p2c", "c2p"], "share_att_key": True}


def loaded(name, hardware=CPU):
    classifier = load_encoder(name, "abc", hardware, 0)
    rows = examples_of(pairs(20))
    texts, seconds = [*rows.texts, "a <pad> b", ""], [*rows.pairs, "c", ""]
    return classifier, tokenize(classifier.tokenizer, texts, seconds), (texts, seconds)


def stock_logits(classifier, texts):
    return classifier.model(**classifier.tokenizer(*texts, padding=True, return_tensors="pt")).logits


def gradients(classifier, logits):
    classifier.zero_grad()
    torch.nn.functional.cross_entropy(logits, torch.arange(len(logits)) % 3).backward()
    return {name: weight.grad.clone() for name, weight in classifier.named_parameters() if weight.requires_grad}


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "camembert", "distilbert", TINY_MODEL])
@pytest.mark.parametrize("training", [False, True])
def test_forward_and_backward_equal_stock_transformers(encoders, monkeypatch, kind, training):
    classifier, tokens, texts = loaded(kind if "/" in kind else encoders(kind))
    assert classifier.path == "fast"
    for module in (packed, attention):  # in training, this keeps our own attention in use
        monkeypatch.setattr(module, "dropout", lambda x, share: x)
    ours = classifier.head(packed.encode(classifier.architecture, tokens, np.arange(len(tokens)), CPU, training))
    theirs = stock_logits(classifier, texts)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(gradients(classifier, ours), gradients(classifier, theirs), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("kind", ["roberta", "distilbert", TINY_MODEL])
def test_scoring_equals_stock_transformers(encoders, kind):
    classifier, tokens, texts = loaded(kind if "/" in kind else encoders(kind))
    theirs = stock_logits(classifier, texts)
    torch.testing.assert_close(classifier.logits(tokens), theirs, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "config", "path"),
    [
        ("deberta-v2", DEBERTA | NO_DROPOUT | {"position_biased_input": False}, "fast"),
        ("deberta-v2", DEBERTA | NO_DROPOUT | {"position_buckets": 8}, "fast"),
        ("modernbert", {"local_attention": 8, "classifier_pooling": "mean"}, "fast"),
        ("modernbert", {"local_attention": 8, "classifier_pooling": "cls"}, "fast"),
        ("electra", NO_DROPOUT, "stock"),  # whose batches are split by length
    ],
)
def test_training_through_the_stock_modules_equals_one_padded_batch(encoders, monkeypatch, kind, config, path):
    monkeypatch.setattr("unshortcut.models.stock._PASS_OVERHEAD", 10)
    classifier, tokens, texts = loaded(encoders(kind, **config))
    assert classifier.train().path == path
    ours = classifier.head(classifier(tokens, np.arange(len(tokens))))
    theirs = stock_logits(classifier, texts)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(gradients(classifier, ours), gradients(classifier, theirs), atol=1e-5, rtol=1e-3)


def test_the_fast_path_keeps_a_forward_that_another_library_has_wrapped(encoders):
    classifier, tokens, _ = loaded(encoders("modernbert"))
    body, calls, stock = classifier.model.base_model, [], classifier.model.base_model.forward
    body.forward = wrapped = lambda *given, **options: calls.append(1) or stock(*given, **options)
    classifier.logits(tokens)
    assert classifier.path == "fast" and calls and body.forward is wrapped


def test_a_fast_path_that_is_wrong_only_in_half_precision_is_not_taken(encoders, monkeypatch):
    def encode(*given):
        return packed.encode(*given) * (2 if torch.is_autocast_enabled("cpu") else 1)

    monkeypatch.setattr("unshortcut.models.classifier.encode", encode)
    assert [loaded(encoders(), Hardware(CPU.device, each))[0].path for each in ("fp32", "bf16")] == ["fast", "stock"]


@pytest.mark.parametrize("activation", ["gelu", "gelu_new"])
@pytest.mark.parametrize("product", [prepacked._with_mkl, prepacked._with_onednn])
def test_prepacked_weights_give_the_stock_logits(encoders, monkeypatch, activation, product):
    monkeypatch.setattr(prepacked, "_fastest_fp32_kernel", lambda: product)
    classifier, tokens, texts = loaded(encoders(hidden_size=384, hidden_act=activation, initializer_range=0.03))
    with torch.no_grad():
        if not for_inference(classifier.architecture):
            pytest.skip("needs oneDNN and MKL on x86")
    theirs = stock_logits(classifier, texts)
    assert tokens.lengths.sum() > prepacked.FEWEST_TOKENS
    torch.testing.assert_close(classifier.logits(tokens), theirs, atol=1e-5, rtol=1e-4)
    classifier.architecture.layers[0].ffn_out.weight.data *= 3  # as training may
    moved = stock_logits(classifier, texts)
    assert not torch.allclose(moved, theirs, atol=1e-4)
    torch.testing.assert_close(classifier.logits(tokens), moved, atol=1e-5, rtol=1e-4)
    for rows in (np.arange(2), np.arange(len(tokens))):
        found = classifier.freeze_for_scoring().logits(tokens.take(rows))
        torch.testing.assert_close(found, moved[rows], atol=1e-5, rtol=1e-4)


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="needs MKL")
@pytest.mark.parametrize("threads", [1, 3])
@torch.no_grad()
def test_one_layout_serves_any_number_of_tokens_and_threads(threads):
    product, before = prepacked._with_mkl(linear := torch.nn.Linear(384, 400), False), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for x in (torch.randn(size, 384) for size in (1, 2, 17, 255, 2048, 5001)):
            torch.testing.assert_close(product(x), linear(x), atol=1e-5, rtol=1e-4)
    finally:
        torch.set_num_threads(before)


@given(st.lists(st.integers(1, 300), min_size=1, max_size=40), st.integers(0, 200))
def test_a_split_by_length_has_every_row_and_pays_for_itself(lengths, overhead):
    groups = split_by_length(np.arange(len(lengths)), lengths := np.array(lengths), overhead)
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    assert sum(len(rows) * lengths[rows].max() + overhead for rows in groups) <= len(lengths) * lengths.max() + overhead


def test_bf16_is_within_its_rounding():
    classifier, tokens, _ = loaded(TINY_MODEL)
    exact, rounded = (classifier.features(tokens, None, precision) for precision in ("fp32", "bf16"))
    assert 0 < (exact - rounded).norm() / exact.norm() < 0.03


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("electra", {}),
        ("deberta-v2", {}),
        ("deberta-v2", DEBERTA | {"conv_kernel_size": 3}),
        ("bert", {"is_decoder": True}),
    ],
)
def test_other_architectures_fall_back_to_the_stock_pass(encoders, kind, config):
    classifier, tokens, texts = loaded(encoders(kind, **config))
    assert classifier.path == "stock"
    theirs = stock_logits(classifier, texts)
    torch.testing.assert_close(classifier.logits(tokens), theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("kind", "config"), [("bert", {}), ("deberta-v2", DEBERTA)])
def test_dropout_disturbs_h_as_much_as_stock_dropout(encoders, kind, config):
    classifier, tokens, _ = loaded(encoders(kind, **config))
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
