"""How much a trained model relies on a shortcut."""

from dataclasses import replace

import numpy as np

from unshortcut.data import Examples
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.summary import pattern_of
from unshortcut.edits.spans import Remove
from unshortcut.evaluation.predictions import EvalSet, Predictor
from unshortcut.evaluation.slices import rates
from unshortcut.records import Reliance
from unshortcut.tasks import Predictions

_ROWS = 150  # on which the shortcut is right, and as many on which it is wrong


def reliance(model: Predictor, shortcut: Shortcut, table: EvalSet) -> Reliance:
    """Accuracy where the shortcut is right and where it is wrong; for a phrase, the effect of removing it."""
    rows = np.random.default_rng(0).permutation(shortcut.rows)
    has_label = table.examples.has_label(shortcut.label)[rows]
    sample = table.examples.take(np.concatenate([rows[has_label][:_ROWS], rows[~has_label][:_ROWS]]))
    agrees = sample.has_label(shortcut.label)

    def predict(examples: Examples) -> Predictions:
        return replace(table, examples=examples).predict(model).question(shortcut.label)

    before = predict(sample)
    result = Reliance(agrees=rates(before.correct[agrees]), disagrees=rates(before.correct[~agrees]), removed=None)
    if not shortcut.is_phrase:
        return result
    side = sample.columns.texts.index(shortcut.feature.column)
    remove = Remove(shortcut.narrowest_cue, sample, side, pattern_of(shortcut, table.examples))
    after = predict(remove(sample))
    # The two kinds of row weigh as they do in the table, not as in the sample.
    share_in_table = np.where(agrees, shortcut.precision, 1 - shortcut.precision)
    weights = share_in_table / np.where(agrees, agrees.sum(), (~agrees).sum())
    is_changed = before.probabilities.argmax(1) != after.probabilities.argmax(1)
    cued_class = before.gold[agrees][0]
    shifts = (after.summed - before.summed)[:, cued_class]
    result["removed"] = {"changed": float(weights @ is_changed), "probability_shift": float(weights @ shifts)}
    return result
