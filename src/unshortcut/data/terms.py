"""Words and phrases that the user names, and the rows that have them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from unshortcut.data.formats.text import TextFile
from unshortcut.data.words import folded, words
from unshortcut.errors import InputError

_FEW = 50  # terms, below which looking for each as a substring is quicker than splitting a text into words


def read_terms(reference: str) -> list[str]:
    """`@FILE` holds a word or phrase a line."""
    path = Path(reference.removeprefix("@")).expanduser()
    if terms := list(dict.fromkeys(term for line in TextFile(path).lines() if (term := line.strip()))):
        return terms
    raise InputError(f"{path} is empty. Write one word or phrase a line.")


def find_terms(texts: Sequence[str], terms: Sequence[str]) -> list[list[int]]:
    """For each term, the texts that have it as whole words, in any case."""
    by_first: dict[str, list[tuple[int, list[str]]]] = defaultdict(list)
    for number, term in enumerate(terms):
        phrase = words(term)
        by_first[phrase[0]].append((number, phrase))
    found: list[list[int]] = [[] for _ in terms]
    for row, text in enumerate(texts):
        if len(by_first) <= _FEW and not any(map(folded(text).__contains__, by_first)):
            continue
        parts = words(text)
        present = {
            number
            for at, word in enumerate(parts)
            for number, phrase in by_first.get(word, ())
            if parts[at : at + len(phrase)] == phrase
        }
        for number in present:
            found[number].append(row)
    return found
