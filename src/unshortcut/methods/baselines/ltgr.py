"""LTGR (Du et al. 2021): learn a teacher's probabilities, smoothed on the rows where it takes a shortcut.

This is a reconstruction: it could be checked against neither the authors' code nor their text.
"""

import numpy as np
import torch
from torch import Tensor

from unshortcut.arrays import Indices
from unshortcut.edits.treatment import Treatment
from unshortcut.methods.base import Method
from unshortcut.methods.baselines.losses import ConfidenceRegularisation
from unshortcut.methods.bias import Bias, Source
from unshortcut.methods.job import Job
from unshortcut.methods.settings import RunSettings
from unshortcut.models.classifier import Classifier
from unshortcut.models.tokens import Tokens
from unshortcut.training import Loss, Stage, State, Step

_HEAD_SHARE = 0.05
_TEACHER_SHARE = 0.8


class Attribution(Source):
    """Gives each row's shortcut degree s as b_y, which is where confidence regularisation looks for it."""

    uses = ("gradient_steps",)
    replaceable = False

    def __call__(self, job: Job) -> Bias:
        train = job.rows
        engine = job.engine
        settings = job.settings
        labels = job.labels
        steps = settings.gradient_steps

        def attributions(name: str, stop_after: int | None) -> tuple[Classifier, np.ndarray]:
            teacher = engine.load(train.classes)
            engine.fit_cached(teacher, Stage(Treatment(train), name=name, stop_after=stop_after))

            def compute(_: str) -> State:
                return State({"shares": integrated_gradients(teacher, teacher.tokenize(train), labels, steps)})

            state = engine.cached(f"{name}-gradients", [teacher, teacher.tokenize(train), labels, steps], compute)
            return teacher, state.tensors["shares"].cpu().numpy()

        early = attributions("early-plain", stop_after=1)[1]
        teacher, final = attributions("plain", stop_after=None)
        tokens = teacher.tokenize(train)
        classes = len(train.classes)
        special = np.isin(tokens.ids, teacher.tokenizer.all_special_ids)
        s = engine.hardware.to_device(shortcut_degree(tokens, train.labels, special, early, final))[:, None]
        b = ((1 - s) / (classes - 1)).repeat(1, classes).scatter(1, labels[:, None], s)
        notes = {"mean_shortcut_degree": s.mean().item()}
        return Bias(b.clamp(min=1e-30).log(), notes=notes, predicts_labels=False)

    def cost(self, rows: int, settings: RunSettings) -> float:
        return 1 + 2 * 0.7 * settings.gradient_steps


class Ltgr(ConfidenceRegularisation):
    def forward(self, step: Step) -> Tensor:
        return _TEACHER_SHARE * super().forward(step) + (1 - _TEACHER_SHARE) * Loss.forward(self, step)


LTGR = Method(Attribution(), Ltgr, about="a teacher smoothed by its attributions")


def shortcut_degree(
    tokens: Tokens, labels: Indices, special: np.ndarray, early: np.ndarray, final: np.ndarray
) -> np.ndarray:
    """u + v, scaled to [0, 1]. u is 1 if a head word is among the two top tokens, and v is the cosine between
    the `early` and `final` attributions. Those and `special` have an entry for each token."""
    owner = np.repeat(np.arange(len(tokens)), tokens.lengths)
    vocabulary = int(tokens.ids.max()) + 1
    classes = int(labels.max()) + 1
    is_head = head_words(tokens.ids[~special], labels[owner[~special]], vocabulary, classes)
    early = early * ~special
    final = final * ~special
    ranked = np.lexsort((-final, special, owner))
    top = ranked[np.arange(len(owner)) - tokens.starts[owner] < 2]
    u = np.bincount(owner[top], is_head[tokens.ids[top], labels[owner[top]]], len(tokens)) > 0
    dot, first, second = (np.bincount(owner, values, len(tokens)) for values in (early * final, early**2, final**2))
    s = u + dot / np.maximum(np.sqrt(first * second), 1e-30)
    return np.asarray((s - s.min()) / max(np.ptp(s), 1e-12), np.float32)


def head_words(ids: np.ndarray, labels: Indices, vocabulary: int, classes: int) -> np.ndarray:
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
    hardware = classifier.hardware
    shares = torch.zeros(len(tokens.ids), device=labels.device)
    path: list[Tensor] = []

    def scale(_: object, __: object, embedded: Tensor) -> Tensor:
        path[:] = embedded.detach(), (embedded.detach() * share).requires_grad_()
        return path[1]

    with classifier.model.get_input_embeddings().register_forward_hook(scale):
        for rows in classifier.batches(tokens, "Integrated gradients"):
            total = 0.0
            for share in (np.arange(steps) + 0.5) / steps:  # noqa: B007 (`scale` reads it)
                with hardware.autocast(hardware.precision):
                    h = classifier.stock.features(tokens, rows)
                gold = classifier.head(h.float()).softmax(1).gather(1, labels[hardware.to_device(rows), None])
                total += torch.autograd.grad(gold.sum(), path[1])[0]  # type: ignore[assignment]
            real = hardware.to_device(tokens.attention_mask(rows, classifier.stock.padding))
            found = (path[0] * total / steps).norm(dim=2)
            found = found.T if classifier.model.config.model_type == "xlnet" else found  # it embeds [length, rows]
            shares[hardware.to_device(tokens.token_indices(rows)[0])] = found[real]
    return hardware.all_reduce(shares)
