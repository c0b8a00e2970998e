"""The `Trainer` script that a user would write."""

import tempfile
from typing import Any

import torch
import transformers

from benchmarks.common import BATCH, LENGTH, LORA
from unshortcut.data import Examples


def examples(tokenizer: Any, rows: Examples) -> list[dict[str, Any]]:
    encoded = tokenizer(*map(list, rows.sides), truncation=True, max_length=LENGTH)
    return [
        {key: values[at] for key, values in encoded.items()} | {"labels": label}
        for at, label in enumerate((rows.labels if rows.label_sets is None else rows.label_sets.astype(float)).tolist())
    ]


def classifier(name: str, classes: int) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=classes, ignore_mismatched_sizes=True, dtype=torch.float32
    )
    return model, transformers.AutoTokenizer.from_pretrained(name)


def with_lora(model: Any, rank: int) -> Any:
    import peft

    model.config.use_cache = False
    options = peft.LoraConfig(task_type="SEQ_CLS", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    return peft.get_peft_model(model, options)


def trainer(name: str, rows: Examples, seed: int = 0, attention: str | None = None, **arguments: Any) -> Any:
    """Dynamic padding; everything else is `Trainer`'s default unless given."""
    transformers.set_seed(seed)
    model, tokenizer = classifier(name, len(rows.classes))
    if attention:
        model.set_attn_implementation(attention)
    model = with_lora(model, LORA[name]) if name in LORA else model
    options = transformers.TrainingArguments(
        tempfile.gettempdir(),
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        use_cpu=not torch.accelerator.is_available(),
        seed=seed,
        **arguments,
    )
    return transformers.Trainer(model, options, train_dataset=examples(tokenizer, rows), processing_class=tokenizer)
