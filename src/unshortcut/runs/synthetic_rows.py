"""The rows that a method made or edited, as they are saved and shown."""

from collections.abc import Iterator, Sequence

import numpy as np

from unshortcut.data import Examples
from unshortcut.records import Notes

_SHOWN = 3  # for each edit


def records_of(by_epoch: Sequence[Examples]) -> Iterator[Notes]:
    """Each with the line of the row that it came from. Rows that are not drawn afresh are given once, as epoch 1's."""
    for epoch, examples in enumerate(by_epoch, 1):
        for row, edit in enumerate(examples.edits or ()):
            is_repeat = epoch > 1 and _texts(examples, row) == _texts(by_epoch[0], row)
            if edit and not is_repeat:
                yield {"epoch": epoch, "line": int(examples.lines[row]), "edit": edit, **_row(examples, row)}


def samples(synthetic: Examples, train: Examples) -> dict[str, list[Notes]]:
    """By edit, a few rows spread over the table, each with its `original`."""
    position = {origin: row for row, origin in enumerate(train.origin.tolist())}
    found = {}
    for edit in filter(None, dict.fromkeys(synthetic.edits or ())):
        rows = np.flatnonzero(np.array(synthetic.edits) == edit)
        chosen = np.random.default_rng(0).choice(rows, min(_SHOWN, len(rows)), replace=False).tolist()
        found[edit] = [
            {
                "line": int(synthetic.lines[row]),
                "original": _row(train, position[synthetic.origin[row]]),
                **_row(synthetic, row),
            }
            for row in chosen
        ]
    return found


def _row(examples: Examples, row: int) -> Notes:
    label = examples.label_of(row)
    if examples.excluded is not None and examples.excluded[row] >= 0:
        label = f"not {examples.classes[examples.excluded[row]]}"
    return {**_texts(examples, row), "label": label}


def _texts(examples: Examples, row: int) -> dict[str, str]:
    return {role: texts[row] for role, texts in zip(("text", "pair"), examples.sides, strict=False)}
