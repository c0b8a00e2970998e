"""What the benchmarks share: options, rows, encoders and stored results."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unshortcut import files
from unshortcut.config import PAPER_MODEL, TINY_MODEL, WORD_MODEL, TableConfig
from unshortcut.data import Examples, splits
from unshortcut.runs.inputs import read_labelled

MODELS = {"tiny": TINY_MODEL, "minilm": "cross-encoder/ms-marco-MiniLM-L6-v2", "base": PAPER_MODEL}
MODELS |= {"deberta": "cross-encoder/nli-deberta-v3-xsmall", "modernbert": "answerdotai/ModernBERT-base"}
MODELS |= {"nli": "cross-encoder/nli-MiniLM2-L6-H768", "distilroberta": "distilbert/distilroberta-base"}
MODELS |= {"sentences": WORD_MODEL, "smollm": "HuggingFaceTB/SmolLM2-135M-Instruct"}
MODELS |= {"e5-small": "intfloat/e5-small-v2"}
TITLES = {"tiny": "BERT-tiny", "minilm": "MiniLM-L6", "base": "BERT-base", "distilroberta": "DistilRoBERTa"}
TITLES |= {"deberta": "DeBERTa-v3-xsmall", "modernbert": "ModernBERT-base", "smollm": "SmolLM2-135M with LoRA"}
TITLES |= {"sentences": "all-MiniLM-L6", "e5-small": "e5-small"}
LORA = {MODELS["smollm"]: 8}  # the rank, for the models that are trained so
BATCH = 32
LENGTH = 128


def seeded_parser(description: str | None, out: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path(out))
    return parser


def stored(path: Path, compute: Callable[..., Any], *arguments: Any) -> Any:
    """The result in a JSON file. It is computed only if the file is absent, so that a benchmark resumes."""
    if not path.exists():
        files.write_json(path, compute(*arguments))
    return json.loads(path.read_text())


def table_file(folder: Path, name: str) -> Path:
    """The table of that name, in whatever format."""
    return next(path for path in sorted(folder.glob(f"{name}.*")) if path.is_file())


def read_examples(folder: Path, name: str, **options: Any) -> Examples:
    return read_labelled(table_file(folder, name), TableConfig(), name, **options).examples


def mnli(folder: Path, split: str = "train") -> Examples:
    return read_examples(folder, split)


def sampled(examples: Examples, rows: int) -> Examples:
    return examples.take(splits.sample(examples.labels, rows, 0))


def records(examples: Examples, most: int | None = None, *, labelled: bool = True) -> list[dict[str, str]]:
    examples = sampled(examples, most or len(examples))
    names = [{"label": examples.classes[label]} if labelled else {} for label in examples.labels]
    return [
        dict(zip(("text", "pair"), row, strict=False)) | own for row, own in zip(examples.rows(), names, strict=True)
    ]
