"""serve.py: what an exported folder's user needs to classify a text as we do, with no unshortcut and no torch."""

from unshortcut.models.windows import OVERLAP
from unshortcut.serving.runtimes import Runtime
from unshortcut.tasks import Task

_HEAD = '''"""Run it as `python serve.py TEXT`, or import `classify`."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

FOLDER = Path(__file__).parent
config = json.loads((FOLDER / "config.json").read_text("utf-8"))
names = list(config["id2label"].values())
tokenizer = AutoTokenizer.from_pretrained(FOLDER)
'''

_ONE_WINDOW = """def windows(text, pair):
    return dict(tokenizer([text], pair and [pair], truncation=True, return_tensors="np"))
"""

_WINDOWS = f'''def windows(text, pair):
    """Overlapping parts of the longer text, each with the special tokens and any other text."""
    whole = tokenizer(text, pair, verbose=False)
    side = int(len(pair or "") > len(text))
    inside = np.flatnonzero(np.array(whole.sequence_ids()) == side)
    around = np.setdiff1d(np.arange(len(whole["input_ids"])), inside)
    room = tokenizer.model_max_length - len(around)
    if room < tokenizer.model_max_length // 2:
        return dict(tokenizer([text], [pair], truncation=True, return_tensors="np"))
    starts = [*range(0, len(inside) - room, room - room // {OVERLAP}), max(len(inside) - room, 0)]
    places = np.array([np.union1d(around, inside[start : start + room]) for start in starts])
    return {{name: np.array(values)[places] for name, values in whole.items()}}
'''

_MAIN = """if __name__ == "__main__":
    print(classify(*sys.argv[1:]))
"""


def serving_example(runtime: Runtime, task: Task, rule: str, output: int | None) -> str:
    """It holds no name of a class, so nothing that a model's author wrote becomes code."""
    body = ["logits = forward(windows(text, pair))", *_combining(task, rule, output), _deciding(task)]
    classify = "def classify(text, pair=None):\n" + "".join(f"    {line}\n" for line in body)
    return "\n\n".join([_HEAD + runtime.example, _ONE_WINDOW if rule == "first" else _WINDOWS, classify, _MAIN])


def _combining(task: Task, rule: str, output: int | None) -> list[str]:
    if rule != "max":
        return ["scores = logits.mean(0)"]
    if task.is_score:
        return [f"scores = logits.{'max' if output else 'min'}(0)"]
    if not task.exclusive:
        return ["scores = logits.max(0)"]
    return [f"lead = logits[:, {output}] - np.delete(logits, {output}, 1).max(1)", "scores = logits[lead.argmax()]"]


def _deciding(task: Task) -> str:
    if task.is_score:
        return "return bool(scores[0] > 0)"
    if task.exclusive:
        return "return names[scores.argmax()]"
    is_given = 'p >= config.get("thresholds", {}).get(name, 0.5)'
    return f"return [name for name, p in zip(names, 1 / (1 + np.exp(-scores))) if {is_given}]"
