"""Shortcut or meaning? Rules propose cues, `Evidence` is gathered on each, and `decide` alone says what to do."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple, Self

from unshortcut.discovery import thresholds
from unshortcut.records import Trial

_MOST_MENTIONED = 5


class SignKind(Enum):
    FORMATTING = auto()  # or any other cue that is not words
    SET_APART = auto()  # a template, or a phrase in a fixed place
    INDEPENDENT = auto()  # of the words around it
    MEANING_DISAGREES = auto()  # words of like meaning do not point to the same label
    MEANING_AGREES = auto()
    ONE_TEXT_OF_A_PAIR = auto()
    SOURCES = auto()
    MODEL_RELIES = auto()  # more than it would on an honest word


class Sign(NamedTuple):
    """What one rule has noticed about a cue."""

    kind: SignKind
    description: str  # only ever shown
    suspicion: float  # from 0, surely the meaning, to 1
    is_artefact: bool = True  # False for a cue that is part of what the text says, although it should not decide
    clears: bool = False  # whether it outweighs all that makes a cue look like an artefact


class Guess(NamedTuple):
    """Measured on the table, for all the cues that `auto` suspects."""

    explained: float  # the share of the labels' entropy
    cost: float  # the balanced accuracy that a linear model loses without them


@dataclass(frozen=True)
class Evidence:
    """All that is known about one cue. A command fills in the parts that it can have."""

    signs: Sequence[Sign] = ()
    trial: Trial | None = None  # on answers, other sources or traffic
    guess: Guess | None = None
    is_named: bool = False  # in `avoid` or `cue`
    repairs_artefacts: bool = False  # whether the user has asked to remove every likely artefact

    def with_signs(self, *more: Sign) -> Self:
        return replace(self, signs=sorted([*self.signs, *more], key=lambda sign: -sign.suspicion))

    def has(self, kind: SignKind) -> bool:
        return any(sign.kind is kind for sign in self.signs)

    @property
    def suspicion(self) -> float:
        return _combined(self.signs)

    @property
    def artefact(self) -> str | None:
        """Why the cue is likely no part of what a text says. None where it likely is."""
        artefact_signs = [sign for sign in self.signs if sign.is_artefact]
        if _combined(artefact_signs) < thresholds.LIKELY:
            return None
        return artefact_signs[0].description


class Action(Enum):
    TREAT = auto()  # or, for a command that trains nothing, advise that
    ASK = auto()
    LEAVE = auto()


class Decision(Enum):
    """A reason, which implies an action."""

    NAMED = auto()
    HELPS_IN_TRIAL = auto()
    FAILS_IN_TRIAL = auto()
    ONE_TEXT_OF_A_PAIR = auto()
    CHEAP_GUESS = auto()
    COSTLY_GUESS = auto()
    ARTEFACT_TO_REPAIR = auto()
    LIKELY_ARTEFACT = auto()
    LIKELY_MEANING = auto()

    @property
    def action(self) -> Action:
        if self in (Decision.FAILS_IN_TRIAL, Decision.LIKELY_MEANING):
            return Action.LEAVE
        if self in (Decision.COSTLY_GUESS, Decision.LIKELY_ARTEFACT):
            return Action.ASK
        return Action.TREAT


def decide(evidence: Evidence) -> Decision:
    """The user's word outranks a measured trial, and a trial outranks any rule. Kept cues are never proposed."""
    if evidence.is_named:
        return Decision.NAMED
    if evidence.trial:
        if evidence.trial["helps"]:
            return Decision.HELPS_IN_TRIAL
        return Decision.FAILS_IN_TRIAL
    if evidence.has(SignKind.ONE_TEXT_OF_A_PAIR):
        return Decision.ONE_TEXT_OF_A_PAIR
    if evidence.guess and evidence.guess.explained >= thresholds.WORTH_ACTING_UNASKED:
        is_cheap = evidence.guess.cost <= thresholds.MOST_COST_OF_A_GUESS
        return Decision.CHEAP_GUESS if is_cheap else Decision.COSTLY_GUESS
    if not evidence.artefact:
        return Decision.LIKELY_MEANING
    if evidence.repairs_artefacts:
        return Decision.ARTEFACT_TO_REPAIR
    return Decision.LIKELY_ARTEFACT


def worth_mentioning(strengths: Sequence[tuple[str, float]]) -> tuple[str, ...]:
    """Of cues with their strengths, the strongest first: the few that a user should hear about."""
    if not strengths:
        return ()
    least = thresholds.WORTH_MENTIONING * strengths[0][1]
    specs = dict.fromkeys(spec for spec, strength in strengths if strength >= least)
    return tuple(specs)[:_MOST_MENTIONED]


def _combined(signs: Iterable[Sign]) -> float:
    """The chance that any sign is right, if they are independent."""
    return 1 - math.prod(1 - sign.suspicion for sign in signs)
