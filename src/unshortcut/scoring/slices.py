"""Scores on parts of a table: the user's own groups, and the rows that blind views get right and wrong."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unshortcut.data.rows import Indices, Rows
from unshortcut.data.terms import find_terms, read_terms
from unshortcut.errors import InputError, shown, suggestion
from unshortcut.scoring.answers import Answers

Slices = dict[str, dict[str, Indices]]
"""For each way of slicing, the rows of each of its groups."""

_MOST_GROUPS = 1000
_FEW_ROWS = 10  # a smaller group is only called the worst where all are as small


def named_slices(tables: Sequence[Rows], wanted: Sequence[str]) -> list[Slices]:
    """The groups that --slice names, for each table that has them."""
    found: list[Slices] = [{} for _ in tables]
    for name in wanted:
        for rows, slices in zip(tables, found, strict=True):
            if groups := _by_terms(rows, name) if name.startswith("@") else _by_column(rows, name):
                slices[name] = groups
        if not any(name in slices for slices in found):
            others = [column for rows in tables for column in rows.others]
            fix = suggestion(name, others) if others and not name.startswith("@") else "Check it, or leave it out."
            raise InputError(f"--slice {shown(name)} matches no column and no row of any scored table. {fix}")
    return found


def score_slices(answers: Answers, slices: Slices) -> dict[str, Any]:
    return {name: _score_groups(answers, groups) for name, groups in slices.items()}


def _score_groups(answers: Answers, groups: Mapping[str, Indices]) -> dict[str, Any]:
    scores: dict[str, Any] = {}
    correct = answers.correct
    for name, rows in groups.items():
        gold, right = answers.gold[rows], correct[rows]
        classes = {answers.names[option]: _rates(right[gold == option]) for option in np.unique(gold)}
        scores[name] = _rates(right) | {"classes": classes}
    filled = [name for name in scores if scores[name]["rows"]]
    worst = max(filled, key=lambda name: (scores[name]["rows"] >= _FEW_ROWS, scores[name]["error_rate"]))
    return {"groups": scores, "worst": worst}


def _rates(right: np.ndarray) -> dict[str, Any]:
    accuracy = float(right.mean()) if len(right) else None
    return {"rows": len(right), "accuracy": accuracy, "error_rate": None if accuracy is None else 1 - accuracy}


def _by_column(rows: Rows, column: str) -> dict[str, Indices]:
    groups: dict[str, list[int]] = {}
    for at, value in enumerate(rows.find_extra(column) or []):
        groups.setdefault(value or "(empty)", []).append(at)
    if len(groups) > _MOST_GROUPS:
        raise InputError(f"--slice {column}: {rows.name} has over {_MOST_GROUPS:,} values there. Group them first.")
    return {value: np.array(groups[value]) for value in sorted(groups)}


def _by_terms(rows: Rows, reference: str) -> dict[str, Indices]:
    terms = read_terms(reference)
    by_side = zip(*(find_terms(texts, terms) for texts in rows.sides), strict=True)
    groups = {
        term: np.array(sorted(set().union(*found))) for term, found in zip(terms, by_side, strict=True) if any(found)
    }
    if groups:
        groups["(none of them)"] = np.setdiff1d(np.arange(len(rows)), np.concatenate(list(groups.values())))
    return groups
