"""`predict` gives what a model's own library does: in every form, on every path, and after a repair at no rate."""

import json
from itertools import cycle

import accelerate
import peft
import pytest
import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import unshortcut
from tests.data.test_chats import turns
from tests.helpers import reviews
from unshortcut import InputError
from unshortcut.models import loading, saving, sources, tokens

TEXTS = [row["text"] for row in reviews(60)] + ["poor", "it is </s> solid </s>", "a <pad>"]
CHATS = [turns("is it good?", text) for text in TEXTS]
TEMPLATE = "<s>{% for turn in messages %}{{ turn.role[0] }} . {{ turn.content }} </s>{% endfor %}"
DECODER = {"num_key_value_heads": 2, "pad_token_id": None}
KINDS = {
    "bert": {"hidden_size": 384},  # wide enough for the prepacked products
    "roberta": {},
    "distilbert": {},
    "modernbert": {},
    "deberta-v2": {},
    "gpt2": {"pad_token_id": None},
    "llama": DECODER,
}
FORMS = ["folder", "memory", "pipeline", "adapter", "peft in memory", "injected adapter"]


def build(folder, encoders, kind, outputs=2, **config):
    """A classifier's folder. A decoder ends each turn with its end mark, and has no pad token."""
    base = encoders(kind, **KINDS[kind])
    torch.manual_seed(0)
    AutoModelForSequenceClassification.from_pretrained(base, num_labels=outputs, **config).save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(base, eos_token="</s>")
    if kind in ("gpt2", "llama"):
        tokenizer.chat_template, tokenizer.pad_token = TEMPLATE, None
    tokenizer.save_pretrained(folder)
    if kind in ("gpt2", "llama"):
        edit(folder / "config.json", pad_token_id=None)
    return str(folder)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def load(folder):
    return AutoModelForSequenceClassification.from_pretrained(folder).eval(), AutoTokenizer.from_pretrained(folder)


def with_lora(model, **options):
    options = {"task_type": "SEQ_CLS", "init_lora_weights": False, "target_modules": "all-linear"} | options
    return peft.get_peft_model(model, peft.LoraConfig(r=2, **options)).eval()


@torch.no_grad()
def theirs(model, tokenizer, rows):
    def encoded(row):
        if isinstance(row, str):
            return tokenizer(row, return_tensors="pt")
        return tokenizer.apply_chat_template(row, return_tensors="pt")

    logits = torch.cat([model(**encoded(row)).logits for row in rows])
    return logits.softmax(1)[:, 1] if logits.shape[1] > 1 else logits.sigmoid()[:, 0]


def ours(model, rows, **options):
    found = unshortcut.predict(model, rows, precision="fp32", **options)
    return torch.tensor([list(row["probabilities"].values())[-1] for row in found])


def assert_same(found, expected):
    assert expected.std() > 1e-3
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def in_form(form, folder, adapter_folder):
    """What a user gives us, and the model that its own library would run."""
    model, tokenizer = load(folder)
    if form in ("folder", "memory"):
        return folder if form == "folder" else (model, tokenizer), model
    if form == "pipeline":
        return transformers.pipeline("text-classification", model=model, tokenizer=tokenizer, device="cpu"), model
    adapted = with_lora(model)
    adapted.save_pretrained(adapter_folder)
    if form == "injected adapter":
        injected = AutoModelForSequenceClassification.from_pretrained(adapter_folder).eval()
        return (injected, tokenizer), injected
    return adapter_folder if form == "adapter" else (adapted, tokenizer), adapted


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_a_model_scores_as_its_own_library_does(tmp_path, encoders, kind, form):
    folder = build(tmp_path / "model", encoders, kind)
    given, model = in_form(form, folder, tmp_path / "adapter")
    expected = theirs(model, AutoTokenizer.from_pretrained(folder), TEXTS)
    for fast_path in (True, False):
        assert_same(ours(given, TEXTS, fast_path=fast_path), expected)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(("kind", "form"), [*zip(KINDS, cycle(FORMS)), *zip(reversed(KINDS), FORMS, strict=False)])
def test_every_kind_and_every_form_of_a_model_is_the_same_after_an_empty_repair(tmp_path, encoders, kind, form):
    folder = build(tmp_path / "model", encoders, kind)
    given, model = in_form(form, folder, tmp_path / "adapter")
    expected = theirs(model, AutoTokenizer.from_pretrained(folder), TEXTS)
    run = unshortcut.repair(given, TEXTS, avoid="phone", lr=1e-12, epochs=1, precision="fp32", out=tmp_path / "run")
    assert_same(ours(run, TEXTS), expected)
    assert_same(theirs(*load(run.path / "model"), TEXTS), expected)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_reward_model_gets_its_chat_template_before_and_after_a_repair(tmp_path, encoders, kind):
    folder = build(tmp_path / "model", encoders, kind, outputs=1)
    expected = theirs(*load(folder), CHATS)
    assert_same(ours(folder, CHATS), expected)
    assert_same(ours(folder, [*CHATS, *TEXTS])[len(CHATS) :], theirs(*load(folder), TEXTS))
    run = unshortcut.repair(folder, CHATS, avoid="phone", lr=1e-12, epochs=1, precision="fp32", out=tmp_path / "run")
    assert_same(theirs(*load(run.path / "model"), CHATS), expected)
    assert load(run.path / "model")[0].config.pad_token_id is None


def test_a_probe_and_a_repair_show_the_model_only_whole_chats(tmp_path, encoders, monkeypatch):
    folder, seen, encode = build(tmp_path / "model", encoders, "llama", outputs=1), [], tokens._with_template
    monkeypatch.setattr(tokens, "_with_template", lambda *given: seen.append(given[1]) or encode(*given))
    unshortcut.probe(folder, CHATS, cue="phone", test_rows=20, out=tmp_path / "probe")
    unshortcut.repair(folder, CHATS, avoid="phone", epochs=1, out=tmp_path / "run")
    assert len(set(seen)) > 2 * len(CHATS)
    assert {tuple(turn["role"] for turn in chat.messages) for chat in seen} == {("user", "assistant")}


def test_a_new_head_that_learns_from_chats_keeps_the_template(tmp_path, encoders, quick):
    folder = build(tmp_path / "model", encoders, "llama", outputs=1)
    rows = [{"messages": turns("is it good?", row["text"]), "label": row["label"]} for row in reviews(100)]
    run = unshortcut.train(rows, out=tmp_path / "run", **quick | {"model": folder, "method": "plain"})
    assert_same(ours(run, CHATS), theirs(*load(run.path / "model"), CHATS))


def test_a_model_that_accelerate_prepared_is_scored_in_fp32(tmp_path, encoders):
    model, tokenizer = load(build(tmp_path, encoders, "deberta-v2"))
    expected = theirs(model, tokenizer, TEXTS)
    accelerate.state.AcceleratorState._reset_state(True)
    try:
        prepared = accelerate.Accelerator(mixed_precision="bf16", cpu=True).prepare(model)
    finally:
        accelerate.state.AcceleratorState._reset_state(True)
    assert_same(ours((prepared, tokenizer), TEXTS), expected)


def test_a_pad_token_without_an_embedding_is_not_used(tmp_path, encoders):
    model, tokenizer = load(build(tmp_path, encoders, "llama"))
    tokenizer.add_special_tokens({"pad_token": "[SPARE]"})
    assert_same(ours((model, tokenizer), TEXTS), theirs(model, tokenizer, TEXTS))


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
@pytest.mark.parametrize("options", [{}, {"modules_to_save": ["embed_tokens"]}])
def test_an_adapter_with_an_added_token(tmp_path, encoders, options):
    model, tokenizer = load(build(tmp_path / "model", encoders, "llama"))
    tokenizer.add_tokens(["<mood>"])
    model.resize_token_embeddings(len(tokenizer))
    adapted, texts = with_lora(model, **options), [f"<mood> {text}" for text in TEXTS]
    for part in (adapted, tokenizer):
        part.save_pretrained(tmp_path / "adapter")
    assert_same(ours(tmp_path / "adapter", texts), theirs(adapted, tokenizer, texts))


def test_a_language_models_adapter_is_an_encoder_to_train_from(tmp_path, encoders):
    adapted = with_lora(
        transformers.AutoModelForCausalLM.from_pretrained(encoders("llama", **DECODER)), task_type="CAUSAL_LM"
    )
    adapted.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained classification head"):
        ours(tmp_path, TEXTS)
    body = loading.load_encoder(str(tmp_path), "ab", loading.Hardware(torch.device("cpu")), 0).model.model
    torch.testing.assert_close(body.state_dict(), adapted.merge_and_unload().model.state_dict())


def test_an_adapter_that_does_not_apply_in_full_is_refused(tmp_path, encoders):
    folder = build(tmp_path / "model", encoders, "roberta")
    with_lora(transformers.AutoModel.from_pretrained(folder), task_type=None).save_pretrained(tmp_path / "bare")
    with_lora(load(folder)[0]).save_pretrained(tmp_path / "partly")
    edit(tmp_path / "partly" / "adapter_config.json", target_modules=["query"])
    for name in ("bare", "partly"):
        with pytest.raises(InputError, match="does not fit its base model"):
            ours(tmp_path / name, TEXTS)


def test_prompt_tuning_is_refused_as_what_it_is(tmp_path, encoders):
    model, tokenizer = load(build(tmp_path / "model", encoders, "roberta"))
    tuned = peft.get_peft_model(model, peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2))
    tuned.save_pretrained(tmp_path / "adapter")
    for given in (tmp_path / "adapter", (tuned, tokenizer)):
        with pytest.raises(InputError, match="PROMPT_TUNING adapter, and only LoRA"):
            ours(given, TEXTS)


def test_replacing_an_adapters_trained_head_is_said(tmp_path, encoders):
    with_lora(load(encoders("roberta"))[0]).save_pretrained(tmp_path)
    assert "a new head is trained" in next(loading.replaced_head_warnings(str(tmp_path), ["bad", "good"]))


def test_an_adapter_on_the_hub_gets_its_base_at_the_revision_that_it_names(tmp_path, encoders, monkeypatch):
    model, tokenizer = load(folder := build(tmp_path / "model", encoders, "roberta"))
    (adapted := with_lora(model)).save_pretrained(tmp_path / "adapter")
    edit(tmp_path / "adapter" / "adapter_config.json", base_model_name_or_path="team/base", revision="v1")
    on_hub = {("team/adapter", None): str(tmp_path / "adapter"), ("team/base", "v1"): folder}
    monkeypatch.setattr(sources, "_cached", {})
    monkeypatch.setattr(sources, "_has_adapter", lambda name: name == "team/adapter")
    monkeypatch.setattr(sources, "snapshot_download", lambda name, revision=None, **_: on_hub[name, revision])
    assert_same(ours("team/adapter", TEXTS), theirs(adapted, tokenizer, TEXTS))


def test_the_reported_adapters(public, monkeypatch):
    expected = json.loads(public("inputs/reports/expected.json").read_text())["adapter_with_added_token"]
    monkeypatch.chdir(public("inputs/reports/adapter_with_added_token"))
    torch.testing.assert_close(
        ours("adapter", "texts.csv"), torch.tensor(expected["probabilities"])[:, 1], atol=1e-4, rtol=0
    )


def test_scaled_positions_are_saved_where_transformers_4_looks(tmp_path, encoders):
    rope = {"rope_type": "linear", "factor": 4.0, "rope_theta": 5e4}
    saving.save(*load(build(tmp_path / "model", encoders, "llama", rope_parameters=rope)), tmp_path / "saved")
    config = json.loads((tmp_path / "saved" / "config.json").read_text())
    assert (config["rope_scaling"], config["rope_theta"]) == ({"rope_type": "linear", "factor": 4.0}, 5e4)
    assert transformers.AutoConfig.from_pretrained(tmp_path / "saved").rope_parameters == rope


def test_a_composite_config_gives_the_length_of_its_text_model():
    config = transformers.Gemma3Config(text_config={"max_position_embeddings": 4096, "num_hidden_layers": 1})
    with torch.device("meta"):
        assert loading.position_limit(AutoModelForSequenceClassification.from_config(config)) == 4096
