"""Find a table's match class, and make counter pairs from its rows.

From a matching row (a, b) and an edit that changes the meaning, (a', b') still matches, and (a', b) and (a, b') do
not. Each text then appears with both labels, so only comparing the two tells the label.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from unshortcut.cues.matcher import words
from unshortcut.data import Examples, Indices, labels, splits
from unshortcut.methods.counter_pairs import edits
from unshortcut.methods.counter_pairs.edits import Pair
from unshortcut.methods.counter_pairs.lexicon import Lexicon

_SAMPLE = 10_000  # rows from which the match class and the lexicon are learned
_MOST = 0.75  # made rows for each real one, so that a run takes under twice as long
_MATCH_NAMES = {"entailment", "entails", "duplicate", "paraphrase", "equivalent", "supports", "supported", "match"}


class Recipe(NamedTuple):
    edit: Callable[[Pair, Lexicon, random.Random], Pair | None]
    share: float  # of made rows for each real one
    changes_meaning: bool = True
    self_paired: float = 0.0  # how often it starts from any text paired with itself, and not from a matching row
    needs_english: bool = False


RECIPES = {
    "order": Recipe(edits.reorder, 0.2),
    "self-pair": Recipe(edits.reorder, 0.45, self_paired=1.0),
    "harmless move": Recipe(edits.move_harmlessly, 0.1, changes_meaning=False, self_paired=0.7, needs_english=True),
    "substitution": Recipe(edits.substitute, 0.45),
    "negation": Recipe(edits.negate, 0.15, needs_english=True),
}
AGAINST_OVERLAP = ("order", "self-pair", "harmless move")


def find_match_class(examples: Examples) -> int | None:
    """The class that word overlap predicts, if the texts are two statements or two questions that can be the same."""
    if examples.pairs is None:
        return None
    sample = examples.take(splits.sample(examples.labels, _SAMPLE, 0))
    questions = [np.mean([text.rstrip().endswith("?") for text in texts]) for texts in sample.sides]
    if abs(questions[0] - questions[1]) > 0.5 or any(len(set(texts)) < len(sample) / 20 for texts in sample.sides):
        return None  # questions and their answers, or texts and their topics
    sets = ([{word for word in words(text) if word.isalnum()} for text in texts] for texts in sample.sides)
    overlap = np.array([len(a & b) / max(min(len(a), len(b)), 1) for a, b in zip(*sets, strict=True)])
    counts, high = np.bincount(sample.labels), overlap >= np.quantile(overlap, 0.7)
    gains = np.bincount(sample.labels[high], minlength=len(counts)) / high.sum() - counts / len(sample)
    named = [at for at, name in enumerate(sample.classes) if labels.key(name) in _MATCH_NAMES]
    match = named[0] if named else int(gains.argmax())
    return match if gains[match] > 0.05 and overlap[sample.labels == match].mean() >= 0.5 else None


def make_counter_pairs(
    examples: Examples, match: int, names: Sequence[str], seed: int, epochs: int = 1
) -> list[Examples]:
    """New rows for each epoch. They differ from one epoch to the next, but their number and labels do not."""
    sample = examples.take(splits.sample(examples.labels, _SAMPLE, 0))
    lexicon = Lexicon([text[:1000] for texts in sample.sides for text in texts])
    names = [name for name in names if lexicon.has_spaces and (lexicon.is_english or not RECIPES[name].needs_english)]
    scale = min(1, _MOST / max(sum(RECIPES[name].share for name in names), _MOST))
    by_epoch: list[list[tuple[int, str, Pair, bool]]] = [[] for _ in range(epochs)]
    for name in names:
        recipe, draw = RECIPES[name], random.Random(f"{name} {seed}")
        wanted = int(scale * recipe.share * len(examples) / (3 if recipe.changes_meaning else 1))
        drawn = [list(islice(_edited(examples, match, recipe, lexicon, draw), wanted)) for _ in range(epochs)]
        for rows, own in zip(by_epoch, drawn, strict=True):
            for row, (a, b), (new_a, new_b) in own[: min(map(len, drawn))]:
                rows.append((row, name, (new_a, new_b), True))
                if recipe.changes_meaning:
                    rows += [(row, name, (new_a, b), False), (row, name, (a, new_b), False)]
    return [_as_examples(examples, match, rows) for rows in by_epoch]


def _edited(
    examples: Examples, match: int, recipe: Recipe, lexicon: Lexicon, draw: random.Random
) -> Iterator[tuple[int, Pair, Pair]]:
    """Each usable row once, in random order: its position, the pair, and the edited pair."""
    lengths = [np.mean(list(map(len, texts[:_SAMPLE]))) for texts in examples.sides]
    rows = list(range(len(examples)))
    draw.shuffle(rows)
    for row in rows:
        pair = examples.sides[0][row], examples.sides[1][row]
        if draw.random() < recipe.self_paired:
            pair = _with_itself(pair, lengths, draw)
        elif examples.labels[row] != match:
            continue
        if max(map(len, pair)) <= 2000 and (edited := recipe.edit(pair, lexicon, draw)):
            yield row, pair, edited


def _with_itself(pair: Pair, lengths: list[np.floating], draw: random.Random) -> Pair:
    """Where one text is usually the longer, as a premise is, it is paired with a long start of itself."""
    if max(lengths) < 1.5 * min(lengths):
        return (text := draw.choice(pair)), text
    parts = (text := pair[int(lengths[1] > lengths[0])]).split(" ")
    start = " ".join(parts[: draw.randint(-(-len(parts) * 2 // 3), len(parts))])
    return (text, start) if lengths[0] > lengths[1] else (start, text)


def _as_examples(examples: Examples, match: int, rows: list[tuple[int, str, Pair, bool]]) -> Examples:
    matches = np.array([is_match for *_, is_match in rows], bool)
    others: Indices = np.delete(np.arange(len(examples.classes)), match)
    return replace(
        examples.take(np.array([row for row, *_ in rows], np.int64)),
        texts=[pair[0] for _, _, pair, _ in rows],
        pairs=[pair[1] for _, _, pair, _ in rows],
        labels=np.where(matches, match, others[np.arange(len(rows)) % len(others)]),
        edits=[name for _, name, _, _ in rows],
        excluded=np.where(matches, -1, match) if len(others) > 1 else None,
    )
