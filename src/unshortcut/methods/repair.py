"""The default method of `repair`: teach a trained model to answer the same with and without a cue."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from unshortcut.config import TrainConfig
from unshortcut.cues import perturbations
from unshortcut.cues.cue import Cue, file_fingerprints
from unshortcut.cues.edits import put_in, take_out
from unshortcut.cues.matcher import Matcher
from unshortcut.cues.pairs.make import AGAINST_OVERLAP, FOR_ENTAILMENT, Maker, find_match_class
from unshortcut.cues.perturbations import Row, inserted, place_for_term, swapped_terms
from unshortcut.cues.spans import Union
from unshortcut.cues.treatment import Finding, Treatment
from unshortcut.data import Examples, Indices
from unshortcut.errors import InputError, quoted
from unshortcut.evaluation.predictions import EvalSet
from unshortcut.methods.auto.evidence import Evidence
from unshortcut.methods.base import Method, MethodResult, Stages
from unshortcut.models import Classifier
from unshortcut.training import Engine, Loss, Stage, Step

Copier = Callable[[Row, random.Random], tuple[Row, Row]]  # two copies of a row that differ only in a cue

_GAP_WEIGHT = 0.3
_WORK = 3.2e12  # weights x tokens for an epoch: about five minutes on two CPU cores


class Consistency(Loss):
    """Cross-entropy for a row and for its copy, if it has one, plus the mean gap between their logits."""

    def __init__(self, copies: Indices) -> None:
        super().__init__()
        self.copies = copies  # for each row, the position of its copy, or -1

    def forward(self, step: Step) -> Tensor:
        logits, copies = step.logits, self.copies[step.rows.cpu().numpy()]
        losses = step.cross_entropy(logits)
        if not (has_copy := np.flatnonzero(copies >= 0)).size:
            return losses
        others = logits.index_copy(0, step.rows.new_tensor(has_copy), step.head(step.encode(copies[has_copy])))
        return (losses + step.cross_entropy(others)) / 2 + _GAP_WEIGHT * (logits - others).abs().mean(1)


@dataclass(frozen=True, kw_only=True)
class Repair(Method):
    """Its rows carry the model's own probabilities as `targets`, which keeps the rest of its behaviour."""

    def stages(self, model: Classifier, train: Examples, dev: EvalSet, engine: Engine) -> Stages:
        cues, draw = self._cues(train), random.Random(engine.config.seed)
        is_whole = np.bincount(train.labels, minlength=len(train.classes)).all()
        stand_ins = Evidence(train, (), (), False).stand_ins([cue for cue in cues if cue.is_span]) if is_whole else []
        findings = [Finding("stand_ins", tuple(cue.spec for cue in stand_ins))] if stand_ins else []
        copiers, recipes = _copiers([*cues, *stand_ins], train), _recipes(cues, train)
        weights = sum(each.numel() for each in model.parameters()) - model.model.get_input_embeddings().weight.numel()
        size = int(_WORK / weights / model.tokenize(train).lengths.mean())
        order = np.array(draw.sample(range(len(train)), len(train)))
        rows = train.take(order[: size // (4 if copiers else 2)])
        copies = np.full(len(rows), -1)
        if recipes and (match := find_match_class(train)) is not None:
            made = Maker(train, match).rows(recipes, engine.config.seed, 1, min(1, 0.7 * size / len(train)))[0]
            rows = rows.concat(replace(made, targets=np.eye(len(train.classes))[made.labels]))
            used = tuple(dict.fromkeys(made.edits or ()))
            findings.append(Finding("counter_pairs", used, rows=len(made), label=train.classes[match]))
            copies = np.full(len(rows), -1)
        trained = np.arange(len(rows))
        if copiers:
            first, second = _copied(train.take(order[: size // 3]), copiers, cues, draw, model, engine)
            trained = np.arange(len(rows) + len(first))
            copies = np.r_[copies, len(trained) + np.arange(len(second)), np.full(len(second), -1)]
            rows = rows.concat(first).concat(second)
            findings.append(Finding("copies", tuple(cue.spec for cue in (*cues, *stand_ins)), rows=len(first)))
        # Dropout's noise would drown the gap, and the word table is frozen so that the repair reaches other words.
        yield Stage(
            Treatment(rows, findings=tuple(findings)), Consistency(copies), "layers", rows=trained, dropout=False
        )
        return MethodResult(cues=(*cues, *stand_ins))

    def used_options(self) -> set[str]:
        return {"avoid", "keep"}

    def check(self, train: Examples) -> None:
        super().check(train)
        for cue in self._cues(train):
            if not _copiers([cue], train) and not (_recipes([cue], train) and find_match_class(train) is not None):
                raise InputError(
                    f"`avoid` {quoted(cue.spec)}: no edit of these texts can repair that. Use train for it."
                )

    def fingerprints(self) -> dict[str, str]:
        return file_fingerprints(self.options.avoid)

    def cost(self, rows: int, config: TrainConfig) -> float:
        return 2 * config.epochs

    def _cues(self, train: Examples) -> list[Cue]:
        return [Cue.parse(spec, train, must_occur=False) for spec in self.options.avoid]


def _recipes(cues: Sequence[Cue], train: Examples) -> list[str]:
    recipes = [*AGAINST_OVERLAP, *FOR_ENTAILMENT] if Cue("overlap") in cues else []
    recipes += ["substitution"] if any(cue.kind == "words" for cue in cues) else []
    return recipes + (["negation"] if any(_is_negation(cue, train) for cue in cues) else [])


def _is_negation(cue: Cue, train: Examples) -> bool:
    """In pairs, "not" must keep its meaning, so it goes into both texts and not in and out of one."""
    return cue.terms == ("not",) and train.pairs is not None


def _copiers(cues: Sequence[Cue], train: Examples) -> list[Copier]:
    spans = [cue for cue in cues if cue.is_span and not _is_negation(cue, train)]
    copiers = [_span_copier(spans, train)] if spans else []
    copiers += [_term_copier(cue) for cue in cues if cue.file]
    for cue in cues:
        if styles := [
            each for side in range(len(train.sides)) for each in perturbations.of_styles(side) if each.cue == cue
        ]:
            copiers.append(_style_copier(styles))
    return copiers


def _span_copier(cues: Sequence[Cue], train: Examples) -> Copier:
    """One copy has a random row's span. The other has another row's or, more often, none."""
    finders = [Union([cue.finder(texts) for cue in cues]) for texts in train.sides]
    donors = [[take_out(finder, text)[1] for finder, text in zip(finders, row, strict=True)] for row in train.rows()]
    donors = [own for own in donors if any(own)]
    donors += [
        [*[[]] * (len(finders) - 1), [(1.0, f" {cue.terms[0]}")]]
        for cue in cues
        if cue.terms and not len(cue.rows(train))
    ]
    if not donors:
        raise InputError(f"`avoid` {quoted(cues[0].spec)} matches no row of {train.name}. Check it, or add such rows.")

    def copy(row: Row, draw: random.Random) -> tuple[Row, Row]:
        bare = tuple(take_out(finder, text)[0] for finder, text in zip(finders, row, strict=True))
        first, second = (tuple(map(put_in, bare, draw.choice(donors))) for _ in range(2))
        return first, second if draw.random() < 0.3 and first != second else bare

    return copy


def _term_copier(cue: Cue) -> Copier:
    matcher = Matcher(cue.terms)

    def copy(row: Row, draw: random.Random) -> tuple[Row, Row]:
        if len(row) > 1 or matcher.spans(row[0]):
            return row if cue.mates else swapped_terms(row, cue, matcher, draw), swapped_terms(row, cue, matcher, draw)
        place, terms = (
            place_for_term(row[0], draw),
            draw.choice(cue.mates) if cue.mates else draw.choices(cue.terms, k=2),
        )
        return (inserted(row[0], place, terms[0]),), (inserted(row[0], place, terms[1]),)

    return copy


def _style_copier(styles: Sequence[perturbations.Perturbation]) -> Copier:
    return lambda row, draw: (row, case.after if (case := draw.choice(styles).make(row, draw)) else row)


def _copied(
    rows: Examples,
    copiers: Sequence[Copier],
    cues: Sequence[Cue],
    draw: random.Random,
    model: Classifier,
    engine: Engine,
) -> tuple[Examples, Examples]:
    """Two copies of each row, with one target."""
    lists = Matcher([term for cue in cues if cue.file for term in cue.terms])
    if lists.phrases and rows.pairs is None:  # a term sways a model most where little else is said
        fragments = rows.with_rows([(_fragment(text, draw),) for text in rows.texts], range(len(rows)))
        rows = rows.concat(replace(fragments, targets=_probabilities("fragments", fragments, model, engine)))
    made = [
        (at, *copies) for at, row in enumerate(rows.rows()) if len(set(copies := draw.choice(copiers)(row, draw))) > 1
    ]
    if not made:
        raise InputError(f"No row of {rows.name} has a term to swap. Add some, or check `avoid`.")
    origins, *texts = zip(*made, strict=True)
    first, second = (replace(rows.with_rows(own, origins), edits=["copy"] * len(own)) for own in texts)
    # Where a text had a listed term, the model's answer for it is already swayed. Its mean over swaps is less so.
    originals, targets = rows.take(np.array(origins)).rows(), np.array(first.targets)
    if (swayed := np.flatnonzero([any(map(lists.spans, row)) for row in originals])).size:
        others = [_probabilities("swaps", each.take(swayed), model, engine) for each in (first, second)]
        targets[swayed] = np.mean([targets[swayed], *others], axis=0)
    return replace(first, targets=targets), replace(second, targets=targets)


def _fragment(text: str, draw: random.Random) -> str:
    parts = text.split()
    start = draw.randrange(len(parts))
    return " ".join(parts[start : start + draw.randint(1, 4)])[:60]


def _probabilities(name: str, examples: Examples, model: Classifier, engine: Engine) -> np.ndarray:
    return engine.logits(name, model, model.tokenize(examples)).double().softmax(1).cpu().numpy()
