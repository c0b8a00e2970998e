"""Scores on groups of a table's rows: by the values of a column, or by the terms that the texts contain."""

from collections.abc import Mapping, Sequence

import numpy as np

from unshortcut.arrays import Flags, Indices
from unshortcut.cues.kinds.terms import is_term_list, read_terms
from unshortcut.cues.matcher import Matcher
from unshortcut.data import Examples
from unshortcut.errors import InputError, quoted, suggestion
from unshortcut.evaluation.detection import Positive
from unshortcut.evaluation.metrics import FEW_ROWS
from unshortcut.evaluation.predictions import Slices
from unshortcut.records import GroupScores, SliceScores
from unshortcut.tasks import Predictions

BY_LENGTH = "length in characters"
_MOST_GROUPS = 1000
_LENGTH_STEP = 4  # each group's texts are up to this many times as long as the last one's
_SHORT = 250  # characters


def find_slices(tables: Mapping[str, Examples], wanted: Sequence[str]) -> dict[str, Slices]:
    """For each table, the groups of each COLUMN or @terms.txt that it has."""
    found: dict[str, Slices] = {table: {} for table in tables}
    for name in wanted:
        group_by = _by_terms if is_term_list(name) else rows_by_value
        for table, examples in tables.items():
            groups = group_by(examples, name)
            if groups:
                found[table][name] = groups
        if not any(name in slices for slices in found.values()):
            others = [column for examples in tables.values() for column in examples.other_columns]
            if others and group_by is rows_by_value:
                fix = suggestion(name, others)
            else:
                fix = "Check it, or leave it out."
            raise InputError(f"`slice` {quoted(name)} matches no column and no row of any scored table. {fix}")
    return found


def by_length(examples: Examples) -> Slices:
    """Nothing unless lengths differ much: a model may work on short texts, and miss what lies deep in long ones."""
    lengths = np.array([sum(map(len, row)) for row in examples.rows()])
    steps = np.ceil(np.log(lengths.clip(_SHORT) / _SHORT) / np.log(_LENGTH_STEP)).astype(int)
    common_steps = np.flatnonzero(np.bincount(steps) >= FEW_ROWS)
    if not len(common_steps) or np.ptp(common_steps) < 2:
        return {}
    groups = {f"up to {_SHORT * _LENGTH_STEP**step:,}": np.flatnonzero(steps == step) for step in np.unique(steps)}
    return {BY_LENGTH: groups}


def score_groups(
    predictions: Predictions, groups: Mapping[str, Indices], positive: Positive | None = None
) -> SliceScores:
    scores = {}
    correct = predictions.correct
    question = positive and positive.question(predictions)
    for name, rows in groups.items():
        gold = predictions.gold[rows]
        right = correct[rows]
        scores[name] = rates(right)
        present = np.unique(gold) if predictions.exclusive else ()
        scores[name]["classes"] = {predictions.target_names[label]: rates(right[gold == label]) for label in present}
        if question:
            wanted, given = (flags[:, 1:] for flags in question.yes_no(rows))
        else:
            wanted, given = predictions.yes_no(rows)
        scores[name]["false_positive_rate"] = _mean_rate(given, ~wanted)
        scores[name]["false_negative_rate"] = _mean_rate(~given, wanted)
    filled = [name for name in scores if scores[name]["rows"]]
    worst = max(filled, key=lambda name: (scores[name]["rows"] >= FEW_ROWS, scores[name]["error_rate"]))
    return {"groups": scores, "worst": worst, "positive": positive.name if positive else None}


def worst_accuracy(predictions: Predictions, groups: Mapping[str, Indices]) -> float:
    scores = score_groups(predictions, groups)
    return scores["groups"][scores["worst"]]["accuracy"] or 0.0


def rates(correct: np.ndarray) -> GroupScores:
    accuracy = float(correct.mean()) if len(correct) else None
    return {"rows": len(correct), "accuracy": accuracy, "error_rate": None if accuracy is None else 1 - accuracy}


def _mean_rate(events: Flags, among: Flags) -> float | None:
    """Over the columns that have any such rows."""
    shares = [column[rows].mean() for column, rows in zip(events.T, among.T, strict=True) if rows.any()]
    return float(np.mean(shares)) if shares else None


def rows_by_value(examples: Examples, name: str) -> dict[str, Indices]:
    groups: dict[str, list[int]] = {}
    for row, value in enumerate(examples.extra.get(examples.find_extra(name) or "", ())):
        groups.setdefault(value or "(empty)", []).append(row)
    if len(groups) > _MOST_GROUPS:
        raise InputError(f"`slice` {name}: {examples.name} has over {_MOST_GROUPS:,} values there. Group them first.")
    return {value: np.array(groups[value]) for value in sorted(groups)}


def _by_terms(examples: Examples, spec: str) -> dict[str, Indices]:
    terms = read_terms(spec)
    by_term = zip(terms, *map(Matcher(terms).rows, examples.sides), strict=True)
    groups = {term: np.array(sorted(set().union(*by_side))) for term, *by_side in by_term if any(by_side)}
    if groups:
        groups["(none of them)"] = np.setdiff1d(np.arange(len(examples)), np.concatenate(list(groups.values())))
    return groups
