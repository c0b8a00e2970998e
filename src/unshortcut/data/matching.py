"""Match a scored table's labels to a model's classes: by name, never by position."""

import re
from collections.abc import Sequence

from unshortcut import console
from unshortcut.data import labels
from unshortcut.data.rows import Rows
from unshortcut.errors import InputError, listed, shown, suggestion
from unshortcut.settings import LabelMap

Meanings = list[list[int]]
"""For each of a table's classes, the model's classes that count as that answer."""


def match(rows: Rows, classes: Sequence[str], label_map: LabelMap | None = None) -> Meanings:
    given = {labels.key(labels.spelling(theirs)): ours for theirs, ours in (label_map or {}).items()}
    meanings = []
    for label in rows.classes:
        if (ours := given.get(labels.key(label))) is not None:
            meanings.append(sorted({_mapped(name, classes) for name in ours}))
        elif found := by_name(label, classes):
            meanings.append(found)
            if len(found) > 1:
                console.notice(f"{rows.name}: {shown(label)} stands for {listed(classes[at] for at in found)}.")
        else:
            line = rows.lines[(rows.labels == rows.classes.index(label)).argmax()]
            raise InputError(
                f"{rows.name}, {rows.unit} {line}: the model has no class {shown(label)}, only {listed(classes)}. "
                f"Say what it means with --label-map {shown(label + '=CLASS')}, or remove those rows."
            )
    for first, meant in enumerate(map(set, meanings)):
        for second in range(first):
            if meant & set(meanings[second]) and meant != set(meanings[second]):
                raise InputError(
                    f"{rows.name}: {shown(rows.classes[second])} and {shown(rows.classes[first])} overlap in the "
                    "model's classes. Give each its own with --label-map."
                )
    if not given and len(meanings) < len(classes) and all(map(labels.is_number, rows.classes)):
        console.warn(
            f"{rows.name} has the label numbers {listed(rows.classes)}, and the model {listed(classes)}. "
            "If the numbers mean something else here, give --label-map."
        )
    return meanings


def by_name(label: str, classes: Sequence[str]) -> list[int]:
    """The class of that name or, for "non-X" and "not X", every class but X."""
    if (same := _position(label, classes)) is not None:
        return [same]
    negated = re.fullmatch(r"(?:non|not)[-_ ](.+)", label, re.IGNORECASE)
    if negated and (other := _position(negated[1], classes)) is not None:
        return [at for at in range(len(classes)) if at != other]
    return []


def check_map_is_used(label_map: LabelMap | None, tables: Sequence[Rows]) -> None:
    present = {labels.key(label): label for rows in tables for label in rows.classes}
    for theirs in label_map or {}:
        if labels.key(labels.spelling(theirs)) not in present:
            fix = suggestion(theirs, present.values()) if present else "It is for --dev and --challenge tables."
            raise InputError(f"--label-map names {shown(theirs)}, which no scored table has. {fix}")


def _mapped(name: str, classes: Sequence[str]) -> int:
    if (at := _position(labels.spelling(name), classes)) is None:
        raise InputError(f"--label-map: the model has no class {shown(name)}. {suggestion(name, classes)}")
    return at


def _position(label: str, classes: Sequence[str]) -> int | None:
    def loosely(name: str) -> str:
        return re.sub(r"(?<=[^\W\d])[-_ ](?=\w)", " ", labels.key(name))

    for key in (labels.key, loosely):
        wanted = key(label)
        if len(found := [at for at, name in enumerate(classes) if key(name) == wanted]) == 1:
            return found[0]
    return None
