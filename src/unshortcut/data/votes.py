"""Labels from several annotators: lists of votes, shares and probabilities. Each rule that is used is reported."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from unshortcut import log
from unshortcut.data import contents, label_sets, labels
from unshortcut.data.table import Cell, Table
from unshortcut.errors import quoted

Rule = Callable[[Cell], Cell]


def with_decided_labels(table: Table, columns: Sequence[str], *, multi_label: bool) -> Table:
    rules = {}
    for column in columns:
        cells = [_unwrapped(record.get(column)) for record in table.sample()]
        rule, said = _rule(
            column, cells, multi_label=multi_label, is_nested=column in table.nested, is_one_of_several=len(columns) > 1
        )
        if said:
            log.warning(f"{table.name}: {quoted(column)} holds {said}.")
        if said or any(str(record.get(column)).startswith("{") for record in table.sample()):
            rules[column] = rule
    if not rules:
        return table
    return table.mapped(lambda row: row | {name: rule(_unwrapped(row.get(name))) for name, rule in rules.items()})


def share(cell: Cell) -> float | None:
    text = contents.as_text(cell).replace(",", ".")
    return float(text) if re.fullmatch(r"[01](\.0*)?|0?\.\d+|\d(\.\d+)?e-\d+", text) else None


def _rule(
    column: str, cells: list[Cell], *, multi_label: bool, is_nested: bool, is_one_of_several: bool
) -> tuple[Rule, str]:
    filled = [cell for cell in cells if contents.as_text(cell) and labels.spelling(cell) != "-1"]
    shares = [own for own in map(share, filled) if own is not None]
    between = [own for own in shares if own not in (0, 1)]
    # A score that is no count of a few annotators may be a similarity or a rating, which has no natural threshold.
    are_counts = 0 in shares and sum(
        any(abs(own * n - round(own * n)) < 0.02 for n in range(4, 11)) for own in shares
    ) >= 0.8 * len(shares)
    if between and len(shares) == len(filled) and (is_one_of_several or (are_counts and not multi_label)):
        return _from_half, f"shares such as {between[0]:g}. One of 0.5 or more is read as 1, and a smaller one as 0"
    lists = [label_sets.parts(cell) or [] for cell in filled if label_sets.is_list(cell)]
    numbers = [[share(part) for part in own] for own in lists]
    if (
        len(set(map(len, lists))) == 1
        and {own for row in numbers for own in row} - {0, 1}
        and all(None not in row for row in numbers)
    ):
        if not multi_label and all(abs(sum(filter(None, row)) - 1) < 0.05 for row in numbers):
            return _likeliest, "probabilities. The class is the position of the largest, from 0"
        return lambda cell: list(map(_from_half, label_sets.parts(cell) or [])), "probabilities, which count from 0.5"
    is_vector = len(set(map(len, lists))) == 1 and {part for own in lists for part in own} <= {"0", "1"}
    is_vector &= not is_nested and not re.search(r"(?i)vote|annotat|rat(er|ing)", column)
    if not multi_label and not is_vector and sum(len(set(own)) < len(own) for own in lists) > len(filled) / 10:
        # Fields inside lists may also be one annotator's several choices, so there a tie is asked about.
        rule = (lambda cell: _most_votes(cell) or cell) if is_nested else _most_votes
        return rule, "lists of votes. The class is the one with the most; for several labels, give `multi_label=True`"
    return (lambda cell: cell), ""


def _unwrapped(cell: Cell) -> Cell:
    """JSON in a cell, such as Label Studio's {"choices": [...]}."""
    if isinstance(cell, str) and cell.startswith("{"):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return cell["choices"] if isinstance(cell, dict) and list(cell) == ["choices"] else cell


def _from_half(cell: Cell) -> Cell:
    return cell if (own := share(cell)) is None else int(own >= 0.5)


def _likeliest(cell: Cell) -> int | None:
    shares = [share(part) or 0 for part in label_sets.parts(cell) or ()]
    return shares.index(max(shares)) if shares and shares.count(max(shares)) == 1 else None


def _most_votes(cell: Cell) -> str | None:
    best = Counter(label_sets.parts(cell) or ()).most_common(2)
    return best[0][0] if len(best) == 1 or (best and best[0][1] > best[1][1]) else None
