"""The "known bias" models for pairs of texts: word overlap, and one text alone."""

from collections import defaultdict
from dataclasses import replace
from itertools import count

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn import functional

from unshortcut import log
from unshortcut.cues.kinds.measures import overlap_features
from unshortcut.cues.matcher import words
from unshortcut.data import Examples, column_key, labels
from unshortcut.edits.treatment import Treatment
from unshortcut.errors import InputError, listed, quoted
from unshortcut.methods.bias import Bias, Source, load_untuned, rows_to_fit
from unshortcut.methods.job import Job
from unshortcut.methods.settings import RunSettings
from unshortcut.models.classifier import Classifier
from unshortcut.training import PASS_COST, Stage, State


class Overlap(Source):
    """Logistic regression on how much of the second text is in the first (Clark et al. 2019)."""

    needs = "pairs"
    uses = ("bias_model",)

    def __call__(self, job: Job) -> Bias:
        train = job.rows
        engine = job.engine
        settings = job.settings
        encoder = engine.load(train.classes, settings.bias_model)
        rows = rows_to_fit(job)
        state = engine.cached("overlap", [encoder, train, "overlap"], lambda _: State({"x": _features(train, encoder)}))
        x = state.tensors["x"].numpy()
        classes = list(map(labels.key, train.classes))
        # In NLI, overlap predicts entailment only. The other classes share the remaining probability equally.
        entailment = classes.index("entailment") if "entailment" in classes else None
        target = train.labels if entailment is None else train.labels == entailment
        model = make_pipeline(StandardScaler(), LogisticRegression(C=100, class_weight="balanced", max_iter=1000))
        b = model.fit(x[rows], target[rows]).predict_proba(x)
        if entailment is not None:
            b = np.where(np.arange(len(classes)) == entailment, b[:, 1:], b[:, :1] / (len(classes) - 1))
        return Bias(engine.hardware.to_device(np.log(np.maximum(b, 1e-30)).astype(np.float32)), rows)

    def check(self, train: Examples, settings: RunSettings) -> None:
        _check_pairs(train)


class OneText(Source):
    """The partial-input model: the main encoder, shown one text of each pair (Schuster et al. 2019)."""

    needs = "pairs; `bias_text`, unless a column is 'claim' or 'hypothesis'"
    uses = ("bias_model", "bias_text")

    def __call__(self, job: Job) -> Bias:
        train = job.rows
        engine = job.engine
        settings = job.settings
        column = _column(train, settings)
        rows = rows_to_fit(job)
        log.info(f"The bias model sees {quoted(column)} only.")
        model = load_untuned(job)
        partial = replace(train, texts=train.column(column), pairs=None)
        engine.fit_cached(model, Stage(Treatment(partial), name="one-text", rows=rows))
        g = engine.features("one-text", model, model.tokenize(partial))
        return Bias.of_encoder(model, g, rows, {"column": column})

    def check(self, train: Examples, settings: RunSettings) -> None:
        _check_pairs(train)
        _column(train, settings)

    def cost(self, rows: int, settings: RunSettings) -> float:
        return (settings.epochs + PASS_COST) * 0.4


def _check_pairs(train: Examples) -> None:
    if train.pairs is None:
        raise InputError(f"This method needs pairs, and {train.name} has one text a row. Choose another `method`.")


def _column(train: Examples, settings: RunSettings) -> str:
    wanted = [column_key(settings.bias_text)] if settings.bias_text else ["claim", "hypothesis"]
    for column in train.columns.texts:
        if column_key(column) in wanted:
            return column
    raise InputError(f"This method needs `bias_text` to name one of {listed(train.columns.texts)}.")


def _features(train: Examples, encoder: Classifier) -> Tensor:
    """Four features of shared words, and the mean, lowest and second lowest of each word's best cosine."""
    word_ids: dict[str, int] = defaultdict(count().__next__)
    sides = []
    for texts in train.sides:
        sides.append([[word_ids[word] for word in words(text)] for text in texts])
    vectors = _word_vectors(list(word_ids), encoder).numpy()
    features = np.zeros((len(train), 7), np.float32)
    with log.progress("Measuring word overlap", len(train)) as advance:
        for row, (first, second) in enumerate(zip(*sides, strict=True)):
            features[row, :4] = overlap_features(first, second)
            if first and second:
                cosines = vectors[second] @ vectors[first].T
                best = np.sort(cosines.max(1))
                features[row, 4:] = best.mean(), best[0], best[min(1, len(best) - 1)]
            advance(1)
    return torch.from_numpy(features)


@torch.no_grad()
def _word_vectors(vocabulary: list[str], encoder: Classifier) -> Tensor:
    """The mean of the encoder's input embeddings over each word's pieces, at unit length."""
    pieces = encoder.tokenizer([f" {word}" for word in vocabulary] or [""], add_special_tokens=False, truncation=True)
    lengths = torch.tensor([len(ids) for ids in pieces["input_ids"]])
    flat = torch.tensor([piece for ids in pieces["input_ids"] for piece in ids], dtype=torch.int64)
    table = encoder.model.get_input_embeddings().weight.cpu()
    return functional.normalize(functional.embedding_bag(flat, table, lengths.cumsum(0) - lengths))
