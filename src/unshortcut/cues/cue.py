"""`Cue`: something on the surface of a row that a user can name, as in `avoid` and `keep`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

import numpy as np
import xxhash

from unshortcut.cues import views
from unshortcut.cues.matcher import Matcher
from unshortcut.cues.spans import Pattern, Regex, grow
from unshortcut.data import Examples, Indices, column_key
from unshortcut.data.formats.text import TextFile
from unshortcut.errors import InputError, listed, quoted, suggestion

_KEYWORDS = ("overlap", "length", "style")
_SPELLING = "style:spelling"
LISTS = ("list:identity", "list:gender", "list:countries")
_MOST_GROUPS = 200


@dataclass(frozen=True)
class Cue:
    """Some phrases ("terms"), a "regex", all the "words" of one text, a measurement, the style, or another column."""

    kind: Literal["terms", "regex", "words", "overlap", "length", "style", "spelling", "column"]
    column: str = ""  # for "words" and "column"
    terms: tuple[str, ...] = ()
    file: str = field(default="", compare=False)  # the @file or list: that the terms came from
    pattern: str = ""  # for "regex"

    @classmethod
    def parse(cls, spec: str, examples: Examples, option: str = "avoid", *, must_occur: bool = True) -> Self:
        """Read a cue as a user writes it, and check that the table has it. `option` is for messages."""
        prefix, _, name = spec.partition(":")
        where = f"`{option}` {quoted(spec)}"
        if spec == "overlap" and examples.pairs is None:
            raise InputError(f"{where} needs pairs, and {examples.name} has single texts. For the word: word:overlap.")
        if spec in _KEYWORDS:
            return cls(spec)  # type: ignore[arg-type]
        if spec == _SPELLING:
            return cls("spelling")
        if prefix == "only" and name:
            texts = examples.columns.texts
            alike = [column for column in texts if column_key(column) == column_key(name)]
            if examples.pairs is None or not alike:
                raise InputError(f"{where} must name one text of a pair; {examples.name} has {listed(texts)}.")
            return cls("words", alike[0])
        if prefix == "column" and name:
            if (column := examples.find_extra(name)) is None:
                others = examples.other_columns
                fix = suggestion(name, others) if others else "It has only its texts and label."
                raise InputError(f"{where}: {examples.name} has no other column {quoted(name)}. {fix}")
            cue = cls("column", column)
        elif prefix == "regex" and name:
            cue = cls("regex", pattern=name)
        elif is_term_list(spec):
            cue = cls("terms", terms=read_terms(spec), file=spec)
        else:
            cue = cls("terms", terms=(name if prefix == "word" and name.strip() else spec,))
        if not len(cue.rows(examples)) and must_occur:
            raise InputError(f"{where} matches no row of {examples.name}. Check its spelling, or leave it out.")
        return cue

    @property
    def spec(self) -> str:
        """The text that `parse` reads as this cue."""
        if self.kind != "terms":
            specs = {
                "words": f"only:{self.column}",
                "column": f"column:{self.column}",
                "regex": f"regex:{self.pattern}",
            }
            return _SPELLING if self.kind == "spelling" else specs.get(self.kind, self.kind)
        phrase = self.terms[0]
        is_ambiguous = phrase in _KEYWORDS or not phrase[0].isalnum()
        return self.file or (f"word:{phrase}" if is_ambiguous else phrase)

    def view(self, examples: Examples) -> views.View:
        """The cue as yes/no features, chosen on these examples."""
        match self.kind:
            case "terms":
                return views.terms_view(examples, self.terms)
            case "regex":
                return views.regex_view(examples, self.pattern)
            case "spelling":
                return views.spelling_view(examples)
            case "words":
                return views.words_view(examples, self.column)
            case "column":
                return views.column_view(examples, self.column)
        by_kind = {"overlap": views.overlap_view, "length": views.length_view, "style": views.style_view}
        return by_kind[self.kind](examples)

    def rows(self, examples: Examples) -> Indices:
        """The positions of the examples that have any of the cue's features."""
        return np.flatnonzero(self.view(examples).matrix.sum(1))

    @property
    def is_span(self) -> bool:
        """Whether it is one phrase or expression, and not a list of terms."""
        return self.kind == "regex" or (self.kind == "terms" and not self.file)

    def finder(self, texts: Sequence[str]) -> Regex | Pattern:
        """For a span: what finds it, with the pattern around it in these texts."""
        if self.kind == "regex":
            return Regex(self.pattern)
        rows = Matcher(self.terms).rows(texts)[0]
        return grow(self.terms[0], [texts[row] for row in rows[:: len(rows) // 200 + 1]])

    @property
    def mates(self) -> list[tuple[str, str]]:
        """For list:gender, each female word with its male one."""
        pairs = (line.partition(" ") for line in _list_lines(self.file)) if self.file == "list:gender" else ()
        return [(first, second) for first, _, second in pairs]

    @property
    def makes_groups(self) -> bool:
        return self.kind in ("column", "terms", "regex")

    def values(self, examples: Examples) -> Sequence[str] | None:
        """Each row's value, for a cue that makes groups. None where the table lacks the column."""
        if self.kind == "column":
            return examples.extra.get(examples.find_extra(self.column) or "")
        if self.mates:
            female, male = (views.terms_view(examples, own).matrix.sum(1) for own in zip(*self.mates, strict=True))
            return list(
                np.array(["no gendered words", "female words", "male words"])[np.sign(female - male).astype(int)]
            )
        has = self.view(examples).matrix.sum(1) > 0
        return [f"{'with' if found else 'without'} {self.spec}" for found in has]


def group_rows(examples: Examples, cues: Sequence[Cue]) -> dict[str, Indices]:
    """The rows of each label with each value of the cues. Empty where the table lacks a cue's column."""
    columns = [cue.values(examples) for cue in cues]
    groups: dict[str, list[int]] = {}
    if cues and None not in columns:
        for at, (label, *values) in enumerate(zip(examples.labels, *filter(None, columns), strict=True)):
            groups.setdefault(
                ", ".join([examples.classes[label], *(value or "(empty)" for value in values)]), []
            ).append(at)
    if len(groups) > _MOST_GROUPS * len(examples.classes):
        raise InputError(
            f"`avoid` {listed(cue.spec for cue in cues)} makes {len(groups):,} groups. Bin its values first."
        )
    return {name: np.array(groups[name]) for name in sorted(groups)}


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
    if terms := tuple(dict.fromkeys(term for line in TextFile(path).lines() if (term := line.strip()))):
        return terms
    raise InputError(f"{path} is empty. Write one word or phrase a line.")


def columns_named(specs: Iterable[str]) -> list[str]:
    """The extra columns that must be read before these cues can be parsed."""
    return [spec.removeprefix("column:") for spec in specs if spec.startswith("column:")]


def file_fingerprints(specs: Iterable[str]) -> dict[str, str]:
    lists = filter(is_term_list, specs)
    return {spec: xxhash.xxh3_128_hexdigest(repr(list(read_terms(spec))).encode()) for spec in lists}
