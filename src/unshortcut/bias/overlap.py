"""The word-overlap model (Clark et al. 2019): logistic regression on how much of the second text is in the first."""

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn import functional

from unshortcut import console
from unshortcut.bias.calibration import rows_to_fit
from unshortcut.bias.source import Bias, Source
from unshortcut.data import labels
from unshortcut.data.rows import Rows
from unshortcut.data.words import overlap_features, words
from unshortcut.encoder.classifier import Classifier
from unshortcut.errors import InputError
from unshortcut.settings import Training
from unshortcut.training.job import Job
from unshortcut.training.storage import Saved


class Overlap(Source):
    needs = "pairs"

    def __call__(self, job: Job) -> Bias:
        encoder, rows = job.load(job.settings.bias_model), rows_to_fit(job)
        saved = job.remember(
            "overlap",
            [encoder, job.rows, "overlap"],
            lambda: Saved({"x": torch.from_numpy(features(job.rows, encoder))}),
        )
        x, gold, classes = (saved.tensors["x"].numpy(), job.rows.labels, list(map(labels.key, job.rows.classes)))
        # In NLI, overlap speaks of entailment only; the other classes share what is left equally.
        entailment = classes.index("entailment") if "entailment" in classes else None
        target = gold if entailment is None else gold == entailment
        model = make_pipeline(StandardScaler(), LogisticRegression(C=100, class_weight="balanced", max_iter=1000))
        b = model.fit(x[rows], target[rows]).predict_proba(x)
        if entailment is not None:
            b = np.where(np.arange(len(classes)) == entailment, b[:, 1:], b[:, :1] / (len(classes) - 1))
        return Bias(job.hardware.put(np.log(np.maximum(b, 1e-30)).astype(np.float32)), rows)

    def check(self, rows: Rows, settings: Training) -> None:
        if rows.pairs is None:
            raise InputError(
                f"--method {settings.method} needs pairs, and {rows.name} has one text a row. Choose another."
            )


def features(rows: Rows, encoder: Classifier) -> NDArray[np.float32]:
    """Four features of shared words, and the mean, lowest and second lowest of each word's best cosine."""
    numbers: dict[str, int] = {}
    first, second = (
        [[numbers.setdefault(word, len(numbers)) for word in words(text)] for text in texts]
        for texts in (rows.texts, rows.pairs or [])
    )
    vectors = _word_vectors(list(numbers), encoder).numpy()
    x = np.zeros((len(rows), 7), np.float32)
    with console.progress("Measuring word overlap", len(rows)) as advance:
        for at, (ours, theirs) in enumerate(zip(first, second, strict=True)):
            x[at, :4] = overlap_features(ours, theirs)
            if ours and theirs:
                best = np.sort((vectors[theirs] @ vectors[ours].T).max(1))
                x[at, 4:] = best.mean(), best[0], best[min(1, len(best) - 1)]
            advance(1)
    return x


@torch.no_grad()
def _word_vectors(vocabulary: list[str], encoder: Classifier) -> Tensor:
    """The mean of the encoder's input embeddings over each word's pieces, at unit length."""
    pieces = encoder.tokenizer([f" {word}" for word in vocabulary] or [""], add_special_tokens=False, truncation=True)
    lengths = torch.tensor([len(ids) for ids in pieces["input_ids"]])
    flat = torch.tensor([piece for ids in pieces["input_ids"] for piece in ids], dtype=torch.int64)
    table = encoder.model.get_input_embeddings().weight.cpu()
    return functional.normalize(functional.embedding_bag(flat, table, lengths.cumsum(0) - lengths))
