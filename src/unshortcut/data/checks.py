"""Before training: refuse targets that aren't classes, and warn of what would spoil the result."""

import re

import numpy as np

from unshortcut import console
from unshortcut.data import labels
from unshortcut.data.rows import Indices, Rows
from unshortcut.errors import InputError, listed, shown

_FEW_ROWS = 10
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+(e[+-]?\d+)?|[+-]?\de-\d+", re.IGNORECASE)


def check_targets(rows: Rows) -> None:
    column, classes = f"{rows.name}: {shown(rows.columns.label)}", rows.classes
    if len(classes) < 2:
        raise InputError(f"{column} has the single class {shown(classes[0])}. Add rows of another, or check --label.")
    known = set(map(labels.key, classes))
    joined = [
        name
        for name in classes
        if re.fullmatch(r"\[.+,.+\]", name)
        or (len(parts := re.split(r"[,;|]", name)) > 1 and all(labels.key(part) in known for part in parts))
    ]
    fractions = [name for name in classes if _FRACTION.fullmatch(name)]
    if fractions and all(_FRACTION.fullmatch(name) or labels.is_number(name) for name in classes):
        raise InputError(
            f"{column} holds fractions ({listed(fractions, 3)}), and regression is not supported. "
            "Bin them into named classes; if they are classes already, give them names."
        )
    if joined:
        raise InputError(
            f"{column} holds several labels in a cell ({listed(joined, 3)}), and multi-label targets are not "
            "supported. Keep one class per row (join with '&' for a class of its own), or train a model per label."
        )
    if sum(count == 1 for count in rows.counts().values()) > len(rows) / 2:
        raise InputError(
            f"{column} has {len(classes):,} values in {len(rows):,} rows, so it holds ids or free text, "
            "not classes. Name the class column with --label."
        )


def warn_of_rows(rows: Rows) -> None:
    if rare := [name for name, count in rows.counts().items() if count < _FEW_ROWS]:
        console.warn(
            f"{rows.name}: fewer than {_FEW_ROWS} rows for {listed(rare)}; the model will hardly learn them. "
            "Add rows, or merge such classes."
        )
    _, first, same = np.unique(_hashes(rows), return_index=True, return_inverse=True)
    if (differing := np.flatnonzero(rows.labels != rows.labels[first[same]])).size:
        later = differing[0]
        console.warn(
            f"{rows.name}: {len(differing):,} rows repeat an earlier row's text with another label "
            f"({rows.unit}s {rows.lines[first[same[later]]]} and {rows.lines[later]}, for one). Check those labels."
        )


def warn_of_leak(train: Rows, scored: Rows) -> None:
    if (shared := np.flatnonzero(np.isin(_hashes(scored), _hashes(train)))).size:
        console.warn(
            f"{scored.name}: {len(shared):,} of {len(scored):,} rows are also training rows "
            f"({scored.unit} {scored.lines[shared[0]]}, for one), which flatters its scores. Remove them from one side."
        )


def warn_of_swallowed_rows(rows: Rows) -> None:
    """Two stray quotes make valid CSV of the lines between them. Their labels then show in a text."""
    if not rows.classes:
        return
    ending = re.compile(rf"[,;\t|](?:{'|'.join(map(re.escape, rows.classes))})\n")
    least = 2 if all(map(labels.is_number, rows.classes)) else 1  # honest lines do end in a digit
    for texts in (rows.texts, rows.pairs or []):
        for at, text in enumerate(texts):
            if "\n" in text and len(ending.findall(text)) >= least:
                console.warn(
                    f"{rows.name}, {rows.unit} {rows.lines[at]}: this text seems to hold other rows. "
                    "Look there for a stray quote."
                )
                return


def _hashes(rows: Rows) -> Indices:
    texts = rows.texts if rows.pairs is None else map(" \0 ".join, zip(rows.texts, rows.pairs, strict=True))
    return np.fromiter((hash(" ".join(text.casefold().split())) for text in texts), np.int64, len(rows))
