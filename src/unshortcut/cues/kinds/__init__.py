"""The kinds of cue, and reading one as a user writes it."""

from collections.abc import Iterable

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds.column import Column
from unshortcut.cues.kinds.measures import Length, Overlap
from unshortcut.cues.kinds.style import Misspellings, Style
from unshortcut.cues.kinds.terms import LISTS, Expression, Phrase, TermList
from unshortcut.cues.kinds.words import Words
from unshortcut.data import Examples
from unshortcut.errors import InputError, quoted

__all__ = ["Column", "Expression", "Length", "Misspellings", "Overlap", "Phrase", "Style", "TermList", "Words"]

# Whatever none of these reads is a `Phrase`.
KINDS: list[type[Cue]] = [Words, Overlap, Length, Style, Misspellings, Column, Expression, TermList]


def parse_cue(spec: str, examples: Examples, option: str = "avoid", *, must_occur: bool = True) -> Cue:
    """Read a cue, and check that the table has it. `option` is for messages."""
    try:
        cue = next(filter(None, (kind.read(spec, examples) for kind in KINDS)), None) or Phrase.read(spec, examples)
    except InputError as error:
        raise InputError(f"`{option}` {quoted(spec)}: {error}") from None
    # A built-in list can't be a typing error, and its terms can be put into rows that have none.
    if must_occur and spec not in LISTS and cue.is_absent(examples):
        fix = "Check its spelling, or leave it out."
        raise InputError(f"`{option}` {quoted(spec)} matches no row of {examples.name}. {fix}")
    return cue


def parse_cues(
    specs: Iterable[str], examples: Examples, option: str = "avoid", *, must_occur: bool = True
) -> list[Cue]:
    return [parse_cue(spec, examples, option, must_occur=must_occur) for spec in specs]
