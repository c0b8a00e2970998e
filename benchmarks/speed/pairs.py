"""Pair search against FAISS's flat range search, on the h of a BERT-tiny that was trained on MNLI."""

import tempfile
from typing import Any

import numpy as np

from benchmarks.common import LENGTH, MODELS, mnli, records, sampled
from benchmarks.speed.turns import Turns, alternate
from unshortcut.report.tables import Cells

TAU = 0.9
ROWS = 30_000


def run(options: Any) -> Cells:
    h, labels, logits = _trained_features(options)
    confidence, predicted = logits.softmax(1).max(1)
    table = [["confident rows", "pairs", "pairs that FAISS finds", "seconds", "times as fast as FAISS"]]
    for share in (0.2, 0.8):
        confident = confidence > confidence.quantile(1 - share)
        inputs = h.numpy(), labels, predicted.numpy(), confident.numpy()
        theirs, ours = alternate({"faiss": (_faiss, *inputs), "ours": (_ours, *inputs)}).values()
        pairs = [f"{found['counts'].sum() // 2:,}" for found in (ours, theirs)]
        table.append(
            [f"{confident.sum():,}", *pairs, f"{ours['seconds']:.2f}", f"{theirs['seconds'] / ours['seconds']:.1f}"]
        )
    return table


def _trained_features(options: Any) -> tuple[Any, ...]:
    import unshortcut
    from unshortcut.config import HardwareConfig
    from unshortcut.models.hardware import Hardware
    from unshortcut.models.loading import load_trained

    rows = sampled(mnli(options.data / "mnli"), round(ROWS * options.scale))
    with tempfile.TemporaryDirectory() as folder:
        unshortcut.train(records(rows), out=folder, method="plain", model=MODELS["tiny"], max_length=LENGTH, epochs=2)
        classifier = load_trained(folder, Hardware.choose(HardwareConfig()))
    h = classifier.features(classifier.tokenize(rows))
    return h.cpu(), rows.labels, classifier.head(h).detach().cpu()


def _ours(turns: Turns, *arrays: np.ndarray) -> dict[str, Any]:
    import torch

    from unshortcut.config import HardwareConfig
    from unshortcut.methods.ci_snlu.retrospection import update_g
    from unshortcut.models.hardware import Hardware

    hardware = Hardware.choose(HardwareConfig())
    h, labels, predicted, confident = map(hardware.to_device, arrays)
    g = torch.zeros_like(h)
    turns()
    counts = update_g(g, h, labels, predicted, confident, tau=TAU, alpha=1).cpu()
    turns()
    return {"counts": counts.numpy(), "g": g.cpu().numpy()}


def _faiss(
    turns: Turns, h: np.ndarray, labels: np.ndarray, predicted: np.ndarray, confident: np.ndarray
) -> dict[str, Any]:
    """FAISS at its best: confident rows only, each two labels searched once, and the sums by sparse products."""
    import faiss
    from scipy import sparse

    turns()
    unit, right = h / np.linalg.norm(h, axis=1, keepdims=True), labels == predicted
    sums, counts = np.zeros_like(h), np.zeros(len(h), np.int64)
    for label in np.unique(labels)[:-1]:
        others = np.flatnonzero(confident & (labels > label))
        index, theirs = faiss.IndexFlatIP(h.shape[1]), h[others]
        index.add(unit[others])
        own = np.flatnonzero(confident & (labels == label))
        for rows in np.array_split(own, len(own) // 4096 + 1):
            limits, _, found = index.range_search(unit[rows], TAU)
            limits = limits.astype(np.int64)
            kept = np.repeat(right[rows], np.diff(limits)) | right[others][found]
            paired = sparse.csr_array((kept.astype(np.float32), found, limits), (len(rows), len(others)))
            sums[rows] += paired @ theirs
            sums[others] += paired.T @ h[rows]
            counts[rows] += paired.sum(1).astype(np.int64)
            counts[others] += paired.sum(0).astype(np.int64)
    g = sums / np.maximum(counts, 1)[:, None]
    turns()
    return {"counts": counts, "g": g}
