"""What the edits of a table of pairs need to know: its match class, its words, and which text says more."""

import math
import random
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from unshortcut.cues.matcher import words
from unshortcut.data import Examples, labels, splits
from unshortcut.edits.pairs.lexicon import Lexicon
from unshortcut.errors import InputError
from unshortcut.tasks import task_of

Pair = tuple[str, ...]

_SAMPLE = 10_000  # rows from which the match class and the lexicon are learned
_ENTAILMENT_NAMES = {"entailment", "entails", "supports", "supported"}
_MATCH_NAMES = {*_ENTAILMENT_NAMES, "duplicate", "paraphrase", "equivalent", "match"}


def find_match_class(examples: Examples) -> int | None:
    """The class that word overlap predicts, if the texts are two statements or two questions that can be the same."""
    if examples.pairs is None or not task_of(examples).exclusive:
        return None
    sample = examples.take(splits.sample(examples.labels, _SAMPLE, 0))
    first_texts, second_texts = sample.sides
    if abs(_question_share(first_texts) - _question_share(second_texts)) > 0.5:
        return None  # questions and their answers
    if min(len(set(first_texts)), len(set(second_texts))) < len(sample) / 20:
        return None  # texts and their topics
    overlaps = np.array(list(map(_overlap_coefficient, first_texts, second_texts)))
    is_high = overlaps >= np.quantile(overlaps, 0.7)
    shares = np.bincount(sample.labels, minlength=len(sample.classes)) / len(sample)
    shares_where_high = np.bincount(sample.labels[is_high], minlength=len(sample.classes)) / is_high.sum()
    gains = shares_where_high - shares
    named = [label for label, name in enumerate(sample.classes) if labels.key(name) in _MATCH_NAMES]
    match = named[0] if named else int(gains.argmax())
    if gains[match] > 0.05 and overlaps[sample.labels == match].mean() >= 0.5:
        return match
    return None


def _question_share(texts: Sequence[str]) -> float:
    return float(np.mean([text.rstrip().endswith("?") for text in texts]))


def _overlap_coefficient(first_text: str, second_text: str) -> float:
    """The share of the shorter text's words that the other has."""
    first = set(filter(str.isalnum, words(first_text)))
    second = set(filter(str.isalnum, words(second_text)))
    return len(first & second) / max(min(len(first), len(second)), 1)


class PairTable:
    def __init__(self, examples: Examples, match: int) -> None:
        sample = examples.take(splits.sample(examples.labels, _SAMPLE, 0))
        first, second = (np.mean(list(map(len, texts[:_SAMPLE]))) for texts in examples.sides)
        self.match = match
        self.lexicon = Lexicon([text[:1000] for texts in sample.sides for text in texts])
        self.is_entailment = labels.key(examples.classes[match]) in _ENTAILMENT_NAMES
        self.premise = int(second >= 1.5 * first)  # the side that says more
        self._is_symmetric = max(first, second) < 1.5 * min(first, second)

    def with_itself(self, pair: Pair, draw: random.Random) -> Pair:
        """Where one text is usually the longer, as a premise is, it is paired with a long start of itself."""
        if self._is_symmetric:
            return (draw.choice(pair),) * 2
        text = pair[self.premise]
        parts = text.split(" ")
        start = " ".join(parts[: draw.randint(math.ceil(len(parts) * 2 / 3), len(parts))])
        return (start, text) if self.premise else (text, start)


@lru_cache(maxsize=1)
def pair_table(examples: Examples) -> PairTable | None:
    """None without a match class. A table's edits share the result."""
    match = find_match_class(examples)
    return None if match is None else PairTable(examples, match)


def check_match_class(examples: Examples) -> None:
    if find_match_class(examples) is None:
        raise InputError(
            "Counter pairs need pairs of texts, and a class for those that match, such as entailment or duplicate. "
            f"Word overlap points to no such class in {examples.name}. Choose another `method`."
        )
