"""What words mean, from a sentence encoder's table of token embeddings. That takes no forward pass, and no torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from unshortcut.arrays import Floats
from unshortcut.config import WORD_MODEL
from unshortcut.errors import InputError, first_line
from unshortcut.models import sources

_TABLE_NAMES = ("word_embeddings.weight", "tok_embeddings.weight", "embed_tokens.weight", "shared.weight")


def embed_words(words: Sequence[str], model: str = WORD_MODEL) -> Floats:
    """A vector of length 1 for each word: the mean of its tokens' embeddings, less the mean of all the words."""
    try:
        folder = sources.local_folder(model)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        table = _token_embeddings(folder)
    except InputError as error:
        raise no_word_model(error) from error
    except Exception as error:  # tokenizers and safetensors each have their own kinds
        raise no_word_model(f"Can't load {model} ({first_line(error)}).") from error
    tokenizer.no_padding()
    encodings = tokenizer.encode_batch(list(words), add_special_tokens=False)
    vectors = np.array([table[encoding.ids or [0]].mean(0) for encoding in encodings], np.float64)
    vectors -= vectors.mean(0)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))


def no_word_model(reason: object) -> InputError:
    return InputError(
        f"A sentence encoder is needed to judge what texts mean. {reason} "
        "Name another with `word_model`, or do without one with `word_model='none'`."
    )


def _token_embeddings(folder: Path) -> Floats:
    for path in sorted(folder.glob("*.safetensors")):
        with safe_open(path, "numpy") as weights:
            for name in weights.keys():  # noqa: SIM118 (not a dict)
                if name.endswith(_TABLE_NAMES):
                    return np.asarray(weights.get_tensor(name))
    raise InputError(f"{folder} has no safetensors file with token embeddings.")
