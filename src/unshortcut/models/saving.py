"""Save a stock checkpoint that transformers 4.57, which many servers still pin, reads as version 5 does."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase
from transformers.utils import logging as transformers_logging

from unshortcut import files
from unshortcut.models.stock import NO_PAD_TOKEN
from unshortcut.records import Notes


def save(model: Any, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    with files.writing(folder), silenced():
        model.save_pretrained(folder)
    _save_tokenizer_and_mend_config(model, tokenizer, folder)


def save_without_weights(model: Any, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    with files.writing(folder):
        model.config.save_pretrained(folder)
    _save_tokenizer_and_mend_config(model, tokenizer, folder)


def _save_tokenizer_and_mend_config(model: Any, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    with files.writing(folder), silenced():
        backend = getattr(tokenizer, "backend_tokenizer", None)
        if backend:
            backend.no_truncation()  # or our last call's settings would be stored with it
        tokenizer.save_pretrained(folder)
    with _editing(folder / "tokenizer_config.json") as config:
        # The versions' defaults differ, and only version 5 lets a model ignore an input that it has no use for.
        accepted = inspect.signature(model.forward).parameters
        config["model_input_names"] = [name for name in tokenizer.model_input_names if name in accepted]
        if config.get("tokenizer_class") == "TokenizersBackend":
            config["tokenizer_class"] = "PreTrainedTokenizerFast"
        if isinstance(config.get("extra_special_tokens"), list):  # version 4 wants a dict under that key
            config["additional_special_tokens"] = config.pop("extra_special_tokens")
    with _editing(folder / "config.json") as config:
        config["id2label"] = model.config.id2label  # it is left out where the names are the default ones
        for part in filter(None, (config, config.get("text_config"))):
            part |= _rope_for_version_4(part)
            if part.get("pad_token_id") == NO_PAD_TOKEN:
                part["pad_token_id"] = None


def _rope_for_version_4(config: Notes) -> Notes:
    """Version 5 keeps these settings in `rope_parameters`, with a set for each kind of layer in some models."""
    rope = config.get("rope_parameters") or {}
    full = rope.get("full_attention") or rope
    sliding = rope.get("sliding_attention") or {}
    names = ("rope_theta", "rope_local_base_freq")
    if config.get("model_type", "").startswith("modernbert"):
        names = ("global_rope_theta", "local_rope_theta")
    older = dict(zip(names, (full.get("rope_theta"), sliding.get("rope_theta")), strict=True))
    older["partial_rotary_factor"] = full.get("partial_rotary_factor")
    if full.get("rope_type", "default") != "default":
        older["rope_scaling"] = {name: value for name, value in full.items() if name != "rope_theta"}
    return {name: value for name, value in older.items() if value is not None}


@contextmanager
def _editing(path: Path) -> Iterator[Notes]:
    content = json.loads(path.read_bytes())
    yield content
    files.write_text(path, json.dumps(content, indent=2) + "\n")


@contextmanager
def silenced() -> Iterator[None]:
    """Hide transformers' reports of the new head, and its bars for reading and writing weights."""
    level = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    hook = transformers_logging.set_tqdm_hook(lambda make, args, options: make(*args, **{**options, "disable": True}))
    try:
        yield
    finally:
        transformers_logging.set_verbosity(level)
        transformers_logging.set_tqdm_hook(hook)
