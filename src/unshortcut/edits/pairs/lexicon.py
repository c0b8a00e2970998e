"""Which words of a table carry meaning, and which can stand in for each other. It is learned from the table alone."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import regex

_WORD = regex.compile(r"\w+(?:['\u2019.,-]\w+)*|[^\w\s]")
_STATEMENT = regex.compile(r"(?!(?:And|But|Or|So|If)\b)\p{Lu}[\w'-]*(?: [\w'-]+){2,24} ?\.")
_COMMON = 120  # so many of the most common words are taken for function words
_ALIKE = 0.6  # the cosine between two words' counts of the function words beside them
_ENDINGS = ("ing", "ed", "ly", "est", "s")
ENGLISH = frozenset([
    "the", "a", "an", "of", "to", "in", "on", "for", "is", "are", "was", "were", "be", "and", "or", "it", "that",
    "with", "as", "by", "at", "from", "what", "how", "why", "which", "do", "does", "i", "you",
])  # fmt: skip


class Unit(NamedTuple):
    """A word or a mark, or several capitalised words that make one name."""

    key: str  # in lower case
    start: int
    end: int
    kind: str  # a number, a name, or a word by its ending; "" for a function word or a mark


def is_name_or_number(kind: str) -> bool:
    """Words of these kinds have no synonyms."""
    return kind == "name" or kind.startswith("number")


class Lexicon:
    def __init__(self, texts: Sequence[str]) -> None:
        split = [_WORD.findall(text) for text in texts]
        counts = Counter(word.lower() for parts in split for word in parts)
        inner = Counter(word for parts in split for word in parts[1:])
        self._capitalised = {
            word.lower() for word, count in inner.items() if word[0].isupper() and count > inner[word.lower()]
        }
        self.is_english = sum(counts[word] for word in ENGLISH) > 0.15 * counts.total()
        self.has_spaces = sum(map(len, texts)) < 12 * counts.total()
        common = [
            word for word, _ in counts.most_common(min(_COMMON, len(counts) // 10)) if word not in self._capitalised
        ]
        # No name is that common.
        markup = [word for word in self._capitalised if counts[word] > max(len(texts) / 10, 50)]
        self._common = {*common, *markup, *(ENGLISH if self.is_english else ())}
        # By kind and by the word before. Each use is listed, so that common words are drawn more.
        self._uses: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        self._rows = {word: index for index, word in enumerate(counts)}
        columns = {word: index for index, word in enumerate(sorted(self._common))}
        contexts = np.zeros((len(counts), 2, len(columns) + 1), np.float32)
        for text, parts in zip(texts, split, strict=True):
            keys = [word.lower() for word in parts]
            for before, after in pairwise(keys):
                contexts[self._rows[after], 0, columns.get(before, -1)] += 1
                contexts[self._rows[before], 1, columns.get(after, -1)] += 1
            for previous, unit in pairwise(self.units(text)):
                if unit.kind:
                    self._uses[self._place(previous, unit)].append((unit.key, text[unit.start : unit.end]))
        self.has_names = sum(len(uses) for (kind, _), uses in self._uses.items() if kind == "name") >= len(texts) / 2
        clauses = (self.as_clause(text) for text in texts if len(text) < 60)
        self.statements = list(islice(filter(None, clauses), 2000))
        vectors = np.sqrt(contexts.reshape(len(counts), -1))
        self._vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)

    def units(self, text: str) -> list[Unit]:
        found: list[Unit] = []
        for match in _WORD.finditer(text):
            word = match[0]
            (start, end) = match.span()
            kind = self._kind(word, is_first=not found)
            if kind == "name" and found and found[-1].kind == "name" and text[found[-1].end : start] == " ":
                start = found.pop().start
            found.append(Unit(text[start:end].lower(), start, end, kind))
        return found

    def as_clause(self, text: str) -> str | None:
        """A plain statement as it would stand inside another sentence. None for any other text."""
        text = text.strip()
        if not _STATEMENT.fullmatch(text):
            return None
        first = self.units(text)[0]
        keeps_case = first.kind == "name" or first.key.partition("'")[0] == "i"
        return (text if keeps_case else text[0].lower() + text[1:]).rstrip(" .")

    def are_alike(self, first: str, second: str, kind: str) -> bool:
        """Whether two different words of one kind are used in the same places."""
        if first in second or second in first:
            return False
        if is_name_or_number(kind):
            return True
        known = first in self._rows and second in self._rows
        return known and float(self._vectors[self._rows[first]] @ self._vectors[self._rows[second]]) > _ALIKE

    def substitute(self, previous: Unit, unit: Unit, draw: random.Random) -> str | None:
        """Another word that could stand in this one's place."""
        uses = self._uses.get(self._place(previous, unit))
        others = draw.choices(uses, k=20) if uses else []
        return next((text for key, text in others if self.are_alike(unit.key, key, unit.kind)), None)

    @staticmethod
    def _place(previous: Unit, unit: Unit) -> tuple[str, str]:
        return unit.kind, previous.kind or previous.key

    def _kind(self, word: str, *, is_first: bool) -> str:
        key = word.lower()
        if word[0].isdigit():
            return f"number of {min(len(word), 5)} characters"
        if key in self._common or len(word) < 2 or not word[0].isalpha() or "'" in word or "\u2019" in word:
            return ""
        if key in self._capitalised if is_first or word.islower() else word[0].isupper():
            return "name"
        return next((ending for ending in _ENDINGS if key.endswith(ending)), "word")
