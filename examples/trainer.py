"""An ordinary `Trainer` script, with three lines changed so that the model ignores a cue.

python examples/trainer.py TRAIN.csv TEST.csv --avoid "sent from my phone" [--out trained]

Both tables have the columns `text` and `label`. `unshortcut demo` writes some to try it on.
"""

import argparse

from datasets import load_dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, TrainingArguments, set_seed

import unshortcut
from unshortcut.integrations import Trainer  # changed: was `from transformers import Trainer`

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train")
parser.add_argument("test")
parser.add_argument("--avoid", action="append")
parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
parser.add_argument("--out", default="trained")
options = parser.parse_args()

data = load_dataset("csv", data_files={"train": options.train, "test": options.test})
treated = unshortcut.treat(data["train"], avoid=options.avoid)  # added
data["train"], data["test"] = treated.to_dataset(), treated.encode(data["test"]).to_dataset()  # added

set_seed(0)
classes = data["train"].features["label"].names
tokenizer = AutoTokenizer.from_pretrained(options.model)
model = AutoModelForSequenceClassification.from_pretrained(options.model, id2label=dict(enumerate(classes)))
data = data.map(lambda rows: tokenizer(rows["text"], truncation=True, max_length=128), batched=True)
trainer = Trainer(
    model=model,
    args=TrainingArguments(options.out, learning_rate=3e-4, per_device_train_batch_size=32, save_strategy="no"),
    train_dataset=data["train"],
    eval_dataset=data["test"],
    processing_class=tokenizer,
    compute_metrics=lambda output: {"accuracy": (output.predictions.argmax(1) == output.label_ids).mean()},
)
trainer.train()
trainer.save_model()
print(f"Test accuracy: {trainer.evaluate()['eval_accuracy']:.1%}")
