"""Texts as vectors of length 1: the means of two of a model's layers.

The last layer has kept what its training needed. An inner one still has the style and wording that a new source may
need.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers.utils.generic import ModelOutput

from unshortcut import log
from unshortcut.arrays import Floats
from unshortcut.config import WORD_MODEL
from unshortcut.data import Examples
from unshortcut.errors import InputError
from unshortcut.evaluation.predictions import Predictor
from unshortcut.models import loading
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import Hardware
from unshortcut.models.predictor import ModelPredictor
from unshortcut.models.tokens import Tokens, tokenize
from unshortcut.models.word_vectors import no_word_model
from unshortcut.traffic.teacher import Encoded

_BATCH_TOKENS = 2048
_TEXT_TOKENS = 128
INNER_DEPTH = 2 / 3


class SentenceEncoder:
    """A pretrained encoder that knows what texts mean, and nothing of the task."""

    def __init__(self, name: str = WORD_MODEL, hardware: Hardware | None = None) -> None:
        self.hardware = hardware or Hardware(torch.device("cpu"))
        try:
            with torch.random.fork_rng(devices=[]):
                encoder, self._tokenizer = loading.load_bare(name)
        except InputError as error:
            raise no_word_model(error) from error
        self._encoder = encoder.to(self.hardware.device)

    def of_rows(self, examples: Examples, most_tokens: int = _TEXT_TOKENS) -> Floats:
        """[2 layers, rows, width]. For pairs: how the two texts' vectors differ and agree."""
        title = "Reading the rows with the sentence encoder"
        first, *others = (self._vectors(texts, min(most_tokens, _TEXT_TOKENS), title) for texts in examples.sides)
        if others:
            return np.concatenate([np.abs(first - others[0]), first * others[0] * first.shape[2] ** 0.5], axis=2)
        return first

    @torch.no_grad()
    def _vectors(self, texts: Sequence[str], most_tokens: int, title: str | None) -> Floats:
        tokens = tokenize(self._tokenizer, texts, None, limit=most_tokens)
        vectors = np.zeros((2, len(texts), self._encoder.config.hidden_size), np.float32)
        with log.progress(title, len(texts)) as advance:
            for rows in tokens.batches(_BATCH_TOKENS):
                padded = tokens.padded(rows, self._tokenizer.pad_token_id)
                inputs = {name: self.hardware.to_device(values) for name, values in padded.items()}
                with self.hardware.autocast(self.hardware.precision):
                    output = self._encoder(**inputs, output_hidden_states=True)
                vectors[:, rows] = _layer_means(output, inputs["attention_mask"]).cpu().numpy()
                advance(len(rows))
        return vectors


def encode_rows(model: Predictor, examples: Examples, encoder: SentenceEncoder | None) -> Encoded:
    """With the vectors of the model and of the encoder. A function's scores are all the vector that it has."""
    if isinstance(model, ModelPredictor):
        logits, states = _logits_and_vectors(model.model, model.model.tokenize(examples), f"Reading {examples.name}")
        probabilities = model.task.probabilities(logits.cpu().double().numpy(), model.model.classes)
        vectors = list(states.cpu().numpy())
    else:
        probabilities = model.predict_proba(examples)
        vectors = [probabilities]
    if encoder:
        length = model.model.training_length if isinstance(model, ModelPredictor) else None
        vectors.extend(encoder.of_rows(examples, length or _TEXT_TOKENS))
    return Encoded(examples, probabilities, vectors)


@torch.no_grad()
def _logits_and_vectors(model: Classifier, tokens: Tokens, title: str) -> tuple[Tensor, Tensor]:
    """From one pass over the rows."""
    hardware = model.hardware
    logits = torch.zeros(len(tokens), len(model.classes), device=hardware.device)
    vectors = torch.zeros(2, len(tokens), model.model.config.get_text_config().hidden_size, device=hardware.device)
    for rows in model.batches(tokens, title):
        places = hardware.to_device(rows)
        inputs = model.stock.inputs(tokens, rows)
        with hardware.autocast(hardware.precision):
            output = model.model(**inputs, output_hidden_states=True)
        logits[places] = output.logits.float() * model.stock.h_scale
        vectors[:, places] = _layer_means(output, inputs["attention_mask"])
    if model.stock.h_scale != 1:  # the head's weights are scaled, and its intercept is not
        logits -= (model.stock.h_scale - 1) * model.head.bias
    return hardware.all_reduce(logits), hardware.all_reduce(vectors)


def _layer_means(output: ModelOutput, mask: Tensor) -> Tensor:
    """[2, rows, width]: of the inner layer, and of the last."""
    layers = output.get("hidden_states") or output["decoder_hidden_states"]
    # Inside a decoder, the first token's state is so long that it would be all of the mean.
    inner = normalize(layers[round(INNER_DEPTH * (len(layers) - 1))].float(), dim=2)
    states = torch.stack([inner, layers[-1].float()])
    return normalize((states * mask[..., None]).sum(2), dim=2)
