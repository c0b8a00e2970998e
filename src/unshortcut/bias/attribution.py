"""LTGR's measure of how far a teacher takes a shortcut on each row (Du et al. 2021).

A reconstruction: it could be checked against neither the authors' code nor their text.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unshortcut.bias.source import Bias, Source
from unshortcut.data.rows import Indices
from unshortcut.encoder.classifier import Classifier
from unshortcut.encoder.tokens import Tokens
from unshortcut.settings import Training
from unshortcut.training.job import Job
from unshortcut.training.storage import Saved

_HEAD_SHARE = 0.05


class Attribution(Source):
    """Gives the measure s as b_y, which is where confidence regularisation looks for it."""

    def __call__(self, job: Job) -> Bias:
        early, final = (_attributions(job, stage, stop) for stage, stop in (("early-plain", 1), ("plain", None)))
        special = np.isin(job.tokens.ids, job.load().tokenizer.all_special_ids)
        s = job.hardware.put(shortcut_degree(job.tokens, job.rows.labels, special, early, final))[:, None]
        classes = len(job.rows.classes)
        b = ((1 - s) / (classes - 1)).repeat(1, classes).scatter(1, job.labels[:, None], s)
        return Bias(b.clamp(min=1e-30).log(), notes={"mean_shortcut_degree": s.mean().item()}, is_model=False)

    def cost(self, rows: int, settings: Training) -> float:
        return 1 + 2 * 0.7 * settings.gradient_steps


def shortcut_degree(
    tokens: Tokens, labels: Indices, special: NDArray[np.bool_], early: NDArray[np.float32], final: NDArray[np.float32]
) -> NDArray[np.float32]:
    """u + v, scaled to [0, 1]. `special`, `early` and `final` have an entry per token."""
    owner = np.repeat(np.arange(len(tokens)), tokens.lengths)
    is_head = head_words(
        tokens.ids[~special], labels[owner[~special]], int(tokens.ids.max()) + 1, int(labels.max()) + 1
    )
    early, final = early * ~special, final * ~special
    ranked = np.lexsort((-final, special, owner))
    top = ranked[np.arange(len(owner)) - tokens.starts[owner] < 2]
    u = np.bincount(owner[top], is_head[tokens.ids[top], labels[owner[top]]], len(tokens)) > 0
    dot, first, second = (np.bincount(owner, values, len(tokens)) for values in (early * final, early**2, final**2))
    s = u + dot / np.maximum(np.sqrt(first * second), 1e-30)
    return np.asarray((s - s.min()) / max(np.ptp(s), 1e-12), np.float32)


def head_words(ids: NDArray[np.int32], labels: Indices, vocabulary: int, classes: int) -> NDArray[np.bool_]:
    """[vocabulary, classes]: each label's top words by local mutual information, p(w, y) log(p(y | w) / p(y))."""
    joint = np.zeros((vocabulary, classes))
    np.add.at(joint, (ids, labels), 1 / max(len(ids), 1))
    apart = joint.sum(1, keepdims=True) * joint.sum(0)
    information = joint * np.log(np.divide(joint, apart, out=np.ones_like(joint), where=joint > 0))
    best = np.argsort(-information, axis=0, kind="stable")[: max(1, round(_HEAD_SHARE * joint.any(1).sum()))]
    is_head = np.zeros(joint.shape, bool)
    np.put_along_axis(is_head, best, values=True, axis=0)
    return is_head & (joint > 0)


def integrated_gradients(classifier: Classifier, tokens: Tokens, labels: Tensor, steps: int) -> Tensor:
    """Each token's share in the gold label's probability, from a baseline of zero word embeddings (L2 norm)."""
    hardware, shares = classifier.hardware, torch.zeros(len(tokens.ids), device=labels.device)
    path: list[Tensor] = []

    def scale(_: object, __: object, embedded: Tensor) -> Tensor:
        path[:] = embedded.detach(), (embedded.detach() * share).requires_grad_()
        return path[1]

    with classifier.model.get_input_embeddings().register_forward_hook(scale):
        for rows in classifier.batches(tokens, "Integrated gradients"):
            total = 0.0
            for share in (np.arange(steps) + 0.5) / steps:  # noqa: B007 (`scale` reads it)
                with hardware.autocast(hardware.precision):
                    h = classifier.stock(tokens, rows)
                gold = classifier.head(h.float()).softmax(1).gather(1, labels[hardware.put(rows), None])
                total += torch.autograd.grad(gold.sum(), path[1])[0]  # type: ignore[assignment]
            real = hardware.put(np.arange(path[0].shape[1]) < tokens.lengths[rows, None])
            shares[hardware.put(tokens.places(rows)[0])] = (path[0] * total / steps).norm(dim=2)[real]
    return hardware.sum(shares)


def _attributions(job: Job, stage: str, stop_after: int | None) -> NDArray[np.float32]:
    teacher, steps = job.load(), job.settings.gradient_steps
    job.train(stage, teacher, job.tokens, stop_after=stop_after)
    saved = job.remember(
        f"{stage}-gradients",
        [teacher, job.tokens, job.rows.labels, steps],
        lambda: Saved({"shares": integrated_gradients(teacher, job.tokens, job.labels, steps)}),
    )
    return saved.tensors["shares"].cpu().numpy()
