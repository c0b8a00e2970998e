"""Misspellings, told from the table's own words: no dictionary is needed, so any language with spaces serves."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable

from unshortcut.cues.word_ids import word_ids
from unshortcut.data import Examples

_SHORTEST = 4


class Spelling:
    """A word is misspelt if one slip turns a much commoner word into it."""

    def __init__(self, examples: Examples) -> None:
        self.counts: Counter[str] = Counter()
        for texts in examples.sides:
            self.counts.update({word: count for word, count in word_ids(texts).counts().items() if word.isalpha()})
        self._commonest: dict[str, int] = defaultdict(int)  # of the words that give this with a letter left out
        for word, count in self.counts.items():
            for shorter in _without_a_letter(word) if count >= 10 else ():
                self._commonest[shorter] = max(self._commonest[shorter], count)
        self._known: dict[str, bool] = {}

    def is_misspelt(self, word: str) -> bool:
        if word not in self._known:
            self._known[word] = can_be_misspelt(word) and self._has_commoner_form(word)
        return self._known[word]

    def _has_commoner_form(self, word: str) -> bool:
        count = self.counts[word]
        swapped = (word[:place] + word[place + 1] + word[place] + word[place + 2 :] for place in range(len(word) - 1))
        if any(self.counts[other] > count for other in swapped):  # real words seldom differ in just that
            return True
        inner = list(_without_a_letter(word))[:-1]  # a last letter is often only a plural
        others = [
            self._commonest.get(word, 0),
            *(max(self.counts[variant], self._commonest.get(variant, 0)) for variant in inner),
        ]
        return count <= 2 and max(others) >= 20 * max(count, 1)


def can_be_misspelt(word: str) -> bool:
    return _SHORTEST <= len(word) <= 30 and word.isalpha()


def slip(word: str, draw: random.Random) -> str:
    """The word with two inner letters swapped, or one of them left out or doubled."""
    place = draw.randrange(1, len(word) - 2)
    first = word[place]
    second = word[place + 1]
    return word[:place] + draw.choice([second + first, second, 2 * first + second]) + word[place + 2 :]


def _without_a_letter(word: str) -> Iterable[str]:
    return (word[:place] + word[place + 1 :] for place in range(len(word)))
