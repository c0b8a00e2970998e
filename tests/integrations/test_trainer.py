import subprocess
import sys

import datasets
import numpy as np
import pandas
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

import unshortcut
from tests.helpers import matching_pairs, reviews
from tests.integrations.script import tokenized, trainer, treated
from tests.torchrun import launch
from unshortcut import InputError


@pytest.fixture(scope="module")
def data(encoders):
    return treated(encoders())


@pytest.fixture(scope="module")
def one_step(encoders, data, tmp_path_factory):
    """The weights after one step over all the rows, with the loss written out by hand."""
    own = trainer(encoders(), tmp_path_factory.mktemp("step"), data)
    total = 0
    for row in data:
        inputs = {name: torch.tensor([row[name]]) for name in own.processing_class.model_input_names}
        p = (own.model(**inputs).logits[0] + torch.tensor(row["logit_offsets"])).softmax(0)
        total -= (
            row["sample_weight"]
            * (p[row["label"]] if row["excluded_label"] < 0 else 1 - p[row["excluded_label"]]).log()
        )
    assert max(data["excluded_label"]) >= 0
    (total / len(data)).backward()
    return {name: (weight - 0.1 * weight.grad).detach() for name, weight in own.model.named_parameters()}


def assert_close(weights, expected):
    torch.testing.assert_close({name: weights[name] for name in expected}, expected, atol=2e-6, rtol=0)


@pytest.mark.parametrize("parts", [1, 4])
def test_a_step_follows_the_formula_however_it_is_accumulated(encoders, tmp_path, data, one_step, parts):
    own = trainer(
        encoders(), tmp_path, data, per_device_train_batch_size=64 // parts, gradient_accumulation_steps=parts
    )
    own.train()
    assert_close(own.model.state_dict(), one_step)


def test_two_processes_take_the_same_step(encoders, tmp_path, one_step):
    launch("-m", "tests.integrations.script", encoders(), folder=tmp_path, timeout=200)
    assert_close(load_file(tmp_path / "model.safetensors"), one_step)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_an_untreated_table_trains_as_with_the_stock_trainer(encoders, tmp_path, smoothing):
    data = tokenized(unshortcut.treat(reviews(32, 0.5)).to_dataset(), encoders())
    both = [
        trainer(encoders(), tmp_path, data, 2, label_smoothing_factor=smoothing, **kind)
        for kind in ({}, {"kind": transformers.Trainer})
    ]
    for each in both:
        each.train()
    assert_close(*(each.model.state_dict() for each in both))


def test_lora_with_callbacks_metrics_and_resuming(encoders, tmp_path, data):
    seen = []

    class Watch(transformers.TrainerCallback):
        def on_evaluate(self, args, state, control, metrics, **_):
            seen.append(metrics)

    def made():
        plain = data.select_columns(
            [*transformers.AutoTokenizer.from_pretrained(encoders()).model_input_names, "label"]
        )
        given = {"eval_dataset": {"plain": plain, "treated": data}, "callbacks": [Watch()]}
        given["compute_metrics"] = lambda result: {"right": (result.predictions.argmax(1) == result.label_ids).sum()}
        lora = peft.LoraConfig(task_type="SEQ_CLS", r=2, target_modules=["query", "value"])
        steps = {"eval_strategy": "epoch", "save_strategy": "steps", "save_steps": 4}
        return trainer(encoders(), tmp_path, data, 3, lambda model: peft.get_peft_model(model, lora), given, **steps)

    whole, resumed = made(), made()
    whole.train()
    plain, with_columns = seen
    assert plain["eval_plain_loss"] == pytest.approx(with_columns["eval_treated_loss"])  # no offsets in evaluation
    assert plain["eval_plain_right"] == with_columns["eval_treated_right"] > 0
    resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-4"))
    assert_close(resumed.model.state_dict(), whole.model.state_dict())
    assert all(weight.any() for name, weight in whole.model.named_parameters() if "lora_B" in name)
    assert whole.predict(data.remove_columns("label")).predictions.shape == (64, 3)


def test_the_default_collator_with_every_column_kept(encoders, tmp_path, data, one_step):
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoders())
    padded = data.map(
        lambda row: tokenizer(
            row["premise"],
            row["hypothesis"],
            padding="max_length",
            truncation=True,
            max_length=max(map(len, data["input_ids"])),
        )
    )
    given = {"data_collator": transformers.default_data_collator}
    own = trainer(
        encoders(), tmp_path, padded, given=given, remove_unused_columns=False, per_device_train_batch_size=64
    )
    own.train()
    assert_close(own.model.state_dict(), one_step)


def test_lost_columns_and_a_wrong_head_are_named(encoders, tmp_path, data):
    with pytest.warns(UserWarning, match="no weights, offsets or partial labels apply"):
        trainer(encoders(), tmp_path, data.remove_columns("sample_weight"), max_steps=1).train()
    with pytest.raises(InputError, match="no 'logit_offsets'"):
        trainer(encoders(), tmp_path, data.remove_columns("logit_offsets")).train()
    with pytest.raises(InputError, match="num_labels=3"):
        trainer(encoders(), tmp_path, data, 2).train()


def test_treatment_unlearns_the_cue(encoders, tmp_path):
    against = datasets.Dataset.from_list(
        [row | {"label": int(row["label"] == "positive")} for row in reviews(300, 0.0, 1)]
    )

    def accuracy(**hints):
        data = tokenized(unshortcut.treat(reviews(1200), **hints).to_dataset(), encoders())
        own = trainer(
            encoders(),
            tmp_path,
            data,
            2,
            optim="adamw_torch",
            learning_rate=3e-3,
            num_train_epochs=4,
            per_device_train_batch_size=64,
        )
        own.train()
        return (own.predict(tokenized(against, encoders())).predictions.argmax(1) == against["label"]).mean()

    assert accuracy(avoid="phone") > accuracy(keep=["phone", "laptop"]) + 0.15


def test_a_datasets_own_class_numbers_are_kept():
    rows, names = matching_pairs(300), ["unused", "neutral", "entailment", "contradiction"]
    given = datasets.Dataset.from_list([row | {"label": names.index(row["label"]), "input_ids": [1]} for row in rows])
    result = unshortcut.treat(given.cast_column("label", datasets.ClassLabel(names=names)), avoid="overlap")
    data, frame = result.to_dataset(), result.to_pandas()
    assert data.features["label"].names == result.classes == names and "input_ids" not in data.column_names
    assert data["label"][:300] == list(given["label"]) and len(result) == len(data) > 300
    assert set(frame.excluded_label) == {-1, names.index("entailment")}
    assert list(frame.source) == [rows[at]["source"] for at in frame.origin]
    assert set(frame.edit[:300]) == {"none"} and "none" not in set(frame.edit[300:])


def test_offsets_are_in_the_order_of_the_labels():
    draw = np.random.default_rng(0)
    frame = pandas.DataFrame(reviews(600, 0.5)).assign(label=draw.integers(0, 11, 600))
    frame["shop"] = np.where(draw.random(600) < 0.7, frame.label, draw.integers(0, 11, 600)).astype(str)
    result = unshortcut.treat(frame, avoid="column:shop").to_pandas()
    assert list(result.label) == list(frame.label)
    assert (np.argmax(list(result.logit_offsets), 1) == frame.shop.astype(int)).mean() > 0.95


def test_treat_loads_no_torch():
    code = "import sys, unshortcut; from unshortcut.cli.demo import reviews; "
    code += "unshortcut.treat(reviews(99, 0.9, 0), avoid='phone').to_pandas(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_shallow_encoder_gets_no_counter_pairs(encoders):
    assert len(unshortcut.treat(matching_pairs(300), avoid="overlap", model=encoders())) == 300


@pytest.mark.parametrize("names", [("ham", "Spam"), (1, 3), ("b", "a"), (-1, 1)])
def test_classes_are_numbered_as_the_user_has_them_and_dev_is_encoded_to_match(names):
    rows = [{"text": row["text"], "label": names[row["label"] == "positive"]} for row in reviews(40)]
    treated = unshortcut.treat(datasets.Dataset.from_list(rows), keep=["phone", "laptop"])
    ours = list(treated.to_dataset()["label"])
    if isinstance(names[0], str):
        assert ours == list(datasets.Dataset.from_list(rows).class_encode_column("label")["label"])
    elif min(names) >= 0:
        assert ours == [row["label"] for row in rows]
    one_class = [at for at, row in enumerate(rows) if row["label"] == names[1]]
    assert list(treated.encode([rows[at] for at in one_class]).to_dataset()["label"]) == [ours[at] for at in one_class]


def test_a_subclass_that_drops_the_treatment_is_refused(encoders, tmp_path, data):
    own = trainer(encoders(), tmp_path, data)
    own.compute_loss = lambda model, inputs, **_: model(inputs["input_ids"], labels=inputs["labels"]).loss
    with pytest.raises(InputError, match="leaves out the weights"):
        own.train()


def test_the_rows_decide_that_a_task_is_multi_label(encoders, tmp_path):
    rows = [{"text": row["text"], "label": [row["label"], "long"][: 1 + at % 2]} for at, row in enumerate(reviews(32))]
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoders())
    data = unshortcut.treat(rows).to_dataset().map(lambda row: tokenizer(row["text"]))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        encoders(), num_labels=3, problem_type="single_label_classification"
    )
    arguments = transformers.TrainingArguments(tmp_path, max_steps=1, label_smoothing_factor=0.1, save_strategy="no")
    own = unshortcut.integrations.Trainer(model=model, args=arguments, train_dataset=data, processing_class=tokenizer)
    own.train()
    output = own.predict(data)
    wanted = torch.nn.functional.binary_cross_entropy_with_logits(*map(torch.tensor, output[:2]))
    assert model.config.problem_type == "multi_label_classification"
    assert output.metrics["test_loss"] == pytest.approx(wanted.item(), rel=1e-4)
