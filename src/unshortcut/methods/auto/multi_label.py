"""`treat` for a table in which a row can have several labels."""

from dataclasses import replace

import numpy as np

from unshortcut.cues.edits import Shuffle
from unshortcut.cues.treatment import Finding, Treatment
from unshortcut.data import Examples
from unshortcut.methods.auto.steps import find_spans, is_exact, log_odds, with_terms_swapped
from unshortcut.methods.auto.wishes import Wishes

_FEWEST_OF_LABEL = 10  # rows with a label, and without it, to fit its offsets on


def treat_multi_label(examples: Examples, wishes: Wishes) -> Treatment:
    """Only named cues are treated: spans move between rows, listed terms are swapped, and each label gets offsets."""
    lists, named = ([cue for cue in wishes.avoid if bool(cue.file) == is_list] for is_list in (True, False))
    findings, offsets, views = [Finding("multi_label")], None, [cue.view(examples) for cue in named]
    if spans := find_spans(examples, named, ()):
        findings.append(Finding("spans", tuple(dict.fromkeys(name for _, name, _ in spans))))
    for side in {side for side, _, _ in spans}:
        examples = Shuffle(side, [finder for own, _, finder in spans if own == side])(examples, wishes.seed)
    if named:
        matrices, kept = [view.transform(examples) for view in views], [cue.view(examples) for cue in wishes.keep]
        offsets, exact = np.zeros((len(examples), len(examples.classes))), []
        for label, count in enumerate(examples.class_counts().values()):
            if _FEWEST_OF_LABEL <= count <= len(examples) - _FEWEST_OF_LABEL:
                own = examples.one_label(label)
                exact += [cue.spec for cue, matrix in zip(named, matrices, strict=True) if is_exact(own, matrix)]
                offsets[:, label] = np.diff(log_odds(own, matrices, kept))[:, 0]
        if treatable := tuple(cue.spec for cue in named if cue.spec not in exact):
            findings.append(Finding("offset_named", treatable))
        findings += [Finding("untreatable", tuple(dict.fromkeys(exact)))] if exact else []
    treatment = Treatment(examples, offsets)
    if lists:
        treatment = with_terms_swapped(treatment, lists, wishes)
    return replace(treatment, findings=(*findings, *treatment.findings))
