"""How much of the shallow model to train against by default. This is not in the paper.

What a few words or styles explain is likely a shortcut. What is spread over many is likely the task, and to remove
that only costs accuracy. A strong encoder learns both from a few rows, so its features are split into the two.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from unshortcut import log
from unshortcut.arrays import Floats, Indices
from unshortcut.cues import linear
from unshortcut.cues.views import Matrix
from unshortcut.data import Examples
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.survey import Survey
from unshortcut.methods.bias import Bias
from unshortcut.methods.ci_snlu.sizing import AUDITED_ROWS
from unshortcut.tasks import task_of

_LEAST_STRENGTH = 0.2
_FEW_CUES = 20
_LEAST_EXPLAINED = 0.2  # of the labels' entropy; a model that knows less holds no strong shortcut
_MEASURED_LABELS = 5  # the commonest, since each takes an audit


class FewCues:
    """The strongest cues of a table with one class for each row. Word overlap is not one of them."""

    def __init__(self, train: Examples) -> None:
        self._train = train
        self._audit = Audit(train, AUDITED_ROWS)
        strong = [shortcut for shortcut in self._audit.shortcuts if shortcut.is_strong]
        self._shortcuts = [shortcut for shortcut in strong if not shortcut.cue.compares_texts][:_FEW_CUES]

    def strength(self, logits: Floats, labels: Indices) -> float:
        """From what they explain, over what a model does. `logits` are its own, for rows that it has not seen."""
        by_cues = Survey(self._audit).explained_by_presence([shortcut.rows for shortcut in self._shortcuts])
        by_model = max(linear.explained(logits, labels), _LEAST_EXPLAINED)
        return float(np.clip((by_cues / by_model) ** 2, _LEAST_STRENGTH, 1))

    def presence(self) -> list[Matrix]:
        """For each cue, whether each row has it: [rows, 1]. The audit may have read only a sample of the rows."""
        cues = {shortcut.cue for shortcut in self._shortcuts}
        features_by_cue = {cue: self._audit.view(cue).transform(self._train) for cue in cues}
        return [features_by_cue[shortcut.cue][:, [shortcut.index]] for shortcut in self._shortcuts]


def weakened(bias: Bias, train: Examples) -> Bias:
    """Up to its full strength in what a few cues predict of it, and at the least strength in the rest."""
    rows = bias.unseen
    cues = FewCues(train)
    strength = cues.strength(bias.logits.cpu().numpy()[rows], train.labels[rows])
    scores = bias.scores(train.labels)
    log.info(f"Bias model: accuracy {scores['accuracy']:.1%}. It is used at {strength:.0%} of its strength.")
    bias = replace(bias, notes=bias.notes | {"strength": strength, **scores})
    bias = bias.calibrated(train.labels, balanced=True, strength=strength)
    return _weakest_beyond_cues(bias, [cues], strength)


def weakened_for_each_label(bias: Bias, train: Examples) -> Bias:
    """The same for a multi-label table, with the mean strength of its commonest labels and the cues of them all."""
    task = task_of(train)
    rows = bias.unseen
    questions = task.single_label_tables(train)
    no_or_yes = task.by_table(bias.logits.cpu()[rows]).numpy()
    gold = np.array([question.labels[rows] for question in questions])
    commonest = np.argsort(-gold.sum(1), kind="stable")[:_MEASURED_LABELS]
    varied_labels = [label for label in commonest if 0 < gold[label].mean() < 1]
    cues_by_label = []
    strengths = []
    for label in varied_labels:
        cues = FewCues(questions[label])
        cues_by_label.append(cues)
        strengths.append(cues.strength(no_or_yes[:, :, label], gold[label]))
    strength = float(np.mean(strengths or [_LEAST_STRENGTH]))
    bias = bias.for_each_label(train, strength)
    return _weakest_beyond_cues(bias, cues_by_label, strength)


def _weakest_beyond_cues(bias: Bias, cue_sets: Sequence[FewCues], strength: float) -> Bias:
    if np.isclose(strength, _LEAST_STRENGTH):
        return bias
    intercept = np.ones((len(bias.logits), 1), np.float32)
    columns = [sparse.csr_array(intercept)]
    for cues in cue_sets:
        columns += cues.presence()
    design = sparse.hstack(columns).toarray()
    return shrunk_to_fit(bias, design, _LEAST_STRENGTH / strength)


@torch.no_grad()
def shrunk_to_fit(bias: Bias, design: Floats, share: float) -> Bias:
    """Regress g on the design's columns, and keep only a share of the residuals. g is changed in place.

    The fit is on the unseen rows, since the shallow model has memorised the others.
    """
    features = bias.features
    assert features is not None
    unseen = bias.unseen
    solver = np.zeros(design.T.shape, np.float32)
    solver[:, unseen] = np.linalg.pinv(design[unseen].astype(float), rcond=1e-6)  # cues can be collinear
    coefficients = features.g.new_tensor(solver) @ features.g
    features.g.addmm_(features.g.new_tensor(design), coefficients, beta=share, alpha=1 - share)
    return replace(bias, logits=features.g @ features.weight.T + features.intercept)
