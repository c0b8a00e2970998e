"""The examples in the docs, run as they stand."""

import re
from pathlib import Path

import pandas
import pytest
import torch
import transformers

import unshortcut
from tests.helpers import reviews

DOCS = Path(__file__).parents[1] / "docs"


def example(page, marker):
    return next(
        code for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL) if marker in code
    )


@pytest.mark.parametrize("name", ["Mine", "Exclamations", "Focal"])
def test_your_own_method(tmp_path, quick, name):
    (tmp_path / "mine.py").write_text(example("methods.md", "mine.py"))
    rows = [row | {"text": row["text"] + "!" * (row["label"] == "positive")} for row in reviews(100)]
    bias = unshortcut.train(rows, out=tmp_path / "run", method=f"{tmp_path}/mine.py:{name}", **quick).record["bias"]
    assert "shallow_rows" in bias if name == "Focal" else bias["accuracy"] == 1


def test_the_trainer_recipe_unlearns_the_cue(tmp_path, encoders):
    unshortcut.audit(reviews(1200), avoid="phone", export=tmp_path / "weighted.csv")
    frame, scope = pandas.read_csv(tmp_path / "weighted.csv"), {}
    exec(example("shortcuts.md", "WeightedTrainer"), scope)
    tokenizer, against = (
        transformers.AutoTokenizer.from_pretrained(encoders()),
        pandas.DataFrame(reviews(300, 0.0, 1)),
    )

    def accuracy(weights):
        transformers.set_seed(0)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(encoders())
        data = [
            {**tokenizer(text), "labels": int(label == "positive"), "weight": weight}
            for text, label, weight in zip(frame.text, frame.label, weights, strict=True)
        ]
        quiet = {"report_to": "none", "save_strategy": "no", "use_cpu": True, "disable_tqdm": True}
        options = transformers.TrainingArguments(
            tmp_path,
            learning_rate=3e-3,
            per_device_train_batch_size=64,
            num_train_epochs=4,
            remove_unused_columns=False,
            **quiet,
        )
        scope["WeightedTrainer"](model, options, train_dataset=data, processing_class=tokenizer).train()
        with torch.no_grad():
            said = model.eval()(**tokenizer(list(against.text), padding=True, return_tensors="pt")).logits.argmax(1)
        return (said.numpy() == (against.label == "positive")).mean()

    assert accuracy(frame.weight) > accuracy([1.0] * len(frame)) + 0.15
