"""The scores that a run stores for a table."""

import math
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from unshortcut import console
from unshortcut.data import labels
from unshortcut.scoring import measures
from unshortcut.scoring.answers import Answers


def score(answers: Answers) -> dict[str, Any]:
    size = len(answers.gold)
    by_class = zip(
        answers.names, *(values[0].tolist() for values in measures.counts(answers, np.ones((1, size)))), strict=True
    )
    auroc = measures.measure(measures.auroc, answers)
    scores = {
        "rows": size,
        "accuracy": measures.measure(measures.accuracy, answers),
        "balanced_accuracy": measures.measure(measures.balanced_accuracy, answers),
        "macro_f1": measures.measure(measures.macro_f1, answers),
        "auroc": None if math.isnan(auroc) else auroc,
        "classes": {
            name: {
                "precision": right / max(said, 1),
                "recall": right / gold,
                "f1": 2 * right / (gold + said),
                "rows": int(gold),
            }
            for name, right, gold, said in by_class
            if gold
        },
    }
    if any(len(ours) > 1 for ours in answers.options):
        scores["accuracy_summed"] = float((answers.summed.argmax(1) == answers.gold).mean())
    return scores


def warn_of_renumbering(name: str, answers: Answers) -> None:
    """Numbers match by name even where they mean different things; the model's answers can show that."""
    size = len(answers.gold)
    if size < 30 or not all(map(labels.is_number, answers.classes)):
        return
    counts = np.zeros((len(answers.options), answers.probabilities.shape[1]))
    np.add.at(counts, (answers.gold, answers.probabilities.argmax(1)), 1)
    best = counts[linear_sum_assignment(counts, maximize=True)].sum() / size
    if best - answers.correct.mean() > 0.25:
        console.warn(
            f"{name}: with its label numbers swapped, accuracy would be {best:.0%}. That is expected of a set "
            "built against a shortcut; otherwise its numbers may mean something else: see --label-map."
        )
