"""`predict` against `transformers.pipeline` with batching, both in fp32 and once the model is loaded."""

import tempfile
from typing import Any

import numpy as np

from benchmarks.common import BATCH, LENGTH, MODELS, Turns, alternate, mnli

ROWS = {"tiny": 6000, "minilm": 1200, "base": 256}
TURNS = 2


def run(options: Any) -> list[list[list[str]]]:
    from benchmarks import peer

    rows = mnli(options.mnli, "dev_matched")
    table = [["encoder", "pipeline, rows/s", "unshortcut, rows/s", "ratio", "peak MB", "largest gap in probability"]]
    for key in options.models.split(","):
        size = max(1, round(ROWS[key] * options.scale / TURNS))
        pairs = list(zip(rows.texts, rows.pairs or [], strict=True))
        parts = [pairs[start : start + size] for start in range(0, size * TURNS, size)]
        with tempfile.TemporaryDirectory() as folder:
            model, tokenizer = peer.classifier(MODELS[key], 3)
            tokenizer.model_max_length = LENGTH
            for part in (model, tokenizer):
                part.save_pretrained(folder)
            theirs, ours = alternate({"theirs": (_pipeline, folder, parts), "ours": (_ours, folder, parts)}).values()
        rates = [size * TURNS / found["seconds"] for found in (theirs, ours)]
        gap = np.abs(np.subtract(theirs["top"], ours["top"])).max()
        memory = f"{theirs['peak']:,.0f} / {ours['peak']:,.0f}"
        table.append([key, *(f"{rate:.1f}" for rate in rates), f"{rates[1] / rates[0]:.2f}x", memory, f"{gap:.0e}"])
    return [table]


def _pipeline(turns: Turns, folder: str, parts: list[list[tuple[str, str]]]) -> dict[str, Any]:
    from transformers import pipeline

    classify = pipeline("text-classification", folder, truncation=True, batch_size=BATCH)
    return _timed(
        turns, parts, lambda part: [row["score"] for row in classify([{"text": a, "text_pair": b} for a, b in part])]
    )


def _ours(turns: Turns, folder: str, parts: list[list[tuple[str, str]]]) -> dict[str, Any]:
    from unshortcut.api.models import Model

    model = Model(folder)
    return _timed(
        turns, parts, lambda part: [max(row["probabilities"].values()) for row in model.predict(part, quiet=True)]
    )


def _timed(turns: Turns, parts: list[list[tuple[str, str]]], classify: Any) -> dict[str, Any]:
    classify(parts[0][:4])
    turns()
    top = []
    for part in parts:
        top += classify(part)
        turns()
    return {"top": top}
