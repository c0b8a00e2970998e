"""Texts as vectors of length 1: the mean of a model's last layer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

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
        """For pairs: how the two texts' vectors differ and agree."""
        title = "Reading the rows with the sentence encoder"
        first, *others = (self._vectors(texts, min(most_tokens, _TEXT_TOKENS), title) for texts in examples.sides)
        if others:
            return np.column_stack([np.abs(first - others[0]), first * others[0] * first.shape[1] ** 0.5])
        return first

    @torch.no_grad()
    def _vectors(self, texts: Sequence[str], most_tokens: int, title: str | None) -> Floats:
        tokens = tokenize(self._tokenizer, texts, None, limit=most_tokens)
        vectors = np.zeros((len(texts), self._encoder.config.hidden_size), np.float32)
        with log.progress(title, len(texts)) as advance:
            for rows in tokens.batches(_BATCH_TOKENS):
                padded = tokens.padded(rows, self._tokenizer.pad_token_id)
                inputs = {name: self.hardware.to_device(values) for name, values in padded.items()}
                with self.hardware.autocast(self.hardware.precision):
                    states = self._encoder(**inputs).last_hidden_state
                vectors[rows] = _unit_mean(states, inputs["attention_mask"]).cpu().numpy()
                advance(len(rows))
        return vectors


def encode_rows(model: Predictor, examples: Examples, encoder: SentenceEncoder | None) -> Encoded:
    """With the vectors of the model and of the encoder. A function's scores are all the vector that it has."""
    if isinstance(model, ModelPredictor):
        logits, states = _logits_and_vectors(model.model, model.model.tokenize(examples), f"Reading {examples.name}")
        probabilities = model.task.probabilities(logits.cpu().double().numpy(), model.model.classes)
        vectors = [states.cpu().numpy()]
    else:
        probabilities = model.predict_proba(examples)
        vectors = [probabilities]
    if encoder:
        length = model.model.training_length if isinstance(model, ModelPredictor) else None
        vectors.append(encoder.of_rows(examples, length or _TEXT_TOKENS))
    return Encoded(examples, probabilities, vectors)


@torch.no_grad()
def _logits_and_vectors(model: Classifier, tokens: Tokens, title: str) -> tuple[Tensor, Tensor]:
    """From one pass over the rows."""
    hardware = model.hardware
    states = []
    logits = torch.zeros(len(tokens), len(model.classes), device=hardware.device)
    vectors = torch.zeros(len(tokens), model.model.config.get_text_config().hidden_size, device=hardware.device)
    with model.model.base_model.register_forward_hook(lambda _, inputs, output: states.append(output[0])):
        for rows in model.batches(tokens, title):
            places = hardware.to_device(rows)
            with hardware.autocast(hardware.precision):
                logits[places] = model.stock.logits(tokens, rows).float() * model.stock.h_scale
            vectors[places] = _unit_mean(
                states.pop(), hardware.to_device(tokens.attention_mask(rows, model.stock.padding))
            )
    if model.stock.h_scale != 1:  # the head's weights are scaled, and its intercept is not
        logits -= (model.stock.h_scale - 1) * model.head.bias
    return hardware.all_reduce(logits), hardware.all_reduce(vectors)


def _unit_mean(states: Tensor, mask: Tensor) -> Tensor:
    return torch.nn.functional.normalize((states.float() * mask[..., None]).sum(1))
