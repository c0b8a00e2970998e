"""Accuracy, F1 and AUROC of a model's probabilities against a table's labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score

from unshortcut import console
from unshortcut.data import labels
from unshortcut.data.matching import Meanings
from unshortcut.data.rows import Indices, Rows


def score(probabilities: NDArray[Any], rows: Rows, meanings: Meanings) -> dict[str, Any]:
    """The answer is the model's likeliest class. One that the table has no name for is wrong."""
    answers = sorted({tuple(ours) for ours in meanings}, key=lambda ours: meanings.index(list(ours)))
    number = [answers.index(tuple(ours)) for ours in meanings]  # labels with one meaning are one answer
    names = [
        " / ".join(name for name, at in zip(rows.classes, number, strict=True) if at == answer)
        for answer in range(len(answers))
    ]
    gold = np.array(number)[rows.labels]
    answer_of = np.full(probabilities.shape[1], -1)
    for answer, ours in enumerate(answers):
        answer_of[list(ours)] = answer
    predicted = answer_of[probabilities.argmax(1)]
    summed = np.stack([probabilities[:, ours].sum(1, dtype=np.float64) for ours in answers], axis=1)
    present = np.unique(gold)
    precision, recall, f1, support = precision_recall_fscore_support(
        gold, predicted, labels=present, zero_division=0
    )
    scores = {
        "rows": len(gold),
        "accuracy": float((predicted == gold).mean()),
        "macro_f1": float(f1.mean()),
        "auroc": _auroc(summed, gold, present),
        "classes": {
            names[answer]: {"precision": float(p), "recall": float(r), "f1": float(f), "rows": int(count)}
            for answer, p, r, f, count in zip(present, precision, recall, f1, support, strict=True)
        },
    }
    if any(len(ours) > 1 for ours in answers):
        scores["accuracy_summed"] = float((summed.argmax(1) == gold).mean())
    return scores


def warn_of_renumbering(
    probabilities: NDArray[Any], rows: Rows, meanings: Meanings, classes: Sequence[str]
) -> None:
    """Numbers match by name even where they mean different things; the model's answers can show that."""
    if (
        not all(map(labels.is_number, rows.classes))
        or any(len(ours) > 1 for ours in meanings)
        or len(rows) < 30
    ):
        return
    gold = np.array([ours[0] for ours in meanings])[rows.labels]
    counts = confusion_matrix(gold, probabilities.argmax(1), labels=np.arange(len(classes)))
    best = counts[linear_sum_assignment(counts, maximize=True)].sum() / len(rows)
    if best - counts.trace() / len(rows) > 0.25:
        console.warn(
            f"{rows.name}: with its label numbers swapped, accuracy would be {best:.0%}. That is expected of a set "
            "built against a shortcut; otherwise its numbers may mean something else: see --label-map."
        )


def _auroc(summed: NDArray[np.float64], gold: Indices, present: Indices) -> float | None:
    """The mean over classes of one against the rest, among the classes that the rows have."""
    if len(present) < 2:
        return None
    logs = np.log(np.maximum(summed[:, present], 1e-300))
    rest = np.log(np.maximum(summed[:, present].sum(1, keepdims=True) - summed[:, present], 1e-300))
    odds = logs - (logs[:, ::-1] if len(present) == 2 else rest)
    return float(np.mean([roc_auc_score(gold == answer, odds[:, at]) for at, answer in enumerate(present)]))
