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
from unshortcut.discovery.audit import Audit, Shortcut, audited_rows
from unshortcut.discovery.survey import Survey
from unshortcut.edits.base import Edit
from unshortcut.edits.pairs.make import describe_pairs, make_counter_pairs, prior_offsets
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

    def covers(self, shortcut: Shortcut) -> bool:
        return self.cue == shortcut.cue.spec and (self.single_words or shortcut.feature.name in self.features)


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

    @property
    def is_empty(self) -> bool:
        """Whether it leaves the rows as they are."""
        return not (self.edits or self.offsets or self.edits_each_epoch or self.reweighted or self.counter_pairs)

    def edited_cues(self, examples: Examples) -> list[Cue]:
        steps = [*self.edits, *self.edits_each_epoch, *self.counter_pairs]
        return parse_cues(dict.fromkeys(step.cue for step in steps), examples, must_occur=False)

    def apply(self, examples: Examples, seed: int = 0, epochs: int = 1) -> Treatment:
        edited = edit_rows(examples, self.edits, seed)
        first_epoch, *later_epochs = self._rows_by_epoch(edited, seed, epochs)
        treatment = Treatment(first_epoch, findings=tuple(self.findings), redrawn=tuple(later_epochs))
        if self.offsets:
            treatment = replace(treatment, offsets=self._offsets(examples, edited))
        if self.reweighted:
            treatment = replace(treatment, weights=_independence_weights(edited, parse_cues(self.reweighted, examples)))
        pair_edits = _edits(self.counter_pairs, edited)
        pairs_by_epoch = make_counter_pairs(pair_edits, seed, epochs)
        if not pairs_by_epoch:
            return treatment
        findings = [*self.findings, describe_pairs(pairs_by_epoch[0], pair_edits)]
        findings.sort(key=lambda finding: finding.kind in ("undo", "suspects"))  # those two stay last
        treatment = replace(treatment, findings=tuple(findings))
        return treatment.extended(pairs_by_epoch, prior_offsets(pairs_by_epoch[0], pair_edits))

    def _rows_by_epoch(self, examples: Examples, seed: int, epochs: int) -> list[Examples]:
        """One table where every epoch has the same."""
        edits = _edits(self.edits_each_epoch, examples)
        if not edits:
            return [examples]
        tables = []
        for epoch in range(epochs):
            epoch_seed = int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])
            tables.append(_applied(edits, examples, epoch_seed))
        return tables

    def _offsets(self, given: Examples, edited: Examples) -> Floats:
        """log p(label | offset and kept cues) - log p(label | kept cues)."""
        kept_cues = parse_cues(self.keep, given, must_occur=False)
        kept_features = [cue.view(given).transform(edited) for cue in kept_cues]
        survey = Survey(Audit(edited), kept_cues)
        offset_features = [_features(step, survey, given, edited) for step in self.offsets]

        def log_odds(table: Examples) -> Floats:
            with_offset_cues = _log_probabilities(table, [*offset_features, *kept_features])
            return with_offset_cues - _log_probabilities(table, kept_features)

        return task_of(edited).offsets(edited, log_odds)


def single_words(view: View, kept: Collection[str]) -> list[int]:
    """The indices of the view's features that are one word, but for the kept ones."""
    features = enumerate(view.features)
    return [index for index, feature in features if len(feature.words) == 1 and feature.key not in kept]


def edit_rows(examples: Examples, steps: Sequence[PlannedEdit], seed: int) -> Examples:
    return _applied(_edits(steps, audited_rows(examples)), examples, seed)


def _applied(edits: Sequence[Edit], examples: Examples, seed: int) -> Examples:
    for edit in edits:
        examples = edit(examples, seed)
    return examples


def _edits(steps: Sequence[PlannedEdit], examples: Examples) -> list[Edit]:
    """Steps of one kind in one column become one edit, which can then treat their cues together."""
    cues_by_edit: dict[tuple[type[Edit], str | None], list[Cue]] = defaultdict(list)
    for step in steps:
        cue = parse_cue(step.cue, examples, must_occur=False)
        kind = next(kind for kind in kinds_against(cue, examples, "training") if kind.name == step.edit)
        cues_by_edit[kind, step.column].append(cue if step.grows else Phrase(cue.terms[0], grows=False))
    edits = []
    for (kind, column), cues in cues_by_edit.items():
        for edit in kind.against(cues, examples):
            if column is None or edit.side is None or examples.columns.texts[edit.side] == column:
                edits.append(edit)
    return edits


def _features(step: PlannedOffset, survey: Survey, given: Examples, edited: Examples) -> Matrix:
    """The features of the edited rows that an offset is computed from."""
    cue = parse_cue(step.cue, given, must_occur=False)
    if not step.single_words and not step.features:
        return cue.view(given).transform(edited)
    view = survey.audit.view(cue)
    if step.single_words:
        return RARE_WORD_SCALE * view.transform(edited)[:, single_words(view, survey.kept_words)]
    index_of = {feature.name: index for index, feature in enumerate(view.features)}
    return view.transform(edited)[:, [index_of[name] for name in step.features]]


def _log_probabilities(examples: Examples, matrices: list[Matrix]) -> Floats:
    """Of a calibrated linear model of these features, out of fold. With no features, the class priors."""
    if not matrices:
        return np.log(np.bincount(examples.labels) / len(examples))
    folds = splits.folds(examples, linear.OFFSET_FOLDS)
    logits = linear.out_of_fold(sparse.hstack(matrices, format="csr"), examples, folds)
    return linear.calibrated(logits, examples.labels)


def _independence_weights(examples: Examples, cues: Sequence[Cue]) -> Floats:
    """p(label) / p(label | group), under which each group of the cues' values has the table's class shares."""
    _, groups = np.unique([cue.values(examples) for cue in cues], axis=1, return_inverse=True)
    groups = groups.ravel()
    counts = np.zeros((groups.max() + 1, len(examples.classes)))
    np.add.at(counts, (groups, examples.labels), 1)
    expected = np.outer(counts.sum(1), counts.sum(0)) / len(examples)
    weights = np.minimum(expected / np.maximum(counts, 1), _MOST_WEIGHT)
    return np.asarray(weights[groups, examples.labels])
