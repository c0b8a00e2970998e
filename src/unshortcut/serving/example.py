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
    combining = task.strongest_code(output) if rule == "max" else ["scores = logits.mean(0)"]
    body = ["logits = forward(windows(text, pair))", *combining, f"return {task.answer_code()}"]
    classify = "def classify(text, pair=None):\n" + "".join(f"    {line}\n" for line in body)
    return "\n\n".join([_HEAD + runtime.example, _ONE_WINDOW if rule == "first" else _WINDOWS, classify, _MAIN])
