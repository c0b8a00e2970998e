import threading
import time

import numpy as np
import pytest
import torch

import unshortcut
from tests.helpers import pairs, same_weights
from tests.models.test_fast_path import gradients, loaded, stock_logits
from unshortcut.models import attention, block_mask, threads
from unshortcut.models.dropout import dropout


@pytest.fixture(autouse=True, scope="module")
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def callers(monkeypatch):
    """The threads that compute attention."""
    found, masked = set(), attention.masked
    monkeypatch.setattr(attention, "masked", lambda *given: found.add(threading.current_thread()) or masked(*given))
    return found


@pytest.fixture
def halved(monkeypatch):
    """The number of parts of each batch. Even a small decoder trains in halves, however unequal."""
    counts, concatenated = [], threads.concatenated
    monkeypatch.setattr(block_mask, "_NARROWEST_HALVED", 0)
    monkeypatch.setattr(block_mask, "_LARGEST_HALF", np.inf)
    monkeypatch.setattr(threads, "concatenated", lambda *given: counts.append(len(given[0])) or concatenated(*given))
    return counts


@pytest.mark.parametrize("kind", [kind for kind in block_mask.PACKINGS if kind != "deberta-v2"])
def test_halves_of_the_bins_give_the_logits_and_gradients_of_stock_transformers(encoders, halved, kind):
    configs = {"modernbert": {"local_attention": 8}, "gpt2": {"attn_pdrop": 0, "resid_pdrop": 0, "embd_pdrop": 0}}
    usual = {"num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 512}  # so that no row is cut
    model, tokens, texts = loaded(encoders(kind, **configs.get(kind, usual)))
    model.add_adapters(2)
    for name, weight in model.named_parameters():
        if "lora_B" in name:  # at zero, it would hide the gradients of the other factor
            torch.nn.init.normal_(weight, std=0.1)
    ours, theirs = model.head(model.train()(tokens, np.arange(len(tokens)))), stock_logits(model, texts)
    assert halved[-1] == 2
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(gradients(model, ours), gradients(model, theirs), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(("config", "parts"), [({"attn_pdrop": 0}, 2), ({}, 1)])
def test_a_decoder_with_dropout_repeats_exactly(tmp_path, quick, encoders, halved, config, parts):
    settings = quick | {"lora": 2, "method": "plain", "epochs": 1, "model": encoders("gpt2", **config)}
    first, second = (unshortcut.train(pairs(120), out=tmp_path / name, **settings).path for name in "ab")
    assert same_weights(first, second) and max(halved) == parts


def test_scoring_two_batches_at_once_gives_the_stock_logits(encoders, callers):
    model, tokens, texts = loaded(encoders(hidden_size=384, initializer_range=0.03))
    rows = np.tile(np.arange(len(tokens)), 12)
    callers.clear()
    ours = model.logits(tokens.take(rows))
    assert callers and threading.current_thread() not in callers
    torch.testing.assert_close(ours, stock_logits(model, texts)[rows], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("size", [1000, 2**22 + 1])  # the larger is not cut from the stored draws
def test_each_half_has_its_own_dropout_whichever_starts_first(size):
    def masks(delays):
        torch.manual_seed(0)
        jobs = [lambda delay=delay: time.sleep(delay) or dropout(torch.ones(1, size), 0.5) for delay in delays]
        return threads.concatenated(jobs, [])

    first, second = masks([0, 0.1]), masks([0.1, 0])
    assert first.equal(second) and (first[0] == first[1]).float().mean() == pytest.approx(0.5, abs=0.06)


def test_a_loss_can_differentiate_twice():
    def joined(weight, x):
        return threads.concatenated([lambda: (x[:2] @ weight).sin(), lambda: (x[2:] @ weight).exp()], [weight, x])

    random = torch.Generator().manual_seed(0)
    inputs = [torch.randn(size, 2, dtype=torch.float64, generator=random, requires_grad=True) for size in (2, 3)]
    assert torch.autograd.gradcheck(joined, inputs) and torch.autograd.gradgradcheck(joined, inputs)


def test_workers_have_half_of_the_threads_and_the_callers_gradient_mode():
    with torch.no_grad():
        found = list(threads.two_at_a_time(lambda at: (at, torch.get_num_threads(), torch.is_grad_enabled()), range(9)))
    assert found == [(at, 1, False) for at in range(9)] and torch.get_num_threads() == 2


def test_an_error_leaves_the_remaining_work_undone():
    items = iter(range(1000))
    with pytest.raises(ZeroDivisionError):
        list(threads.two_at_a_time(lambda at: 1 / at, items))
    assert next(items) < 10
