"""Cues that are pieces of text: a phrase, a regular expression, or a list of terms."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Self

import numpy as np
import xxhash

from unshortcut.cues.cue import Cue
from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.spans import Pattern, Regex, grow
from unshortcut.cues.views import Feature, Matrix, View, presence
from unshortcut.data import Examples
from unshortcut.data.formats.text import TextFile
from unshortcut.errors import InputError, quoted, suggestion

LISTS = ("list:identity", "list:gender", "list:countries")
_MISREAD = re.compile(r"overlap$|length$|style$|\w+:|\W|_")  # a phrase like this would be read as another kind


@dataclass(frozen=True)
class Phrase(Cue):
    text: str
    grows: bool = field(default=True, compare=False)  # into the dateline or signature that it is part of

    kind = "phrase"
    makes_groups = True

    @property
    def spec(self) -> str:
        return f"word:{self.text}" if _MISREAD.match(self.text) else self.text

    @classmethod
    def read(cls, spec: str, examples: Examples) -> Self:
        prefix, _, text = spec.partition(":")
        return cls(text if prefix == "word" and text.strip() else spec)

    @property
    def terms(self) -> tuple[str, ...]:
        return (self.text,)

    @property
    def phrase(self) -> str:
        return self.text

    def view(self, examples: Examples) -> View:
        return _terms_view(examples, self.terms)

    def finder(self, texts: Sequence[str]) -> Pattern:
        rows = Matcher(self.terms).rows(texts)[0] if self.grows else []
        return grow(self.text, [texts[row] for row in rows[:: len(rows) // 200 + 1]])


@dataclass(frozen=True)
class Expression(Cue):
    pattern: str

    kind = "regex"
    makes_groups = True

    @property
    def spec(self) -> str:
        return f"regex:{self.pattern}"

    @classmethod
    def read(cls, spec: str, examples: Examples) -> Self | None:
        prefix, _, pattern = spec.partition(":")
        return cls(pattern) if prefix == "regex" and pattern else None

    def view(self, examples: Examples) -> View:
        def transform(table: Examples) -> Matrix:
            finder = Regex(self.pattern)
            rows = [[row for row, text in enumerate(texts) if finder.spans(text)] for texts in table.sides]
            return presence(rows, len(table))

        features = [Feature(column, self.pattern, self.spec) for column in examples.columns.texts]
        return View(features, transform(examples), transform)

    def finder(self, texts: Sequence[str]) -> Regex:
        return Regex(self.pattern)


@dataclass(frozen=True)
class TermList(Cue):
    """A built-in `list:NAME`, or `@FILE`."""

    source: str

    kind = "list"
    form = "listed terms"
    makes_groups = True

    @property
    def spec(self) -> str:
        return self.source

    @classmethod
    def read(cls, spec: str, examples: Examples) -> Self | None:
        if not is_term_list(spec):
            return None
        read_terms(spec)
        return cls(spec)

    @cached_property
    def terms(self) -> tuple[str, ...]:
        return read_terms(self.source)

    @property
    def is_term_list(self) -> bool:
        return True

    @cached_property
    def counterparts(self) -> list[tuple[str, str]]:
        """For list:gender, each female word with its male one."""
        lines = _list_lines(self.source) if self.source == "list:gender" else []
        return [(female, male) for female, male in map(str.split, lines)]

    def view(self, examples: Examples) -> View:
        return _terms_view(examples, self.terms)

    def values(self, examples: Examples) -> Sequence[str] | None:
        if not self.counterparts:
            return super().values(examples)
        female, male = (_terms_view(examples, terms).matrix.sum(1) for terms in zip(*self.counterparts, strict=True))
        names = np.array(["no gendered words", "female words", "male words"])
        return list(names[np.sign(female - male).astype(int)])


def _terms_view(examples: Examples, terms: Sequence[str]) -> View:
    """Given phrases, in each text."""
    matcher = Matcher(terms)

    def transform(table: Examples) -> Matrix:
        return presence([rows for texts in table.sides for rows in matcher.rows(texts)], len(table))

    features = [Feature(column, " ".join(words(term)), term) for column in examples.columns.texts for term in terms]
    return View(features, transform(examples), transform)


def is_term_list(spec: str) -> bool:
    return (spec.startswith("@") and len(spec) > 1) or re.fullmatch(r"list:\w+", spec) is not None


def _list_lines(spec: str) -> list[str]:
    if spec not in LISTS:
        raise InputError(f"There is no {quoted(spec)}. {suggestion(spec, LISTS)} For those words, write word:{spec}")
    return (files("unshortcut.cues") / "lists" / f"{spec.removeprefix('list:')}.txt").read_text("utf-8").splitlines()


def read_terms(spec: str) -> tuple[str, ...]:
    """The terms of a built-in `list:NAME`, or of `@FILE`, which has one word or phrase a line."""
    if spec.startswith("list:"):
        lines = _list_lines(spec)
        return tuple(dict.fromkeys(" ".join(lines).split() if spec == "list:gender" else lines))
    path = Path(spec.removeprefix("@")).expanduser()
    terms = tuple(dict.fromkeys(term for line in TextFile(path).lines() if (term := line.strip())))
    if terms:
        return terms
    raise InputError(f"{path} is empty. Write one word or phrase a line.")


def file_fingerprints(specs: Iterable[str]) -> dict[str, str]:
    lists = filter(is_term_list, specs)
    return {spec: xxhash.xxh3_128_hexdigest(repr(list(read_terms(spec))).encode()) for spec in lists}
