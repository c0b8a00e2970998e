"""A user's script. Run under torchrun, it saves the weights that it ends with."""

import gc
import sys

import torch
import transformers

import unshortcut
from tests.helpers import matching_pairs
from tests.torchrun import record_threads_at_exit
from unshortcut.integrations import Trainer


def tokenized(data, encoder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    texts = [name for name in ("text", "premise", "hypothesis") if name in data.column_names]
    return data.map(lambda batch: tokenizer(*(batch[name] for name in texts)), batched=True)


def treated(encoder, rows=64):
    """Rows with partial labels, and with unequal weights and offsets."""
    data = unshortcut.treat(matching_pairs(300), avoid="overlap", quiet=True).to_dataset()
    data = data.shuffle(0).select(range(rows))
    data = data.map(lambda _, at: {"sample_weight": 0.5 + at % 2, "logit_offsets": [at % 3, 0.0, -1.0]}, True)
    return tokenized(data, encoder)


def trainer(encoder, folder, data, classes=3, wrap=lambda model: model, given=None, kind=Trainer, **arguments):
    transformers.set_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        encoder, num_labels=classes, hidden_dropout_prob=0, attention_probs_dropout_prob=0, ignore_mismatched_sizes=True
    )
    # Unlike Adam, plain gradient descent shows a loss of the wrong scale.
    defaults = {"optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "num_train_epochs": 1}
    defaults |= {"report_to": "none", "save_strategy": "no", "use_cpu": True, "disable_tqdm": True}
    options = transformers.TrainingArguments(str(folder), **defaults | arguments)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    return kind(wrap(model), options, train_dataset=data, processing_class=tokenizer, **given or {})


if __name__ == "__main__":
    encoder, folder = sys.argv[1:]
    record_threads_at_exit(folder)
    own = trainer(encoder, folder, treated(encoder), per_device_train_batch_size=16, gradient_accumulation_steps=2)
    own.train()
    if own.is_world_process_zero():
        assert own.args.world_size == 2
        own.save_model(folder)
    # The wrapped model holds the group, whose threads can abort the process if they outlive the script.
    del own
    gc.collect()
    torch.distributed.destroy_process_group()
