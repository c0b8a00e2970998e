"""Pair search against FAISS's flat range search, and its memory at MNLI's full size."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import LENGTH, MODELS, Turns, alone, alternate, mnli, peak_megabytes, table_file

TAU = 0.9
FULL_SIZE = 392_702


def run(options: Any) -> list[list[list[str]]]:
    h, labels, logits = _real(options)
    confidence, predicted = (values.numpy() for values in logits.softmax(1).max(1))
    speed = [
        [
            "confident rows",
            "pairs",
            "FAISS, s",
            "unshortcut, s",
            "ratio",
            "rows whose partner counts differ",
            "largest gap in g",
        ]
    ]
    for share in (0.1, 0.5):
        confident = confidence > np.quantile(confidence, 1 - share)
        inputs = h.numpy(), labels, predicted, confident
        theirs, ours = alternate({"faiss": (_faiss, *inputs), "ours": (_ours, *inputs)}).values()
        same = theirs["counts"] == ours["counts"]
        speed.append(
            [
                f"{confident.sum():,} of {len(h):,}",
                f"{ours['counts'].sum() // 2:,} (FAISS: {theirs['counts'].sum() // 2:,})",
                *(f"{found['seconds']:.2f}" for found in (theirs, ours)),
                f"{theirs['seconds'] / ours['seconds']:.1f}x",
                str((~same).sum()),
                f"{np.abs(theirs['g'] - ours['g'])[same].max():.0e}",
            ]
        )
    memory = [["synthetic h", "pairs", "seconds", "MB beyond h and g"]]
    full = round(FULL_SIZE * min(options.scale, 1))
    for title, size, noise in (
        ("three classes", full, None),
        ("one dense cluster", full, 0.1),
        ("one cluster, cosines around tau", full // 20, 0.333),
    ):
        found = alone(_large, size, noise)
        memory.append(
            [
                f"{size:,} x 768, {title}",
                f"{found['pairs']:,}",
                f"{found['took']:.1f}",
                f"{found['peak'] - found['before']:.0f}",
            ]
        )
    return [speed, memory]


def clusters(size: int, width: int, noise: float | None = None) -> tuple[Any, ...]:
    """h, labels, predictions and confidence. By default, like a trained BERT-base: a cluster for each
    class, 60% of the rows confident and 1% of those wrong. With `noise`, every row is in one cluster."""
    import torch

    torch.manual_seed(0)
    predicted = torch.randint(3, (size,))
    centres = torch.randn(3, width) if noise is None else torch.ones(3, width)
    h = torch.empty(size, width).normal_(std=noise or 0.3)
    for rows in torch.arange(size).split(4096):
        h[rows] += centres[predicted[rows]]
    labels = torch.where(torch.rand(size) < 0.01, (predicted + 1) % 3, predicted)
    return h, labels, predicted, torch.rand(size) < (0.6 if noise is None else 1.1)


def _real(options: Any) -> tuple[Any, ...]:
    import unshortcut
    from unshortcut.config import HardwareConfig
    from unshortcut.models.hardware import Hardware
    from unshortcut.models.loading import load_trained
    from unshortcut.models.tokens import tokenize

    rows = mnli(options.mnli)
    rows = rows.take(np.arange(min(len(rows), round(100_000 * options.scale))))
    with tempfile.TemporaryDirectory() as folder:
        run = options.run or unshortcut.train(
            table_file(options.mnli, "train"),
            out=folder,
            method="plain",
            model=MODELS["tiny"],
            max_length=LENGTH,
            max_rows=len(rows),
        )
        classifier = load_trained(str(Path(run) / "model"), Hardware.choose(HardwareConfig()))
    h = classifier.features(tokenize(classifier.tokenizer, rows.texts, rows.pairs))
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


def _large(_: Turns, size: int, noise: float | None) -> dict[str, Any]:
    import torch

    from unshortcut.methods.ci_snlu.retrospection import update_g

    h, labels, predicted, confident = clusters(size, 768, noise)
    g = torch.ones_like(h)
    before, started = peak_megabytes(), time.perf_counter()
    counts = update_g(g, h, labels, predicted, confident, tau=TAU, alpha=0.5)
    return {"pairs": int(counts.sum()) // 2, "before": before, "took": time.perf_counter() - started}
