"""`Plan`: what to do about a table's cues, as plain data that can be saved, shown, edited and applied."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from unshortcut import migrations
from unshortcut.arrays import Floats
from unshortcut.cues import linear
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Phrase, parse_cue, parse_cues
from unshortcut.cues.views import Matrix, View
from unshortcut.data import Examples, splits
from unshortcut.discovery.audit import Audit, audited_rows
from unshortcut.discovery.survey import Survey
from unshortcut.edits.base import Edit
from unshortcut.edits.pairs.make import describe_made, make_counter_pairs, prior_offsets
from unshortcut.edits.registry import kinds_against
from unshortcut.edits.treatment import Finding, Treatment
from unshortcut.records import Notes
from unshortcut.tasks import task_of

RARE_WORD_SCALE = 3  # weakens the linear model's penalty, which would otherwise flatten the weight of a rare word
_MOST_WEIGHT = 20  # of a row in a rare group


@dataclass(frozen=True)
class PlannedEdit:
    edit: str  # its name
    cue: str  # as `avoid` takes it
    column: str | None = None  # by default, wherever the cue is
    grows: bool = True  # False to edit a phrase without the span around it


@dataclass(frozen=True)
class PlannedOffset:
    cue: str
    features: Sequence[str] = ()  # the names of those of its view to use. By default, all
    single_words: bool = False  # or every word that is not kept, however rare


@dataclass(frozen=True)
class Plan:
    """Its parts are applied in this order."""

    edits: Sequence[PlannedEdit] = ()  # made once, so that the offsets can allow for them
    offsets: Sequence[PlannedOffset] = ()
    edits_each_epoch: Sequence[PlannedEdit] = ()
    reweighted: Sequence[str] = ()  # cues whose values get the same class shares
    counter_pairs: Sequence[PlannedEdit] = ()
    keep: Sequence[str] = ()  # cues that are not offset through their correlates
    findings: Sequence[Finding] = ()  # the reasons
    word_model: str = ""  # the fingerprint of the sentence encoder, if it was asked what words mean

    def to_json(self) -> Notes:
        return dict(json.loads(json.dumps(asdict(self))))

    @classmethod
    def from_json(cls, stored: Notes) -> Self:
        parts = migrations.plan(stored)
        for name in ("edits", "edits_each_epoch", "counter_pairs"):
            parts[name] = [PlannedEdit(**step) for step in stored[name]]
        parts["offsets"] = [PlannedOffset(**step) for step in stored["offsets"]]
        parts["findings"] = [Finding(**finding) for finding in parts["findings"]]
        return cls(**parts)

    @property
    def unasked(self) -> list[str]:
        """The cues that it treats although nobody named them, as `avoid` and `keep` take them."""
        return [spec for finding in self.findings if finding.kind == "undo" for spec in finding.suggested]

    def edited_cues(self, examples: Examples) -> list[Cue]:
        steps = [*self.edits, *self.edits_each_epoch, *self.counter_pairs]
        return parse_cues(dict.fromkeys(step.cue for step in steps), examples, must_occur=False)

    def apply(self, examples: Examples, seed: int = 0, epochs: int = 1) -> Treatment:
        edited = edit_rows(examples, self.edits, seed)
        offsets = self._offsets(examples, edited) if self.offsets else None
        by_epoch, edits = [edited], _edits(self.edits_each_epoch, edited)
        if edits:
            seeds = (int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]) for epoch in range(epochs))
            by_epoch = [_applied(edits, edited, epoch_seed) for epoch_seed in seeds]
        weights = _independence_weights(edited, parse_cues(self.reweighted, examples)) if self.reweighted else None
        treatment = Treatment(by_epoch[0], offsets, weights, None, tuple(self.findings), tuple(by_epoch[1:]))
        pair_edits = _edits(self.counter_pairs, edited)
        if not (made := make_counter_pairs(pair_edits, seed, epochs)):
            return treatment
        findings = [*self.findings, describe_made(made[0], pair_edits)]
        findings.sort(key=lambda finding: finding.kind in ("undo", "suspects"))
        return replace(treatment, findings=tuple(findings)).extended(made, prior_offsets(made[0], pair_edits))

    def _offsets(self, given: Examples, edited: Examples) -> Floats:
        """log p(label | offset and kept cues) - log p(label | kept cues)."""
        kept_cues = parse_cues(self.keep, given, must_occur=False)
        kept = [cue.view(given).transform(edited) for cue in kept_cues]
        survey, offset = Survey(Audit(edited), kept_cues), []
        for step in self.offsets:
            cue = parse_cue(step.cue, given, must_occur=False)
            if step.single_words:
                view = survey.audit.view(cue)
                offset.append(RARE_WORD_SCALE * view.transform(edited)[:, single_words(view, survey.kept_words)])
            elif step.features:
                view = survey.audit.view(cue)
                position = {feature.name: at for at, feature in enumerate(view.features)}
                offset.append(view.transform(edited)[:, [position[name] for name in step.features]])
            else:
                offset.append(cue.view(given).transform(edited))
        return task_of(edited).offsets(edited, lambda rows: _log_p(rows, [*offset, *kept]) - _log_p(rows, kept))


def single_words(view: View, kept: Collection[str]) -> list[int]:
    return [at for at, feature in enumerate(view.features) if len(feature.words) == 1 and feature.key not in kept]


def edit_rows(examples: Examples, steps: Sequence[PlannedEdit], seed: int) -> Examples:
    return _applied(_edits(steps, audited_rows(examples)), examples, seed)


def _applied(edits: Sequence[Edit], examples: Examples, seed: int) -> Examples:
    for edit in edits:
        examples = edit(examples, seed)
    return examples


def _edits(steps: Sequence[PlannedEdit], examples: Examples) -> list[Edit]:
    cues: dict[tuple[type[Edit], str | None], list[Cue]] = defaultdict(list)
    for step in steps:
        cue = parse_cue(step.cue, examples, must_occur=False)
        kind = next(kind for kind in kinds_against(cue, examples, "training") if kind.name == step.edit)
        cues[kind, step.column].append(cue if step.grows else Phrase(cue.terms[0], grows=False))
    edits: list[Edit] = []
    for (kind, column), own in cues.items():
        sides = [None, *(side for side, name in enumerate(examples.columns.texts) if column in (None, name))]
        edits += [edit for edit in kind.against(own, examples) if edit.side in sides]
    return edits


def _log_p(examples: Examples, matrices: list[Matrix]) -> Floats:
    if not matrices:
        return np.log(np.bincount(examples.labels) / len(examples))
    folds = splits.folds(examples, linear.OFFSET_FOLDS)
    return linear.calibrated(
        linear.out_of_fold(sparse.hstack(matrices, format="csr"), examples, folds), examples.labels
    )


def _independence_weights(examples: Examples, cues: Sequence[Cue]) -> np.ndarray:
    """p(label) / p(label | value), under which each value has the table's class shares."""
    values = np.unique([cue.values(examples) for cue in cues], axis=1, return_inverse=True)[1].ravel()
    counts = np.zeros((values.max() + 1, len(examples.classes)))
    np.add.at(counts, (values, examples.labels), 1)
    expected = np.outer(counts.sum(1), counts.sum(0)) / len(examples)
    return np.asarray(np.minimum(expected / np.maximum(counts, 1), _MOST_WEIGHT)[values, examples.labels])
