"""The default method of `repair`: teach a trained model to answer the same with and without a cue."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import parse_cues
from unshortcut.data import Examples
from unshortcut.discovery.assessors import find_replacements
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.survey import Survey
from unshortcut.edits.base import Edit
from unshortcut.edits.pairs.make import describe_pairs, make_counter_pairs
from unshortcut.edits.registry import edits_against
from unshortcut.edits.terms import SwapTerms
from unshortcut.edits.treatment import Finding, Treatment
from unshortcut.errors import InputError, listed, quoted
from unshortcut.methods.base import Method
from unshortcut.methods.detector import Detector
from unshortcut.methods.job import Job
from unshortcut.methods.result import MethodResult, Stages
from unshortcut.training import Loss, Stage, Step

_GAP_WEIGHT = 0.3
_MOST_CHANGED = 1 / 3  # of one kind of answer, by a typical term that is put in. With more, having any term is the cue
_FEWEST_ROWS = 20  # with an answer, for its share to count in full


class Consistency(Loss):
    """Cross-entropy for a row and for its copy, if it has one, plus the mean gap between their logits."""

    def __init__(self, copies: Indices) -> None:
        super().__init__()
        self.copies = copies  # for each row, the position of its copy, or -1

    def forward(self, step: Step) -> Tensor:
        logits = step.logits
        copies = self.copies[step.rows.cpu().numpy()]
        losses = step.cross_entropy(logits)
        has_copy = np.flatnonzero(copies >= 0)
        if not has_copy.size:
            return losses
        others = logits.index_copy(0, step.rows.new_tensor(has_copy), step.head(step.encode(copies[has_copy])))
        return (losses + step.cross_entropy(others)) / 2 + _GAP_WEIGHT * (logits - others).abs().mean(1)


@dataclass(frozen=True)
class Repair(Method):
    """Its rows carry the model's own probabilities as `targets`, which keeps the rest of its behaviour."""

    version = 4

    def stages(self, job: Job) -> Stages:
        train = job.rows
        draw = random.Random(job.settings.seed)
        cues = parse_cues(self.settings.avoid, train, must_occur=False)
        if not cues:  # it only learns from answers, in stages that follow any method's
            return MethodResult()
        stand_ins = find_replacements(Survey(Audit(train)), [cue for cue in cues if cue.is_span])
        findings = [Finding("stand_ins", [cue.spec for cue in stand_ins])] if stand_ins else []
        copying, pairing = _edits([*cues, *stand_ins], train)
        rows = shuffled = train.take(np.array(draw.sample(range(len(train)), len(train))))
        for synthetic in make_counter_pairs(pairing, job.settings.seed, most=1):
            rows = rows.concat(replace(synthetic, targets=np.eye(len(train.classes))[synthetic.labels]))
            findings.append(describe_pairs(synthetic, pairing))
        detector = Detector(job, shuffled, [edit.cue for edit in copying if isinstance(edit, SwapTerms)])
        trained = np.arange(len(rows))
        copies = np.full(len(rows), -1)
        if copying:
            first, second, found = _copied(shuffled, copying, draw, job, detector)
            trained = np.arange(len(rows) + len(first))
            copies = np.r_[copies, len(trained) + np.arange(len(second)), np.full(len(second), -1)]
            rows = rows.concat(first).concat(second)
            findings += [Finding("copies", [cue.spec for cue in (*cues, *stand_ins)], rows=len(first)), *found]
        job.engine.estimate.add(job.settings.epochs * (len(rows) - len(train)))
        # Dropout's noise would drown the gap, and the word table is frozen so that the repair reaches other words.
        treatment = Treatment(rows, findings=tuple(findings))
        yield Stage(treatment, Consistency(copies), "layers", rows=trained, dropout=False)
        raised = detector.keep_recall()
        findings = [Finding("kept_recall", label=listed(raised))] if raised else []
        return MethodResult(cues=(*cues, *stand_ins), changed_model=bool(raised), findings=findings)

    @property
    def needs_classes(self) -> bool:
        return False

    def used_options(self) -> set[str]:
        return {"avoid", "keep"}

    def check(self, train: Examples) -> None:
        super().check(train)
        for cue in parse_cues(self.settings.avoid, train, must_occur=False):
            if not any(_edits([cue], train)):
                raise InputError(
                    f"`avoid` {quoted(cue.spec)}: no edit of these texts can repair that. Use train for it."
                )
            if not cue.terms and cue.is_absent(train):
                raise InputError(
                    f"`avoid` {quoted(cue.spec)} matches no row of {train.name}. Check it, or add such rows."
                )

    def cost(self, rows: int) -> float:
        return self.settings.epochs if self.settings.avoid else 0


def _edits(cues: Sequence[Cue], train: Examples) -> tuple[list[Edit], list[Edit]]:
    """Those that copy rows, and those that make counter pairs. A cue that has the second kind carries meaning."""
    pairing = [edit for edit in edits_against(cues, train, "repair") if not edit.keeps_label]
    others = [cue for cue in cues if not any(edit.fits(cue, train) for edit in pairing)]
    return [edit for edit in edits_against(others, train, "repair") if edit.keeps_label], pairing


def _copied(
    rows: Examples, edits: Sequence[Edit], draw: random.Random, job: Job, detector: Detector
) -> tuple[Examples, Examples, list[Finding]]:
    """Two copies of each row, with one target."""
    swaps = [edit for edit in edits if isinstance(edit, SwapTerms)]
    if swaps and rows.pairs is None:  # a term moves a model most where little else is said
        fragments = rows.with_rows([(_fragment(text, draw),) for text in rows.texts], range(len(rows)))
        answers = job.model.task.probabilities(_logits("fragments", fragments, job), job.model.classes)
        rows = rows.concat(replace(fragments, targets=answers))
    by_cue = [[edit for edit in edits if edit.cue == cue] for cue in dict.fromkeys(edit.cue for edit in edits)]
    synthetic = []
    for position, row in enumerate(rows.rows()):
        copies = draw.choice(draw.choice(by_cue)).copies(row, draw)
        if copies[0] != copies[1]:
            synthetic.append((position, *copies))
    if not synthetic:
        raise InputError(f"No row of {rows.name} has a term to swap. Add some, or check `avoid`.")
    origins, *texts = zip(*synthetic, strict=True)
    first, second = (
        replace(rows.with_rows(copy_texts, origins), edits=["copy"] * len(copy_texts)) for copy_texts in texts
    )
    targets, findings = _with_typical_terms(rows.take(np.array(origins)), first, swaps, draw, job, detector)
    return replace(first, targets=targets), replace(second, targets=targets), findings


def _with_typical_terms(
    originals: Examples, copied: Examples, swaps: Sequence[SwapTerms], draw: random.Random, job: Job, detector: Detector
) -> tuple[Floats, list[Finding]]:
    """The targets, moved to what the model typically says with four terms of the list in a copy's term's place.

    That a text is about some group can matter, as it does to a hate detector, although which group must not.
    """
    task = job.model.task
    targets = np.array(originals.targets)
    findings = []
    for number, swap in enumerate(swaps):
        places = np.flatnonzero(list(map(swap.has_term, copied.rows())))
        if not places.size:
            continue
        rows = originals.take(places)
        typical_swap = swap.drawing_from(detector.flagged_texts())
        others = zip(
            *((*typical_swap.copies(row, draw), *typical_swap.copies(row, draw)) for row in rows.rows()), strict=True
        )
        swapped = (rows.with_rows(other, range(len(rows))) for other in others)
        typical = detector.typical(np.array([_logits(f"swaps-{number}", examples, job) for examples in swapped]))
        unswapped = _logits(f"unswapped-{number}", rows, job)
        before = task.decide(task.probabilities(unswapped, job.model.classes))
        after = task.decide(task.probabilities(typical, job.model.classes))
        is_inserted = ~np.array(list(map(swap.has_term, rows.rows())))
        changed_share = _most_changed(before[is_inserted], after[is_inserted])
        shifts = typical - unswapped
        if changed_share > _MOST_CHANGED:
            shifts[is_inserted] = 0
            findings.append(Finding("whole_list", [swap.cue.spec], share=changed_share))
        targets[places] = task.probabilities(task.logits(targets[places]) + shifts, job.model.classes)
    return targets, findings


def _most_changed(before: Flags, after: Flags) -> float:
    """The largest share of the rows with a class that lose it, or of those without it that gain it."""
    groups = np.c_[before, ~before]
    return float(((groups & np.c_[~after, after]).sum(0) / groups.sum(0).clip(_FEWEST_ROWS)).max())


def _fragment(text: str, draw: random.Random) -> str:
    parts = text.split()
    start = draw.randrange(len(parts))
    return " ".join(parts[start : start + draw.randint(1, 4)])[:60]


def _logits(name: str, examples: Examples, job: Job) -> Floats:
    return job.logits(name, job.model, job.model.tokenize(examples)).cpu().double().numpy()
