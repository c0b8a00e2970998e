"""Decoders, LoRA and the settings that save memory, against stock transformers."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import unshortcut
from tests.helpers import NO_DROPOUT, pairs, reviews, same_weights, weights
from unshortcut.config import TINY_MODEL, HardwareConfig, TrainConfig
from unshortcut.errors import Interrupted
from unshortcut.models import loading, tokens
from unshortcut.models.hardware import Hardware
from unshortcut.training import storage
from unshortcut.training.loop import Loop

CPU = Hardware(torch.device("cpu"))
TEXTS = ["the lid is great", "poor", "the case is flimsy and the zip is broken", "a <pad>", "it is </s> solid </s>"]
LEARNS = {"epochs": 3, "batch_size": 16, "lr": 5e-3}
LLAMA = {"num_key_value_heads": 2, "pad_token_id": None}


def ours(run, rows):
    return np.array([list(row["probabilities"].values()) for row in unshortcut.predict(run, rows)])


def by_pipeline(run, rows):
    pipeline = transformers.pipeline("text-classification", str(run.path / "model"), device="cpu", top_k=None)
    scores = [{one["label"]: one["score"] for one in row} for row in pipeline(rows, batch_size=4)]
    return np.array([[row[name] for name in run.record["classes"]] for row in scores])


@pytest.mark.parametrize(
    ("kind", "config", "settings"),
    [
        ("llama", LLAMA, {"method": "ci-snlu", "lora": 4, "keep_bias_model": True}),
        ("gpt2", {"pad_token_id": None}, {"method": "plain", "lora": 2, "keep_best": True}),
        ("gpt2", {}, {"method": "ci-snlu"}),
        (None, {}, {"lora": 4, "baseline": True, "method": "plain", "epochs": 2}),
    ],
)
def test_the_result_is_a_stock_checkpoint_with_our_probabilities(tmp_path, encoders, quick, kind, config, settings):
    base = encoders(kind, **config) if kind else TINY_MODEL
    run = unshortcut.train(reviews(600), out=tmp_path, **quick | {"model": base} | LEARNS | settings)
    assert run.record["hardware"]["path"] == "fast" and run.record["epochs"][-1]["loss"] < 0.6
    np.testing.assert_allclose(ours(run, TEXTS), by_pipeline(run, TEXTS), atol=1e-5)
    assert not list(tmp_path.rglob("*adapter*")) and not any("lora" in name for name in weights(run))
    before = transformers.AutoModelForSequenceClassification.from_pretrained(base).state_dict()
    changed = {name for name, weight in weights(run).items() if not weight.equal(before[name])}
    assert any("mlp" in name or "intermediate" in name for name in changed)
    assert any("embed" in name or "wte" in name for name in changed) == ("lora" not in settings)


def test_the_scores_of_a_lora_run_are_those_of_its_merged_checkpoint(tmp_path, quick):
    dev = reviews(80, 0.5, 1)
    run = unshortcut.train(reviews(100), dev=dev, out=tmp_path, method="plain", lora=4, **quick)
    assert run.evaluate(dev)[0]["auroc"] == pytest.approx(run.metrics["dev"]["auroc"], abs=1e-3)


def test_a_real_decoders_tokenizer_pads_and_separates_pairs_once_it_is_saved(tmp_path, quick):
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", padding_side="left")
    tokenizer.pad_token = None
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes))
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "base")
    run = unshortcut.train(pairs(40), out=tmp_path / "run", lora=2, **quick | {"model": tmp_path / "base"})
    saved = transformers.AutoTokenizer.from_pretrained(run.path / "model")
    assert (saved.decode(saved("one", "two").input_ids), saved.chat_template) == ("one<|im_end|>two", None)
    rows = [(row["premise"], row["hypothesis"]) for row in pairs(6, 1)]
    expected = by_pipeline(run, [{"text": text, "text_pair": pair} for text, pair in rows])
    np.testing.assert_allclose(ours(run, rows), expected, atol=1e-5)


def test_lora_resumes_exactly_from_checkpoints_that_hold_only_what_is_trained(tmp_path, monkeypatch, table, ci_snlu):
    settings = ci_snlu | {"lora": 2, "checkpoint_seconds": 0, "cache": False}
    whole, step = unshortcut.train(table, out=tmp_path / "whole", **settings), Loop._step

    def stopping(self, batch):
        if self.stage.name == "main" and self.optimizer.steps == 8:
            raise KeyboardInterrupt
        step(self, batch)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Loop, "_step", stopping)
        unshortcut.train(table, out=tmp_path / "broken", **settings)
    states = [storage.read(path) for path in (tmp_path / "broken" / "resume").glob("*.safetensors")]
    names = {name for state in states for name in state.under("classifier.")}
    assert names and all("lora_" in name or "pooler" in name or "classifier" in name for name in names)
    assert same_weights(unshortcut.train(table, out=tmp_path / "broken", **settings), whole)


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float32])
def test_frozen_weights_stay_in_half_precision_where_that_loses_nothing(tmp_path, encoders, stored):
    folder = shutil.copytree(encoders("llama", **LLAMA), tmp_path / "base")
    transformers.AutoModel.from_pretrained(folder, dtype=stored).save_pretrained(folder)
    model = loading.load_encoder(str(folder), "ab", replace(CPU, precision="bf16"), 0)
    rows, before = tokens.tokenize(model.tokenizer, TEXTS, None), model.fingerprint()
    expected = model.logits(rows)
    loading.for_training(model, TrainConfig(lora=2))
    assert model.model.model.layers[0].mlp.up_proj.base_layer.weight.dtype == stored
    torch.testing.assert_close(model.logits(rows), expected)
    model.head(model(rows, np.arange(5), "bf16")).sum().backward()
    assert model.model.model.layers[0].mlp.up_proj.lora_B["default"].weight.grad.any()
    model.to_stock()
    assert model.fingerprint() == before


@pytest.mark.parametrize(("kind", "config", "lora"), [("bert", NO_DROPOUT, None), ("llama", LLAMA, 2)])
def test_gradient_checkpointing_keeps_less_and_gives_the_same_gradients(encoders, kind, config, lora):
    def trial(checkpointing):
        hardware, kept = replace(CPU, config=HardwareConfig(fast_path=False)), []
        model = loading.load_encoder(encoders(kind, **config), "ab", hardware, 0)
        loading.for_training(model, TrainConfig(lora=lora, gradient_checkpointing=checkpointing))
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
            loss = model.head(model(tokens.tokenize(model.tokenizer, TEXTS, None), np.arange(5))).square().sum()
        loss.backward()
        return sum(kept), [weight.grad for weight in model.parameters() if weight.requires_grad]

    (more, expected), (less, found) = trial(False), trial(True)
    assert less < more / 2
    torch.testing.assert_close(found, expected)


def test_a_decoder_is_repaired_with_lora(tmp_path, encoders):
    settings = {"model": encoders("llama", **LLAMA), "lr": 3e-3, "precision": "fp32"}
    old = unshortcut.train(reviews(700, 0.95), out=tmp_path / "old", method="plain", **settings)
    texts = [row["text"] for row in reviews(400, 0.95, 2)]
    new = unshortcut.repair(old, texts, out=tmp_path / "new", avoid="phone", lora=8, gradient_checkpointing=True)
    before, after = (max(test["flip_rate"] for test in new.record["repair"][when]) for when in ("before", "after"))
    assert after < before / 2
    configs = [json.loads((run.path / "model" / "config.json").read_text()) for run in (old, new)]
    assert configs[0] == configs[1]


@pytest.mark.parametrize(("kind", "config"), [("llama", LLAMA), ("bert", {})])
def test_adapters_give_the_gradients_of_pefts_own_forward(encoders, kind, config):
    model = loading.load_encoder(encoders(kind, **config), "ab", CPU, 0)
    model.add_adapters(4)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trained:
        torch.nn.init.normal_(weight, std=0.1)

    def gradients():
        h = model(tokens.tokenize(model.tokenizer, TEXTS, None), np.arange(5))
        return torch.autograd.grad(model.head(h).square().sum(), trained)

    ours = gradients()
    for layer in (layer for layer in model.modules() if hasattr(layer, "lora_A")):
        del layer.forward
    torch.testing.assert_close(ours, gradients(), atol=1e-5, rtol=1e-4)
