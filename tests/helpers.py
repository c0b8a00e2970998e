"""Small tables and small random encoders."""

import csv
import random
import re
import string
from pathlib import Path

import numpy as np

from unshortcut.cli import demo
from unshortcut.config import TableConfig
from unshortcut.data import open_table, read_examples

# The thresholds make retrospection find pairs, even for a model that has hardly learned.
QUICK = {
    "epochs": 2,
    "lr": 3e-3,
    "shallow_rows": 64,
    "shallow_epochs": 3,
    "tau": 0.5,
    "tau_p_share": 0.8,
    "precision": "fp32",
}
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


def reviews(count, agreement=0.9, seed=0):
    return demo.reviews(count, agreement, seed)


def pairs(count, seed=0):
    """Three classes, with texts of many lengths."""
    draw, texts = random.Random(seed), [row["text"].split() for row in reviews(2 * count, seed=seed)]
    cut = [" ".join(words[: draw.randint(3, len(words))]) for words in texts]
    labels = ("entailment", "neutral", "contradiction")
    return [{"premise": cut[2 * at], "hypothesis": cut[2 * at + 1], "label": labels[at % 3]} for at in range(count)]


def matching_pairs(count, seed=0):
    """Three classes, of which entailment is the one with the most overlap; and a column, `source`."""
    draw, rows = random.Random(seed), []
    names = [first + second for first in "BDGKLMNRST" for second in ("ana", "eli", "omar", "uri", "ilo", "ede")]

    def sentence():
        a, b, c, d = draw.sample(names, 4)
        return f"the {a} is with the {b} of {draw.choice(['Peru', 'Mali'])} in {draw.randint(10, 99)} by {c} and {d}"

    for at in range(count):
        premise, label = sentence(), ("entailment", "neutral", "contradiction")[at % 3]
        hypothesis = premise.removeprefix("the ") if label == "entailment" else sentence().removeprefix("the ")
        rows.append({"premise": premise, "hypothesis": hypothesis, "label": label, "source": draw.choice("ab")})
    return rows


def parse(source, extra=(), **reading):
    return read_examples(open_table(source, TableConfig(**reading)), TableConfig(**reading), extra=extra)


def examples_of(source, extra=(), **reading):
    return parse(source, extra, **reading).examples


def write_csv(path, records):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
    return path


def as_flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def weights(run):
    from safetensors.torch import load_file

    return load_file(Path(run) / "model" / "model.safetensors")


def same_weights(first, second):
    ours, theirs = weights(first), weights(second)
    return ours.keys() == theirs.keys() and all(ours[name].equal(theirs[name]) for name in ours)


def predictions_of(probabilities, labels, classes=None, meanings=None):
    from unshortcut.tasks import Predictions

    probabilities = np.asarray(probabilities, float)
    classes = classes or tuple("abcdef"[: probabilities.shape[1]])
    return Predictions(
        probabilities,
        np.asarray(labels),
        classes,
        meanings or [[at] for at in range(len(classes))],
        np.arange(len(labels)),
    )


def prepared(folder, records, **given):
    """The job that a run of these settings would start with."""
    from unshortcut.methods.lookup import find_method
    from unshortcut.methods.settings import RunSettings
    from unshortcut.models.hardware import Hardware
    from unshortcut.runs.folder import RunFolder
    from unshortcut.runs.inputs import read_inputs
    from unshortcut.runs.training import prepare

    settings = RunSettings.pick({"device": "cpu", **given})
    inputs, method = read_inputs(records, _unseen(records[:9]), None, settings), find_method("plain", settings)
    return prepare(inputs, RunFolder(folder), method, Hardware.choose(settings))


def _unseen(records):
    """The same rows with one more word in the first text, so that they count as other rows."""
    return [row | {(first := next(iter(row))): f"{row[first]} too"} for row in records]


def parts_of(job):
    return job.model, job.rows, job.engine


def build_encoder(parent, kind, **config):
    import torch
    import transformers
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

    folder = parent / re.sub(r"\W", "", f"{kind}{config}")
    if folder.exists():
        return str(folder)
    known = sorted({word for row in reviews(500) for word in re.findall(r"\w+", row["text"].lower())})
    marks = [*string.ascii_lowercase, *string.digits, *".,!?"]
    vocabulary = list(
        dict.fromkeys(["<s>", "<pad>", "</s>", "<unk>", *known, *marks, *(f"##{mark}" for mark in marks)])
    )
    backend = Tokenizer(models.WordPiece({word: at for at, word in enumerate(vocabulary)}, unk_token="<unk>"))
    backend.normalizer, backend.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B:1 </s>:1", [("<s>", 0), ("</s>", 2)]
    )
    inputs = ["input_ids", *(["token_type_ids"] if kind in ("bert", "electra", "xlnet") else []), "attention_mask"]
    special = {"cls_token": "<s>", "sep_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, model_input_names=inputs, **special).save_pretrained(
        folder
    )
    sizes = {"vocab_size": len(vocabulary), "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"max_position_embeddings": 130, "pad_token_id": 1, "initializer_range": 0.1}
    sizes |= {"distilbert": {"hidden_dim": 64}, "gpt2": {}}.get(kind, {"intermediate_size": 64})
    if kind in ("modernbert", "gpt2"):
        sizes |= {"bos_token_id": 0, "eos_token_id": 2, "cls_token_id": 0, "sep_token_id": 2}
    torch.manual_seed(0)
    sizes = {name: value for name, value in (sizes | config).items() if value is not None}
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes)).save_pretrained(folder)
    return str(folder)
