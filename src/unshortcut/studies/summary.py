"""A study's runs, summed up by method."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from statistics import mean, stdev
from typing import Any

from unshortcut.runs.kept import read_answers
from unshortcut.scoring import measures
from unshortcut.scoring.answers import Answers
from unshortcut.scoring.intervals import difference
from unshortcut.scoring.measures import Measure, measure
from unshortcut.studies.arena import Arena
from unshortcut.studies.runner import Entry

PRIOR_CORRECTED = "plain, prior-corrected"
LEAST_GAP = 0.1  # between the oracle and plain, for recovery to mean something
_IMBALANCE = 1.2  # the largest class against the smallest


@dataclass(frozen=True)
class Finished:
    record: dict[str, Any]
    answers: dict[str, Answers]

    def worse_side(self) -> Answers:
        """Of a planted cue's two sets, so that an inverted cue doesn't win."""
        return min(self._sides(), key=lambda side: measure(measures.balanced_accuracy, side))

    def worst_group(self) -> float:
        return float(min(side.correct[side.gold == label].mean() for side in self._sides() for label in set(side.gold)))

    def _sides(self) -> list[Answers]:
        return [self.answers["against"], self.answers["with"]]


def finished(entries: Sequence[Entry]) -> dict[int, Finished]:
    """By seed."""
    return {
        entry.settings.seed: Finished(entry.folder.read(), read_answers(entry.folder.path))
        for entry in entries
        if entry.is_done
    }


def prior_corrected(plain: dict[int, Finished], counts: list[int]) -> dict[int, Finished]:
    """Nothing, where the classes are about balanced."""
    return {
        seed: Finished(run.record, {name: own.without_prior(counts) for name, own in run.answers.items()})
        for seed, run in plain.items()
        if max(counts) > _IMBALANCE * min(counts)
    }


def summarise(arena: Arena, entries: dict[str, list[Entry]], sets: Sequence[str] | None = None) -> dict[str, Any]:
    """Each label's scores by set, with the differences from "plain" where the study has it."""
    runs = {label: done for label, own in entries.items() if (done := finished(own))}
    counts = list(arena.inputs.train.counts().values())
    plain = runs.get("plain", {})
    if corrected := prior_corrected(plain, counts):
        runs = {"plain": plain, PRIOR_CORRECTED: corrected} | runs
    for label in [label for label, own in runs.items() if all("dev +bias" in run.answers for run in own.values())]:
        runs[f"{label} +bias"] = {
            seed: replace(run, answers={"dev": run.answers["dev +bias"]}) for seed, run in runs[label].items()
        }
    how = measures.f1_of(arena.positive) if arena.positive else measures.accuracy
    names = [name for name in arena.inputs.scored if sets is None or name in sets]
    methods = [
        {
            "method": label,
            "seeds": list(own),
            "seconds": mean(run.record["seconds"] for run in own.values()),
            "reused": sorted({stage for run in own.values() for stage in run.record["reused"]}),
            "pairs": _pairs(own),
            "runs": [str(entry.folder.path) for entry in entries.get(label, []) if entry.is_done],
            "sets": {
                name: scores for name in names if (scores := _scores(name, own, {} if own is plain else plain, how))
            },
        }
        for label, own in runs.items()
    ]
    if arena.oracle:
        _add_recovery(methods, runs, len(counts))
    return {
        "name": arena.name,
        "model": arena.settings.model,
        "rows": len(arena.inputs.train),
        "score": "F1" if arena.positive else "accuracy",
        "sets": names,
        "methods": methods,
        "missing": sum(not entry.is_done for own in entries.values() for entry in own),
    }


def _scores(name: str, own: dict[int, Finished], plain: dict[int, Finished], how: Measure) -> dict[str, Any]:
    if any(name not in run.answers for run in own.values()):
        return {}
    kinds = {"score": how, "accuracy": measures.accuracy, "auroc": measures.auroc}
    scores: dict[str, Any] = {
        kind: _spread([measure(by, run.answers[name]) for run in own.values()]) for kind, by in kinds.items()
    }
    if seeds := [seed for seed in own if seed in plain]:
        ours, theirs = ([runs[seed].answers[name] for seed in seeds] for runs in (own, plain))
        scores["difference"] = asdict(difference(ours, theirs, how))
        if scores["auroc"]:
            scores["auroc_difference"] = asdict(difference(ours, theirs, measures.auroc))
    return scores


def _spread(values: list[float]) -> dict[str, Any] | None:
    if any(value != value for value in values):  # AUROC of a set with one class
        return None
    return {"mean": mean(values), "spread": stdev(values) if len(values) > 1 else None, "by_seed": values}


def _pairs(own: dict[int, Finished]) -> float | None:
    found = [
        [epoch["retrospection"]["pairs"] for epoch in run.record["epochs"] if "retrospection" in epoch]
        for run in own.values()
    ]
    return mean(map(sum, found)) if any(found) else None


def _add_recovery(methods: list[dict[str, Any]], runs: dict[str, dict[int, Finished]], classes: int) -> None:
    for row in methods:
        if own := [run for run in runs[row["method"]].values() if "against" in run.answers]:
            spread = _spread([measure(measures.balanced_accuracy, run.worse_side()) for run in own])
            worst = mean(run.worst_group() for run in own)
            row["planted"] = {"score": spread, "chance": 1 / classes, "worst_group": worst, "recovery": None}
    score = {row["method"]: row["planted"]["score"]["mean"] for row in methods if "planted" in row}
    if {"plain", "oracle"} <= score.keys() and (gap := score["oracle"] - score["plain"]) >= LEAST_GAP:
        for row in methods:
            if "planted" in row:
                row["planted"]["recovery"] = (score[row["method"]] - score["plain"]) / gap
