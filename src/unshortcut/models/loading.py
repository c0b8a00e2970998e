"""Load a model from the Hub or a folder, and say exactly why when that fails."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from unshortcut import log
from unshortcut.config import HardwareConfig
from unshortcut.data import labels
from unshortcut.errors import InputError, first_line, listed
from unshortcut.models.classifier import Classifier, silenced
from unshortcut.models.hardware import Hardware

_fetched: set[str] = set()  # a run loads its encoder several times, and need ask the Hub only once


def load_trained(name: str, hardware: Hardware) -> Classifier:
    """A classifier as it was saved, to predict with."""
    config = load_config(name)
    if config.num_labels < 2 or config.problem_type in ("multi_label_classification", "regression"):
        raise InputError(f"{name} gives scores or several labels per row. Use a single-label classifier.")
    model, untrained = _load_model(name, config, hardware.config)
    if untrained:
        raise InputError(f"{name} has no trained classification head. Train one first, with it as the `model`.")
    return _assemble(name, model, hardware)


def load_encoder(name: str, classes: Sequence[str], hardware: Hardware, seed: int) -> Classifier:
    """An encoder with a head for these classes. An old head is kept only if it has the same class names."""
    config = load_config(name)
    old = [labels.key(str(config.id2label[at])) for at in range(config.num_labels)]
    config.id2label = dict(enumerate(classes))
    config.label2id = {label: at for at, label in enumerate(classes)}
    config.problem_type = "single_label_classification"
    hardware.seed(seed)
    model, _ = _load_model(name, config, hardware.config)
    classifier = _assemble(name, model, hardware)
    new = list(map(labels.key, classes))
    with torch.no_grad():
        for parameter in classifier.head.parameters():
            if sorted(old) == sorted(new):
                parameter.copy_(parameter[[old.index(label) for label in new]])
            elif parameter.dim() == 1:
                parameter.zero_()
            else:
                parameter.copy_(torch.randn(parameter.shape) * getattr(config, "initializer_range", 0.02))
    return classifier


def download_model(name: str, options: HardwareConfig) -> None:
    """Download all that a run needs of a model, by loading it."""
    load_encoder(name, ("a", "b"), Hardware(torch.device("cpu"), config=options), 0)
    log.info(f"{name} is in the Hugging Face cache.")


def is_fine_tuned(name: str) -> bool:
    """A one-output model (a reranker, a regressor) was not tuned on a classification task."""
    config = load_config(name)
    return config.num_labels > 1 and any("ForSequenceClassification" in kind for kind in config.architectures or [])


def default_rate(classifier: Classifier) -> float:
    """Narrow encoders need a higher learning rate than wide ones."""
    width = classifier.model.config.hidden_size
    return 3e-4 if width <= 256 else 1e-4 if width <= 512 else 5e-5 if width <= 768 else 1e-5


def position_limit(model: Any) -> int:
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if isinstance(table, torch.nn.Embedding) and table.padding_idx is not None:
        return table.num_embeddings - table.padding_idx - 1  # RoBERTa counts from the padding index
    return max(getattr(model.config, "max_position_embeddings", 0) or 0, 0) or 512


def load_config(name: str) -> Any:
    _check_reachable(name)
    with _loading(name):
        config = AutoConfig.from_pretrained(name, **_access(name))
    if type(config) not in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        raise InputError(f"{name} is a {config.model_type} model, which can't classify text. Use a text encoder.")
    return config


def _access(name: str) -> dict[str, Any]:
    return {"trust_remote_code": False, "local_files_only": name in _fetched}


def _check_reachable(name: str) -> None:
    if os.path.exists(name):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        if not (Path(name) / "config.json").is_file():
            raise InputError(f"{name} holds no model: it has no config.json. Give a model's folder or Hub id.")
        for path in Path(name).iterdir():
            if path.suffix in (".safetensors", ".json") and path.is_file() and not os.access(path, os.R_OK):
                raise InputError(f"Can't read {path}: permission denied. Its owner can allow that with chmod a+r.")
        return
    try:
        hf_hub_download(name, "config.json", local_files_only=name in _fetched)
    except hub_errors.GatedRepoError:
        raise InputError(f"{name} is gated. Accept its terms on huggingface.co, then run: hf auth login") from None
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError):
        fix = "Check the name. If it is private, run: hf auth login"
        raise InputError(f"{name} is neither a folder nor a model on the Hub. {fix}") from None
    except hub_errors.RemoteEntryNotFoundError:
        raise InputError(f"{name} is not a transformers model: it has no config.json. Use another.") from None
    except Exception as error:  # whatever the HTTP client raises
        raise InputError(
            f"Can't reach {name}: it is not a folder, not in the local cache, and the Hub did not give it. "
            "Check the name and the connection, or give a local folder."
        ) from error


def _load_model(name: str, config: Any, options: HardwareConfig) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that the checkpoint did not have."""
    with _loading(name):
        model, report = AutoModelForSequenceClassification.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,  # checkpoints may be stored in half precision
            use_safetensors=None if options.allow_pickle else True,
            use_kernels=False,  # they are code from the Hub
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **_access(name),
        )
    untrained = sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])])
    if body := [key for key in untrained if key.startswith(f"{model.base_model_prefix}.") and "pooler" not in key]:
        raise InputError(f"{name} lacks weights that its config needs: {listed(body, 2)}. Download or save it again.")
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()  # off the mapped file: its alignment would sway the rounding
    return model, untrained


def _assemble(name: str, model: Any, hardware: Hardware) -> Classifier:
    with _loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, **_access(name))
    _fetched.add(name)
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise InputError(f"{name} has no tokenizer vocabulary. Save the tokenizer beside the model.")
    if len(tokenizer) > model.get_input_embeddings().weight.shape[0]:
        raise InputError(f"{name} has more tokens than embeddings. Save the tokenizer that belongs to the model.")
    tokenizer.model_max_length = min(tokenizer.model_max_length, position_limit(model))
    return Classifier(name, model, tokenizer, hardware)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with silenced():
            yield
    except MemoryError:
        raise
    except Exception as error:  # transformers, tokenizers and safetensors each have their own kinds
        if "trust_remote_code" in str(error):
            raise InputError(f"{name} needs code of its own, which is never run. Use a stock architecture.") from error
        if isinstance(error, OSError) and "safetensors" in str(error):
            fix = "If it has pytorch_model.bin and you trust it, give `allow_pickle=True`."
            raise InputError(f"{name} has no safetensors weights. {fix}") from error
        raise InputError(f"Can't load {name} ({first_line(error)}). Download or save it again.") from error
