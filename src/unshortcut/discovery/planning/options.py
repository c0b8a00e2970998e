"""`PlanOptions`: what a plan must respect."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import parse_cues
from unshortcut.cues.kinds.style import erased_styles
from unshortcut.data import Examples
from unshortcut.discovery import thresholds
from unshortcut.discovery.advice import Outside
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.survey import Embed, Survey
from unshortcut.edits.registry import edits_against
from unshortcut.errors import InputError, quoted


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """What the user asks for, and what the encoder allows."""

    avoid: Sequence[Cue] = ()
    keep: Sequence[Cue] = ()
    seed: int = 0
    erased_styles: Collection[str] = ()  # that the encoder can't see. To offset one would only cost accuracy
    layers: int = thresholds.FEWEST_LAYERS
    embed: Embed | None = None
    outside: Outside = field(default_factory=Outside)

    @classmethod
    def read(cls, avoid: Sequence[str], keep: Sequence[str], examples: Examples, seed: int = 0) -> Self:
        avoided = parse_cues(avoid, examples)
        kept = parse_cues(keep, examples, "keep")
        for cue in kept:
            if cue in avoided:
                raise InputError(f"{quoted(cue.spec)} is given to both `avoid` and `keep`. Leave one out.")
        expressions = [cue for cue in avoided if cue.is_span and not cue.terms]
        edits_against(expressions, examples, "training")  # refuses one that is slow, or matches most of a text
        return cls(avoid=avoided, keep=kept, seed=seed)

    def for_encoder(self, encode: Callable[[str], list[int]], config: object) -> Self:
        layers = getattr(config, "num_hidden_layers", self.layers)
        return replace(self, erased_styles=erased_styles(encode), layers=layers)

    def survey(self, examples: Examples) -> Survey:
        return Survey(Audit(examples), self.keep, self.erased_styles)
