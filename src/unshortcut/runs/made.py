"""The rows that a method made or edited, as they are saved and shown."""

from collections.abc import Iterator, Sequence

import numpy as np

from unshortcut.data import Examples
from unshortcut.records import Notes

_SHOWN = 3  # for each edit


def made_rows(by_epoch: Sequence[Examples]) -> Iterator[Notes]:
    """Each with the line of the row that it came from. Rows that are not drawn afresh are given once, as epoch 1's."""
    first = by_epoch[0] if by_epoch else None
    for epoch, examples in enumerate(by_epoch, 1):
        for row, edit in enumerate(examples.edits or ()):
            is_repeat = (
                epoch > 1
                and first
                and all(texts[row] == old[row] for texts, old in zip(examples.sides, first.sides, strict=True))
            )
            if edit and not is_repeat:
                yield {"epoch": epoch, "line": int(examples.lines[row]), "edit": edit, **_row(examples, row)}


def samples(made: Examples, train: Examples) -> dict[str, list[Notes]]:
    """By edit, a few rows spread over the table, each with its `original`."""
    position = {origin: row for row, origin in enumerate(train.origin.tolist())}
    found = {}
    for edit in filter(None, dict.fromkeys(made.edits or ())):
        rows = np.flatnonzero(np.array(made.edits) == edit)
        chosen = np.random.default_rng(0).choice(rows, min(_SHOWN, len(rows)), replace=False).tolist()
        found[edit] = [
            {"line": int(made.lines[row]), "original": _row(train, position[made.origin[row]]), **_row(made, row)}
            for row in chosen
        ]
    return found


def _row(examples: Examples, row: int) -> Notes:
    label = examples.label_of(row)
    if examples.excluded is not None and examples.excluded[row] >= 0:
        label = f"not {examples.classes[examples.excluded[row]]}"
    return {role: texts[row] for role, texts in zip(("text", "pair"), examples.sides, strict=False)} | {"label": label}
