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
    if re.fullmatch(r"[01](\.0*)?|0?\.\d+|\d(\.\d+)?e-\d+", text):
        return float(text)
    return None


def _rule(
    column: str, cells: list[Cell], *, multi_label: bool, is_nested: bool, is_one_of_several: bool
) -> tuple[Rule, str]:
    """How to read the column's cells as labels, and what it holds, in words. No words mean that it holds labels."""
    filled = [cell for cell in cells if contents.as_text(cell) and labels.spelling(cell) != "-1"]
    shares = [vote_share for vote_share in map(share, filled) if vote_share is not None]
    fractions = [vote_share for vote_share in shares if vote_share not in (0, 1)]
    is_all_shares = bool(fractions) and len(shares) == len(filled)
    if is_all_shares and (is_one_of_several or (_are_vote_shares(shares) and not multi_label)):
        return _from_half, f"shares such as {fractions[0]:g}. One of 0.5 or more is read as 1, and a smaller one as 0"

    lists = [label_sets.parts(cell) or [] for cell in filled if label_sets.is_list(cell)]
    have_one_length = len(set(map(len, lists))) == 1
    numbers = [list(map(share, cell_parts)) for cell_parts in lists]
    distinct_numbers = set().union(*numbers)
    if have_one_length and None not in distinct_numbers and distinct_numbers - {0, 1}:
        if not multi_label and all(abs(sum(filter(None, row)) - 1) < 0.05 for row in numbers):
            return _likeliest, "probabilities. The class is the position of the largest, from 0"
        return lambda cell: list(map(_from_half, label_sets.parts(cell) or [])), "probabilities, which count from 0.5"

    is_named_for_votes = is_nested or re.search(r"(?i)vote|annotat|rat(er|ing)", column)
    is_multi_hot = have_one_length and set().union(*lists) <= {"0", "1"} and not is_named_for_votes
    lists_with_repeats = sum(len(set(cell_parts)) < len(cell_parts) for cell_parts in lists)
    if not multi_label and not is_multi_hot and lists_with_repeats > len(filled) / 10:
        # Fields inside lists may also be one annotator's several choices, so there a tie is asked about.
        rule = (lambda cell: _most_votes(cell) or cell) if is_nested else _most_votes
        return rule, "lists of votes. The class is the one with the most; for several labels, give `multi_label=True`"
    return (lambda cell: cell), ""


def _are_vote_shares(shares: Sequence[float]) -> bool:
    """A score that is no count of a few annotators may be a similarity or a rating, which has no natural threshold."""

    def is_count(vote_share: float) -> bool:
        return any(abs(vote_share * annotators - round(vote_share * annotators)) < 0.02 for annotators in range(4, 11))

    return 0 in shares and sum(map(is_count, shares)) >= 0.8 * len(shares)


def _unwrapped(cell: Cell) -> Cell:
    """JSON in a cell, such as Label Studio's {"choices": [...]}."""
    if isinstance(cell, str) and cell.startswith("{"):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    if isinstance(cell, dict) and list(cell) == ["choices"]:
        return cell["choices"]
    return cell


def _from_half(cell: Cell) -> Cell:
    vote_share = share(cell)
    return cell if vote_share is None else int(vote_share >= 0.5)


def _likeliest(cell: Cell) -> int | None:
    shares = [share(part) or 0 for part in label_sets.parts(cell) or ()]
    if shares and shares.count(max(shares)) == 1:
        return shares.index(max(shares))
    return None


def _most_votes(cell: Cell) -> str | None:
    best = Counter(label_sets.parts(cell) or ()).most_common(2)
    return best[0][0] if len(best) == 1 or (best and best[0][1] > best[1][1]) else None
