"""Seeded samples, and a held-out split that leaks no text and no group."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import scipy

from unshortcut import log
from unshortcut.arrays import Indices
from unshortcut.data import copies
from unshortcut.data.examples import Examples
from unshortcut.errors import InputError, quoted

MOST_HELD_OUT = 20_000  # enough to score to within 0.7 points


def sample(labels: Indices, size: int, seed: int) -> Indices:
    """A random sample in the table's order, with every class in it."""
    order = np.random.default_rng(seed).permutation(len(labels))
    is_first = np.zeros(len(labels), bool)
    is_first[np.unique(labels[order], return_index=True)[1]] = True
    return np.sort(order[np.argsort(~is_first, kind="stable")][: max(size, int(is_first.sum()))])


def hold_out(examples: Examples, share: float, seed: int, *, exact: bool = False) -> tuple[Examples, Examples]:
    """Split into train and dev, class by class. Rows that share a text or a group stay together.

    If `exact`, near-copies count as different texts.
    """
    quota = np.bincount(examples.labels) * min(share, MOST_HELD_OUT / len(examples))
    for components, shared in _groupings(examples, exact=exact):
        held = _fill(components, examples.labels, quota, seed, insist=bool(shared) or examples.pairs is None)
        if held.any():
            if shared:
                log.warning(f"{examples.name}: too many rows share a {quoted(shared)} to keep them out of dev.")
            return examples.take(np.flatnonzero(~held)), examples.take(np.flatnonzero(held))
    raise InputError(
        f"{examples.name}: no rows can be held out without splitting a shared text or `group`, or emptying a class. "
        "Give `dev`, or more varied rows."
    )


def dependent_groups(examples: Examples, fewest: int = 0) -> Indices:
    """A group number for each row, shared by rows with a text or `group` in common. Folds keep a group together.

    A text of a pair that leaves under `fewest` groups is a topic or a template, and does not tie its rows.
    """
    for components, ignored in _groupings(examples):
        is_last = bool(ignored) or examples.pairs is None
        if np.bincount(components).max() <= len(examples) / 3 and (is_last or components.max() + 1 >= fewest):
            return components
    return np.arange(len(examples))


def folds(examples: Examples, count: int) -> Indices:
    """Each row's fold. Large components are dealt out first, so that the folds come out even."""
    components = dependent_groups(examples)
    sizes = np.bincount(components)
    dealt = np.argsort(-sizes - np.random.default_rng(0).random(len(sizes)))
    return np.asarray(np.argsort(dealt)[components] % count)


def _groupings(examples: Examples, *, exact: bool = False) -> Iterator[tuple[Indices, str]]:
    """Ways to group the rows, strictest first, each with the name of the text column that it ignores."""
    groups = [_group_ids(examples.extra[examples.columns.group])] if examples.columns.group else []
    ids = _text_ids(examples, exact=exact)
    yield _components(list(ids), groups), ""
    if examples.pairs:
        # A column with few values (a topic, a template) ties all rows together; then the other must do.
        varied = int(len(np.unique(ids[1])) > len(np.unique(ids[0])))
        yield _components([ids[varied]], groups), examples.columns.texts[1 - varied]


def _text_ids(examples: Examples, *, exact: bool) -> Indices:
    """[text columns, rows]: equal for texts that count as the same. Each empty text gets its own."""
    sides = copies.side_hashes(examples)
    keys = np.concatenate([side.exact if exact else side.keys(examples.labels) for side in sides])
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    is_empty = np.array([not text.strip() for texts in examples.sides for text in texts])
    return np.where(is_empty, np.arange(len(keys)), first[inverse]).reshape(len(sides), -1)


def _group_ids(values: Sequence[str]) -> Indices:
    """Each row with no value is a group of its own."""
    first_row: dict[str, int] = {}
    return np.array([first_row.setdefault(value, row) if value else row for row, value in enumerate(values)])


def _components(texts: list[Indices], groups: list[Indices]) -> Indices:
    size = len(texts[0])
    # Nodes: the rows, then the texts of both columns, then the groups.
    ends = np.concatenate([*(ids + size for ids in texts), *(ids + 3 * size for ids in groups)])
    starts = np.tile(np.arange(size), len(texts) + len(groups))
    graph = scipy.sparse.coo_array((np.ones(len(ends), bool), (starts, ends)), shape=(4 * size, 4 * size))
    components = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][:size]
    return np.asarray(np.unique(components, return_inverse=True)[1])


def _fill(components: Indices, labels: Indices, quota: np.ndarray, seed: int, *, insist: bool) -> np.ndarray:
    """Take whole components, in random order, while each brings the class counts nearer to the quota."""
    order = np.argsort(components, kind="stable")
    bounds = np.concatenate([[0], np.cumsum(np.bincount(components))])
    counts = np.bincount(labels)
    quota = np.where(counts >= 4, np.maximum(quota, 1), quota)
    taken = np.zeros(len(counts))
    held = np.zeros(len(labels), bool)
    smallest = None
    shuffled = np.random.default_rng(seed).permutation(len(bounds) - 1)[: 10 * MOST_HELD_OUT]
    for may_overshoot, component in product((False, True), shuffled):
        members = order[bounds[component] : bounds[component + 1]]
        after = taken + np.bincount(labels[members], minlength=len(counts))
        if held[members[0]] or (after >= counts.clip(1)).any():  # that would leave a class with no training row
            continue
        nearer = np.abs(after - quota).sum() < np.abs(taken - quota).sum()
        if nearer and (may_overshoot or (after <= quota + 0.5).all()):
            taken = after
            held[members] = True
            if (quota - taken <= 0.5).all():
                break
        elif len(members) <= len(labels) / 2 and (smallest is None or len(members) < len(smallest)):
            smallest = members
    if taken.sum() < quota.sum() / 2:
        if not insist:
            held[:] = False
        elif smallest is not None and not held.any():
            held[smallest] = True
    return held
