"""`Cue`: something on the surface of a row that a user can name, as in `avoid` and `keep`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
import xxhash

from unshortcut.cues import views
from unshortcut.data import Examples, Indices, column_key
from unshortcut.data.formats.text import TextFile
from unshortcut.errors import InputError, listed, quoted, suggestion

_KEYWORDS = ("overlap", "length", "style")


@dataclass(frozen=True)
class Cue:
    """Some phrases ("terms"), all the "words" of one text, a measurement, the style, or another column."""

    kind: Literal["terms", "words", "overlap", "length", "style", "column"]
    column: str = ""  # for "words" and "column"
    terms: tuple[str, ...] = ()
    file: str = field(default="", compare=False)  # that the terms came from

    @classmethod
    def parse(cls, spec: str, examples: Examples, option: str = "avoid") -> Self:
        """Read a cue as a user writes it, and check that the table has it. `option` is for messages."""
        prefix, _, name = spec.partition(":")
        where = f"`{option}` {quoted(spec)}"
        if spec == "overlap" and examples.pairs is None:
            raise InputError(f"{where} needs pairs, and {examples.name} has single texts. For the word: word:overlap.")
        if spec in _KEYWORDS:
            return cls(spec)  # type: ignore[arg-type]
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
        elif spec.startswith("@") and len(spec) > 1:
            cue = cls("terms", terms=read_terms(spec), file=spec)
        else:
            cue = cls("terms", terms=(name if prefix == "word" and name.strip() else spec,))
        if not len(cue.rows(examples)):
            raise InputError(f"{where} matches no row of {examples.name}. Check its spelling, or leave it out.")
        return cue

    @property
    def spec(self) -> str:
        """The text that `parse` reads as this cue."""
        if self.kind != "terms":
            return {"words": f"only:{self.column}", "column": f"column:{self.column}"}.get(self.kind, self.kind)
        phrase = self.terms[0]
        is_ambiguous = phrase in _KEYWORDS or not phrase[0].isalnum()
        return self.file or (f"word:{phrase}" if is_ambiguous else phrase)

    def view(self, examples: Examples) -> views.View:
        """The cue as yes/no features, chosen on these examples."""
        match self.kind:
            case "terms":
                return views.terms_view(examples, self.terms)
            case "words":
                return views.words_view(examples, self.column)
            case "column":
                return views.column_view(examples, self.column)
        by_kind = {"overlap": views.overlap_view, "length": views.length_view, "style": views.style_view}
        return by_kind[self.kind](examples)

    def rows(self, examples: Examples) -> Indices:
        """The positions of the examples that have any of the cue's features."""
        return np.flatnonzero(self.view(examples).matrix.sum(1))


def read_terms(spec: str) -> tuple[str, ...]:
    """The terms of `@FILE`, which has one word or phrase a line."""
    path = Path(spec.removeprefix("@")).expanduser()
    if terms := tuple(dict.fromkeys(term for line in TextFile(path).lines() if (term := line.strip()))):
        return terms
    raise InputError(f"{path} is empty. Write one word or phrase a line.")


def columns_named(specs: Iterable[str]) -> list[str]:
    """The extra columns that must be read before these cues can be parsed."""
    return [spec.removeprefix("column:") for spec in specs if spec.startswith("column:")]


def file_fingerprints(specs: Iterable[str]) -> dict[str, str]:
    files = (spec for spec in specs if spec.startswith("@") and len(spec) > 1)
    return {spec: xxhash.xxh3_128_hexdigest(repr(list(read_terms(spec))).encode()) for spec in files}
