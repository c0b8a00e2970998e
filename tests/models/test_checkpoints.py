"""Other people's checkpoints, as tiny models of real architectures, against the stock model on one row at a time."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import unshortcut
from tests.helpers import pairs, reviews, weights
from unshortcut import InputError, UnshortcutError
from unshortcut.config import TINY_MODEL
from unshortcut.models import loading, tokens
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import Hardware

CPU = Hardware(torch.device("cpu"))
TEXTS = ["the lid is great", "poor", "the </s> case is </s> flimsy and the zip is broken", "it is solid", "a <pad>"]
SIZES = {
    "bart": {
        "encoder_layers": 1,
        "decoder_layers": 1,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    },
    "t5": {"d_kv": 8, "d_ff": 32, "decoder_start_token_id": 1, "eos_token_id": 2},
    "xlnet": {"d_head": 16, "d_inner": 32, "max_position_embeddings": None},
    "qwen2": {"vocab_size": 400, "num_key_value_heads": 2, "pad_token_id": None},
    "gpt2": {"pad_token_id": None},
    "albert": {"embedding_size": 16},
}


@pytest.fixture
def classifier(tmp_path, encoders):
    """Saves a random classifier, and gives its folder."""

    def save(kind="bert", labels=2, **changes):
        folder = shutil.copytree(encoders(kind, **SIZES.get(kind, {})), tmp_path / kind)
        torch.manual_seed(0)
        AutoModelForSequenceClassification.from_pretrained(folder, num_labels=labels).save_pretrained(folder)
        edit(folder / "config.json", **changes)
        return folder

    return save


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@torch.no_grad()
def stock_logits(folder, texts=TEXTS, **options):
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    rows = (row if isinstance(row, tuple) else (row,) for row in texts)
    return torch.cat([model(**tokenizer(*row, return_tensors="pt", **options)).logits for row in rows])


def probabilities(folder, texts=TEXTS):
    return torch.tensor([list(row["probabilities"].values()) for row in unshortcut.predict(folder, texts)])


@pytest.mark.parametrize("kind", ["xlnet", "bart", "t5", "fnet", "gpt2", "qwen2", "deberta-v2", "modernbert"])
def test_each_row_gets_what_the_stock_model_gives_it_alone(classifier, kind):
    folder = classifier(kind, labels=3)
    torch.testing.assert_close(probabilities(folder), stock_logits(folder).softmax(1), atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", ["xlnet", "bart"])
def test_training_keeps_rows_in_order_whatever_the_batches(tmp_path, classifier, quick, kind):
    model = loading.load_encoder(folder := str(classifier(kind, 3)), ["LABEL_0", "LABEL_1", "LABEL_2"], CPU, 0)
    found = model.head(model(tokens.tokenize(model.tokenizer, TEXTS, None), torch.arange(5).numpy()))
    torch.testing.assert_close(found, stock_logits(folder), atol=1e-5, rtol=0)
    rows = [row | {"text": row["text"] + " </s>" * (at % 3)} for at, row in enumerate(reviews(40))]
    settings = quick | {
        "model": folder,
        "epochs": 1,
        "method": "ltgr" if kind == "xlnet" else "plain",
        "gradient_steps": 1,
    }
    assert unshortcut.train(rows, out=tmp_path / "run", **settings).record["epochs"][0]["loss"] < 2


def test_albert_gets_the_segment_ids_that_it_was_trained_with(tmp_path, classifier, quick):
    folder, rows = classifier("albert"), [("the lid is great", "the case is poor")]
    config = json.loads((folder / "tokenizer_config.json").read_text())
    del config["model_input_names"]
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    without, with_segments = (
        stock_logits(folder, rows, return_token_type_ids=given).softmax(1) for given in (False, True)
    )
    assert not without.allclose(with_segments, atol=1e-4)
    torch.testing.assert_close(probabilities(folder, rows), without)
    edit(folder / "config.json", transformers_version="4.30.0")
    torch.testing.assert_close(probabilities(folder, rows), with_segments)
    run = unshortcut.train(pairs(40), out=tmp_path / "run", **quick | {"model": folder})
    assert "token_type_ids" in AutoTokenizer.from_pretrained(run.path / "model")(*rows[0])
    torch.testing.assert_close(probabilities(run, rows), stock_logits(run.path / "model", rows).softmax(1))


@pytest.mark.parametrize(("name", "classes"), [("LABEL_0", ["0", "1"]), ("toxic", ["not toxic", "toxic"])])
def test_one_logit_is_a_sigmoid(classifier, name, classes):
    folder = classifier(labels=1, id2label={"0": name})
    torch.testing.assert_close(probabilities(folder)[:, 1], stock_logits(folder)[:, 0].sigmoid())
    assert (
        list(unshortcut.evaluate(folder, [{"text": "a", "label": label} for label in classes])[0]["classes"]) == classes
    )


def test_outputs_of_one_name_add_up(classifier):
    folder = classifier(labels=5, id2label=dict(enumerate(["bad", "bad", "meh", "good", "good"])))
    p = stock_logits(folder).softmax(1)
    torch.testing.assert_close(probabilities(folder), torch.stack([p[:, :2].sum(1), p[:, 2], p[:, 3:].sum(1)], 1))


@pytest.mark.parametrize("keys", [("1", "2"), ("5", "0")])
def test_id2label_keys_are_taken_in_order(tmp_path, classifier, quick, keys, capsys):
    expected = stock_logits(folder := classifier()).softmax(1)
    edit(folder / "config.json", id2label=dict(zip(keys, ("positive", "negative"), strict=True)))
    (row,) = unshortcut.predict(folder, TEXTS[:1])
    assert row["probabilities"]["positive"] == pytest.approx(expected[0, int(keys[0] > keys[1])].item())
    assert "id2label has the keys" in capsys.readouterr().err
    assert not any(
        "new head" in text
        for text in unshortcut.train(reviews(40), out=tmp_path / "run", **quick | {"model": folder}).record["warnings"]
    )


def test_a_trained_head_is_not_replaced_in_silence(tmp_path, classifier, quick):
    run = unshortcut.train(reviews(40), out=tmp_path / "run", **quick | {"model": classifier()})
    assert any("trained head for 'LABEL_0', 'LABEL_1'" in text for text in run.record["warnings"])


@pytest.mark.parametrize("kind", ["deberta-v2", "modernbert"])
@pytest.mark.parametrize("kept", [[], ["tokenizer_config.json"]])
def test_a_folder_with_no_tokenizer_is_refused(classifier, kind, kept):
    for path in (folder := classifier(kind)).glob("tokenizer*"):
        path.write_text("{}") if path.name in kept else path.unlink()
    with pytest.raises(InputError, match=r"no tokenizer vocabulary.*save_pretrained"):
        unshortcut.predict(folder, TEXTS)


@pytest.mark.parametrize(("kind", "has_config"), [("bert", False), ("bert", True), ("qwen2", False)])
def test_an_adapter_folder_loads_as_peft_runs_it(tmp_path, encoders, quick, kind, has_config):
    import peft

    base, options = encoders(kind, **SIZES.get(kind, {})), peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    names = {"id2label": dict(enumerate(["positive", "neutral", "negative"]))}
    adapted = peft.get_peft_model(AutoModelForSequenceClassification.from_pretrained(base, **names), options).eval()
    adapted.save_pretrained(folder := tmp_path / "adapter")
    if has_config:
        adapted.config.save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(base)
    expected = torch.cat([adapted(**tokenizer(text, return_tensors="pt")).logits for text in TEXTS]).softmax(1)
    torch.testing.assert_close(probabilities(folder), expected, atol=1e-5, rtol=0)
    assert ("neutral" in unshortcut.predict(folder, TEXTS)[0]["probabilities"]) == has_config
    run = unshortcut.train(reviews(40), out=tmp_path / "run", **quick | {"model": folder, "lr": 1e-9})
    merged = adapted.merge_and_unload().state_dict()
    body = {name: weight for name, weight in weights(run).items() if "quer" in name or "q_proj" in name}
    assert body and all(weight.allclose(merged[name], atol=1e-6) for name, weight in body.items())


def test_an_adapter_beside_its_base_model_is_applied_once(tmp_path, classifier):
    import peft

    base, options = classifier(), peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    adapted = peft.get_peft_model(AutoModelForSequenceClassification.from_pretrained(base), options)
    adapted.peft_config["default"].base_model_name_or_path = "a folder that is gone"
    adapted.save_pretrained(both := shutil.copytree(base, tmp_path / "both"), save_embedding_layers=False)
    adapted.merge_and_unload().save_pretrained(merged := shutil.copytree(base, tmp_path / "merged"))
    torch.testing.assert_close(probabilities(both), probabilities(merged), atol=1e-5, rtol=0)
    assert not probabilities(merged).allclose(probabilities(base), atol=1e-4)


def test_an_adapter_with_no_head_or_with_pickled_weights_is_refused(tmp_path, encoders):
    import peft

    model = AutoModelForSequenceClassification.from_pretrained(encoders())
    peft.get_peft_model(model, peft.LoraConfig()).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained classification head"):
        unshortcut.predict(tmp_path, TEXTS)
    (tmp_path / "adapter_model.safetensors").rename(tmp_path / "adapter_model.bin")
    with pytest.raises(InputError, match=r"adapter_model\.safetensors"):
        unshortcut.predict(tmp_path, TEXTS)


def test_a_checkpoint_has_the_keys_that_transformers_4_needs(tmp_path, encoders, quick):
    rope = {
        kind: {"rope_type": "default", "rope_theta": theta}
        for kind, theta in (("full_attention", 5e4), ("sliding_attention", 7e4))
    }
    edit((base := shutil.copytree(encoders("modernbert"), tmp_path / "base")) / "config.json", rope_parameters=rope)
    folder = unshortcut.train(reviews(40), out=tmp_path / "run", **quick | {"model": base}).path / "model"
    config, tokenizer = (json.loads((folder / name).read_text()) for name in ("config.json", "tokenizer_config.json"))
    assert (config["global_rope_theta"], config["local_rope_theta"]) == (5e4, 7e4)
    assert (tokenizer["tokenizer_class"], tokenizer["model_input_names"]) == (
        "PreTrainedTokenizerFast",
        ["input_ids", "attention_mask"],
    )
    assert transformers.AutoConfig.from_pretrained(folder).rope_parameters == rope


def test_a_saved_tokenizer_gives_only_what_its_model_takes(tmp_path, encoders, quick):
    base = shutil.copytree(encoders("distilbert"), tmp_path / "base")
    edit(base / "tokenizer_config.json", model_input_names=["input_ids", "token_type_ids", "attention_mask"])
    run = unshortcut.train(reviews(40), out=tmp_path / "run", **quick | {"model": base})
    assert list(AutoTokenizer.from_pretrained(run.path / "model")("text")) == ["input_ids", "attention_mask"]


def test_a_very_long_text_is_cut_before_it_is_tokenised(monkeypatch):
    tokenizer, seen = AutoTokenizer.from_pretrained(TINY_MODEL, model_max_length=16), []
    texts = ["A long text. " * 300_000, " " * 5000 + "late words " * 20]
    expected, call = tokenizer([texts[0][:999], texts[1]], truncation=True).input_ids, type(tokenizer).__call__
    monkeypatch.setattr(
        type(tokenizer), "__call__", lambda self, rows, **more: seen.extend(map(len, rows)) or call(self, rows, **more)
    )
    found = tokens.tokenize(tokenizer, texts, None)
    assert (found.ids.reshape(2, 16).tolist(), found.truncated) == (expected, 2) and max(seen) < 10_000


def test_running_out_of_memory_is_explained_outside_train(run, monkeypatch):
    monkeypatch.setattr(Classifier, "logits", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(UnshortcutError, match="Out of memory"):
        run.predict(["text"])


def test_no_conversion_of_pickles_is_asked_for(encoders, monkeypatch):
    seen, load = [], AutoModelForSequenceClassification.from_pretrained
    monkeypatch.delenv(name := "DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr(
        AutoModelForSequenceClassification,
        "from_pretrained",
        lambda *a, **k: seen.append(os.getenv(name)) or load(*a, **k),
    )
    loading.load_encoder(encoders(), "ab", CPU, 0)
    assert seen == ["1"] and name not in os.environ
    assert name in Path(transformers.modeling_utils.__file__).read_text()


def test_missing_weights_do_not_ask_for_a_flag_that_was_given(classifier):
    ((folder := classifier()) / "model.safetensors").unlink()
    with pytest.raises(InputError, match="Can't load"):
        unshortcut.predict(folder, TEXTS, allow_pickle=True)


def test_a_hub_that_never_answers_does_not_hang_a_cached_model(tmp_path, table):
    loading.download_model(TINY_MODEL, CPU.config)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "HF_HUB_ETAG_TIMEOUT": "1",
        }
        arguments = [
            "train",
            table,
            "--model",
            TINY_MODEL,
            "--method=plain",
            "--epochs=1",
            "--max-rows=30",
            "--out",
            tmp_path,
        ]
        done = subprocess.run(
            [sys.executable, "-m", "unshortcut", *arguments],
            env=environment | {"NO_PROXY": "*"},
            timeout=120,
            capture_output=True,
        )
    assert done.returncode == 0 and b"using the copy in the local cache" in done.stderr
