"""What a pretrained sentence encoder knows of single words."""

from collections.abc import Sequence

import numpy as np
import torch

from unshortcut import log
from unshortcut.arrays import Floats
from unshortcut.config import WORD_MODEL
from unshortcut.errors import InputError
from unshortcut.models import loading

_BATCH = 256


def embedded(words: Sequence[str], model: str = WORD_MODEL) -> Floats | None:
    """A vector of length 1 for each. None, with a warning, where the model can't be loaded."""
    try:
        with torch.random.fork_rng(devices=[]):
            encoder, tokenizer = loading.load_bare(model)
    except InputError as error:
        log.warning(f"What words mean is not used as evidence. {error}")
        return None
    vectors = []
    for start in range(0, len(words), _BATCH):
        tokens = tokenizer(
            list(words[start : start + _BATCH]), padding=True, truncation=True, max_length=8, return_tensors="pt"
        )
        with torch.no_grad():
            summed = (encoder(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
        vectors.append(torch.nn.functional.normalize(summed.float()).numpy())
    return np.concatenate(vectors).astype(np.float64)
