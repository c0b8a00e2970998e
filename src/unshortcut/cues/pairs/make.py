"""Find a table's match class, and make counter pairs from its rows.

From a matching row (a, b) and an edit that changes the meaning, (a', b') still matches, and (a', b) and (a, b') do
not. Each text then appears with both labels, so only comparing the two tells the label.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unshortcut.cues.matcher import words
from unshortcut.cues.pairs import edits
from unshortcut.cues.pairs.edits import Pair, PairEdit
from unshortcut.cues.pairs.lexicon import Lexicon
from unshortcut.data import Examples, Indices, labels, splits

_SAMPLE = 10_000  # rows from which the match class and the lexicon are learned
_MOST = 0.75  # made rows for each real one, so that a run takes under twice as long
_ENTAILMENT_NAMES = {"entailment", "entails", "supports", "supported"}
_MATCH_NAMES = {*_ENTAILMENT_NAMES, "duplicate", "paraphrase", "equivalent", "match"}


class Recipe(NamedTuple):
    edit: PairEdit
    share: float  # of made rows for each real one
    changes_meaning: bool = True
    self_paired: float = 0.0  # how often it starts from any text paired with itself, and not from a matching row
    needs_english: bool = False
    needs_entailment: bool = False  # it edits one text, and needs a premise that may say more than the hypothesis


RECIPES = {
    "order": Recipe(edits.reorder, 0.2),
    "self-pair": Recipe(edits.reorder, 0.45, self_paired=1.0),
    "harmless move": Recipe(edits.move_harmlessly, 0.1, changes_meaning=False, self_paired=0.7, needs_english=True),
    "substitution": Recipe(edits.substitute, 0.45),
    "negation": Recipe(edits.negate, 0.15, needs_english=True),
}
# A model that is trained from scratch on a small table does not learn these, so only `probe` and `repair` use them.
FOR_ENTAILMENT = {
    "embedding": Recipe(edits.embed, 0.2, True, 0.8, needs_english=True, needs_entailment=True),
    "harmless embedding": Recipe(edits.embed_harmlessly, 0.2, False, 0.8, needs_english=True, needs_entailment=True),
    "omission": Recipe(edits.omit, 0.1, False, 1.0, needs_english=True, needs_entailment=True),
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
    counts, high = np.bincount(sample.labels, minlength=len(sample.classes)), overlap >= np.quantile(overlap, 0.7)
    gains = np.bincount(sample.labels[high], minlength=len(counts)) / high.sum() - counts / len(sample)
    named = [at for at, name in enumerate(sample.classes) if labels.key(name) in _MATCH_NAMES]
    match = named[0] if named else int(gains.argmax())
    return match if gains[match] > 0.05 and overlap[sample.labels == match].mean() >= 0.5 else None


class Maker:
    """Edits the pairs of one table. `recipes` are those that suit it."""

    def __init__(self, examples: Examples, match: int) -> None:
        self.examples, self.match = examples, match
        sample = examples.take(splits.sample(examples.labels, _SAMPLE, 0))
        self.lexicon = lexicon = Lexicon([text[:1000] for texts in sample.sides for text in texts])
        self._lengths = [np.mean(list(map(len, texts[:_SAMPLE]))) for texts in examples.sides]
        self.premise = int(self._lengths[1] >= 1.5 * self._lengths[0])  # the side that says more
        is_entailment = labels.key(examples.classes[match]) in _ENTAILMENT_NAMES
        self.recipes = {
            name: recipe
            for name, recipe in (RECIPES | (FOR_ENTAILMENT if is_entailment else {})).items()
            if lexicon.has_spaces and (lexicon.is_english or not recipe.needs_english)
        }

    def rows(self, names: Sequence[str], seed: int, epochs: int, most: float = _MOST) -> list[Examples]:
        """New rows for each epoch. They differ from one epoch to the next, but their number and labels do not."""
        recipes = {name: self.recipes[name] for name in names if name in self.recipes}
        scale = min(1, most / max(sum(recipe.share for recipe in recipes.values()), most))
        by_epoch: list[list[tuple[int, str, Pair, bool]]] = [[] for _ in range(epochs)]
        for name, recipe in recipes.items():
            draw, edits_both = random.Random(f"{name} {seed}"), recipe.changes_meaning and not recipe.needs_entailment
            wanted = int(scale * recipe.share * len(self.examples) / (3 if edits_both else 1))
            drawn = [list(islice(self._edited(recipe, draw), wanted)) for _ in range(epochs)]
            for rows, own in zip(by_epoch, drawn, strict=True):
                for row, (a, b), (new_a, new_b) in own[: min(map(len, drawn))]:
                    rows.append((row, name, (new_a, new_b), edits_both or not recipe.changes_meaning))
                    if edits_both:
                        rows += [(row, name, (new_a, b), False), (row, name, (a, new_b), False)]
        return [_as_examples(self.examples, self.match, rows) for rows in by_epoch]

    def edit(self, edit: PairEdit, pair: Pair, draw: random.Random) -> Pair | None:
        if max(map(len, pair)) > 2000:
            return None
        if self.premise and any(edit is recipe.edit for recipe in FOR_ENTAILMENT.values()):  # they take it first
            edited = edit((pair[1], pair[0]), self.lexicon, draw)
            return edited and (edited[1], edited[0])
        return edit(pair, self.lexicon, draw)

    def _with_itself(self, pair: Pair, draw: random.Random) -> Pair:
        """Where one text is usually the longer, as a premise is, it is paired with a long start of itself."""
        if max(self._lengths) < 1.5 * min(self._lengths):
            return (text := draw.choice(pair)), text
        parts = (text := pair[self.premise]).split(" ")
        start = " ".join(parts[: draw.randint(-(-len(parts) * 2 // 3), len(parts))])
        return (start, text) if self.premise else (text, start)

    def start_of(self, recipe: Recipe, pair: Pair, draw: random.Random) -> Pair:
        """The matching pair that a recipe edits, where it pairs a text with itself."""
        return ((text := draw.choice(pair)), text) if recipe.needs_entailment else self._with_itself(pair, draw)

    def _edited(self, recipe: Recipe, draw: random.Random) -> Iterator[tuple[int, Pair, Pair]]:
        """Each usable row once, in random order: its position, the pair, and the edited pair."""
        rows = list(range(len(self.examples)))
        draw.shuffle(rows)
        for row in rows:
            pair = self.examples.sides[0][row], self.examples.sides[1][row]
            if draw.random() < recipe.self_paired:
                pair = self.start_of(recipe, pair, draw)
            elif self.examples.labels[row] != self.match:
                continue
            if edited := self.edit(recipe.edit, pair, draw):
                yield row, pair, edited


def make_counter_pairs(
    examples: Examples, match: int, names: Sequence[str], seed: int, epochs: int = 1
) -> list[Examples]:
    return Maker(examples, match).rows(names, seed, epochs)


def prior_offsets(made: Examples, match: int) -> NDArray[np.floating] | None:
    """Two of three made rows are mismatches. Where those differ by a word, as paraphrases do, a model would learn to
    doubt real matches. So these rows' offsets are their own log prior odds."""
    differ_by_a_word = np.isin(list(made.edits or ()), ("substitution", "negation"))
    offsets = -np.log(2) * np.outer(differ_by_a_word, np.arange(len(made.classes)) == match)
    return offsets if differ_by_a_word.any() else None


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
