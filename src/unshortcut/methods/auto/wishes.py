"""`Wishes`: the input of `treat`, besides the rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from unshortcut.cues.cue import Cue
from unshortcut.cues.views import erased_styles
from unshortcut.data import Examples
from unshortcut.errors import InputError, quoted

_FEWEST_LAYERS = 4  # a shallower encoder does not learn to compare word order, and made rows only cost it accuracy


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """What the user asks for, and what the run allows."""

    avoid: Sequence[Cue] = ()
    keep: Sequence[Cue] = ()
    seed: int = 0
    epochs: int = 1  # for how many to draw edits
    erased_styles: Collection[str] = ()  # that the encoder cannot see. To offset one would only cost accuracy
    learns_counter_pairs: bool = True
    version: int = 2  # 1 only shuffles add-ons and offsets

    def for_encoder(self, tokenizer: Any, config: Any) -> Self:
        """Leave out what this encoder can't see or can't learn."""
        is_deep = getattr(config, "num_hidden_layers", _FEWEST_LAYERS) >= _FEWEST_LAYERS
        return replace(self, erased_styles=erased_styles(tokenizer.encode), learns_counter_pairs=is_deep)

    def with_cues(self, avoid: Sequence[str], keep: Sequence[str], examples: Examples) -> Self:
        avoided = [Cue.parse(spec, examples) for spec in avoid]
        kept = [Cue.parse(spec, examples, "keep") for spec in keep]
        if both := [cue for cue in kept if cue in avoided]:
            raise InputError(f"{quoted(both[0].spec)} is given to both `avoid` and `keep`. Leave one out.")
        return replace(self, avoid=avoided, keep=kept)
