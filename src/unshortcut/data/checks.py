"""Checks before training. The `check_` functions raise, and the others return warnings."""

import re
from collections.abc import Iterator

import numpy as np

from unshortcut.data import copies, label_sets, labels
from unshortcut.data.examples import Examples
from unshortcut.errors import InputError, listed, quoted

_FEW_ROWS = 10
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+(e[+-]?\d+)?|[+-]?\de-\d+", re.IGNORECASE)


def check_labelled(examples: Examples) -> None:
    if examples.columns.label is None:
        raise InputError(f"{examples.name}: no label column was found. Name it with `label`.")
    if not examples.classes:
        fix = "Give a labelled table, or use `predict` on this one."
        raise InputError(f"{examples.name} is unlabelled: every {quoted(examples.columns.label)} is empty or -1. {fix}")


def check_targets(examples: Examples) -> None:
    column = f"{examples.name}: {quoted(examples.columns.label)}"
    classes = examples.classes
    if len(classes) < 2:
        raise InputError(f"{column} has the single class {quoted(classes[0])}. Add rows of another, or check `label`.")
    joined = [] if examples.label_sets is not None else list(label_sets.joined(classes))
    fractions = [name for name in classes if _FRACTION.fullmatch(name)]
    if fractions and all(_FRACTION.fullmatch(name) or labels.is_number(name) for name in classes):
        fix = "Bin them into named classes; if they are classes already, give them names."
        raise InputError(f"{column} holds fractions ({listed(fractions, 3)}), and regression is not supported. {fix}")
    if joined:
        raise InputError(
            f"{column} holds several labels in a cell ({listed(joined, 3)}). Give `multi_label=True`, "
            "or keep one class per row (join with '&' for a class of its own)."
        )
    if (
        examples.label_sets is None
        and sum(count == 1 for count in examples.class_counts().values()) > len(examples) / 2
    ):
        raise InputError(
            f"{column} has {len(classes):,} values in {len(examples):,} rows, so it holds ids or free text, "
            "not classes. Name the class column with `label`."
        )


def check_same_kind(train: Examples, scored: Examples) -> None:
    if train.label_sets is None and scored.label_sets is not None:
        raise InputError(f"{scored.name} is multi-label, and {train.name} is not. Give `multi_label=True`.")


def label_warnings(examples: Examples) -> Iterator[str]:
    rare = [name for name, count in examples.class_counts().items() if count < _FEW_ROWS]
    if rare:
        fix = "The model will hardly learn them: add rows, or merge such classes."
        yield f"{examples.name}: fewer than {_FEW_ROWS} rows for {listed(rare)}. {fix}"
    _, first, same = np.unique(copies.row_hashes(examples).exact, return_index=True, return_inverse=True)
    differing = np.flatnonzero(examples.labels != examples.labels[first[same]])
    if differing.size:
        where = f"{examples.unit}s {examples.lines[first[same[differing[0]]]]} and {examples.lines[differing[0]]}"
        yield (
            f"{examples.name}: {len(differing):,} rows repeat an earlier row's text with another label "
            f"({where}, for one). Check those labels."
        )


def joined_label_warnings(examples: Examples) -> Iterator[str]:
    """Exports join a row's several labels with # or the like. "&" is how a user asks for a class of its own."""
    known = set(map(labels.key, examples.classes))
    splits = ((name, name.split(mark)) for name in examples.classes for mark in ",;|#+/_: \n" if mark in name)
    joined = {name: None for name, parts in splits if set(map(labels.key, parts)) <= known}
    if joined:
        fix = "Each is read as a class of its own. If it is several labels, join them with commas."
        yield f"{examples.name}: other labels are joined in {listed(joined, 3)}. {fix}"


def error_text_warnings(examples: Examples) -> Iterator[str]:
    for texts in examples.sides:
        found = [row for row, text in enumerate(texts) if text in labels.SPREADSHEET_ERRORS]
        if found:
            where = f"{examples.name}, {examples.unit}s {listed(examples.lines[found].tolist())}"
            yield f"{where}: the text is a spreadsheet's error, such as {texts[found[0]]}. Restore or remove them."


def stray_quote_warnings(examples: Examples) -> Iterator[str]:
    """Two stray quotes make valid CSV of the lines between them. Their labels then show in a text."""
    if not examples.classes:
        return
    ending = re.compile(rf"[,;\t|](?:{'|'.join(map(re.escape, examples.classes))})\n")
    least = 2 if all(map(labels.is_number, examples.classes)) else 1  # honest lines do end in a digit
    for texts in examples.sides:
        for row, text in enumerate(texts):
            if "\n" in text and len(ending.findall(text)) >= least:
                where = f"{examples.name}, {examples.unit} {examples.lines[row]}"
                yield f"{where}: this text seems to hold other rows. Look there for a stray quote."
                return
