import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import transformers
from huggingface_hub import errors

from tests.helpers import examples_of
from unshortcut import InputError
from unshortcut.config import TINY_MODEL, HardwareConfig
from unshortcut.models import loading, sources, tokens
from unshortcut.models.hardware import Hardware

CPU = Hardware(torch.device("cpu"))


def load(name, classes="ab", **machine):
    return loading.load_encoder(str(name), classes, Hardware(CPU.device, config=HardwareConfig(**machine)), 0)


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run.path / "model", tmp_path / "copy")


def configure(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def test_an_old_head_is_kept_only_by_name(copy):
    old = loading.load_trained(str(copy), CPU).head.weight
    assert load(copy, ["Positive", "Negative"]).head.weight.equal(old.flip(0))
    assert not torch.isin(load(copy, ["spam", "ham"]).head.weight, old).any()


def test_half_precision_weights_load_as_fp32(copy):
    transformers.AutoModelForSequenceClassification.from_pretrained(copy).half().save_pretrained(copy)
    assert {weight.dtype for weight in load(copy).parameters()} == {torch.float32}


def test_pickles_load_only_when_allowed(copy):
    torch.save(load(copy).model.state_dict(), copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    with pytest.raises(InputError, match="`allow_pickle=True`"):
        load(copy)
    assert load(copy, allow_pickle=True).classes == ["a", "b"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "no tokenizer vocabulary"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"junk"), "Can't load"),
        (lambda folder: configure(folder, num_hidden_layers=3), "lacks weights"),
        (lambda folder: configure(folder, model_type="vit"), "can't classify text"),
        (lambda folder: configure(folder, model_type="own", auto_map={"AutoConfig": "own.Own"}), "code of its own"),
        (lambda folder: configure(folder, problem_type="regression"), "scores, not classes"),
    ],
)
def test_each_unusable_model_has_its_message(copy, damage, message):
    damage(copy)
    with pytest.raises(InputError, match=message):
        loading.load_trained(str(copy), CPU)


def test_an_untrained_head_is_refused(encoders):
    with pytest.raises(InputError, match="no trained classification head"):
        loading.load_trained(encoders(), CPU)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError("", response=Mock(headers={})), "is gated"),
        (errors.RepositoryNotFoundError("", response=Mock(headers={})), "neither a folder nor a model"),
        (errors.LocalEntryNotFoundError(""), "Can't reach"),
    ],
)
def test_each_answer_of_the_hub_has_its_message(monkeypatch, error, message):
    monkeypatch.setattr(sources, "get_hf_file_metadata", Mock(side_effect=error))
    with pytest.raises(InputError, match=message):
        load("owner/model")


def test_truncation_counts_only_rows_that_lost_tokens(encoders):
    tokenizer = load(encoders()).tokenizer
    tokenizer.model_max_length = 8
    found = tokens.tokenize(tokenizer, ["the " * count for count in (5, 6, 7)], None)
    assert (found.lengths.tolist(), found.truncated) == ([7, 8, 8], 1)
    assert tokens.choose_length(tokenizer, examples_of([{"text": "the " * 70, "label": 1}]), 512) == 128
    assert loading.position_limit(load(encoders("roberta")).model) == 128


@pytest.mark.parametrize(
    ("text", "shredded"),
    [
        ("The parcel never came, and nobody answers my calls.", False),
        ("Посылка так и не пришла", True),
        ("พัสดุไม่เคยมาถึง", True),
        ("😀 🎉", True),
    ],
)
def test_shredded_text_is_noticed(capsys, text, shredded):
    tokens.warn_of_poor_vocabulary(
        transformers.AutoTokenizer.from_pretrained(TINY_MODEL),
        examples_of([{"text": text, "label": 1}]),
        Path(TINY_MODEL).name,
    )
    assert ("xlm-roberta-base" in capsys.readouterr().err) == shredded
