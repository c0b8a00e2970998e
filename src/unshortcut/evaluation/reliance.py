"""How much a trained model relies on a shortcut."""

from dataclasses import replace

import numpy as np

from unshortcut.cues.audit import Shortcut
from unshortcut.cues.edits import Remove
from unshortcut.data import Examples
from unshortcut.evaluation.predictions import EvalSet, MultiLabelPredictions, Predictions, Predictor
from unshortcut.evaluation.slices import rates
from unshortcut.records import Reliance

_ROWS = 150  # on which the shortcut is right, and as many on which it is wrong


def reliance(model: Predictor, shortcut: Shortcut, table: EvalSet) -> Reliance:
    """Accuracy where the shortcut is right and where it is wrong; for a phrase, the effect of removing it."""
    rows = np.random.default_rng(0).permutation(shortcut.rows)
    agrees = table.examples.has_label(shortcut.label)[rows]
    sample = table.examples.take(np.concatenate([rows[agrees][:_ROWS], rows[~agrees][:_ROWS]]))

    def predict(examples: Examples) -> Predictions:
        found = replace(table, examples=examples).predict(model)
        return found.by_label[shortcut.label] if isinstance(found, MultiLabelPredictions) else found

    before, agrees = predict(sample), sample.has_label(shortcut.label)
    found = Reliance(agrees=rates(before.correct[agrees]), disagrees=rates(before.correct[~agrees]), removed=None)
    if shortcut.is_phrase:
        remove = Remove(sample.columns.texts.index(shortcut.feature.column), [shortcut.pattern(table.examples)])
        after = predict(remove(sample))
        # The two kinds of row weigh as they do in the table, not as in the sample.
        weights = np.where(agrees, shortcut.precision, 1 - shortcut.precision) / np.bincount(agrees)[agrees.astype(int)]
        changed = before.probabilities.argmax(1) != after.probabilities.argmax(1)
        shift = (after.summed - before.summed)[:, before.gold[agrees][0]]
        found["removed"] = {"changed": float(weights @ changed), "probability_shift": float(weights @ shift)}
    return found
