"""`Assessor`: one source of evidence on whether a cue is a shortcut or the meaning."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from unshortcut.arrays import Indices
from unshortcut.cues.cue import Cue
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.survey import Survey


class Suspect(NamedTuple):
    """A cue in one column of the audited rows."""

    cue: Cue
    column: str = ""  # empty for all of a view
    rows: Indices | None = None  # that have it

    @classmethod
    def of(cls, shortcut: Shortcut) -> "Suspect":
        return cls(shortcut.narrowest_cue, shortcut.feature.column, shortcut.rows)


class Evidence(NamedTuple):
    reason: str
    suspicion: float  # from 0, surely the meaning, to 1
    is_artefact: bool = True  # False for a cue that is part of what the text says, although it should not decide
    clears: bool = False  # whether it outweighs all that makes a cue look like an artefact


class Assessor(ABC):
    """An assessor is a subclass, and a line in `__init__.py`."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.examples = survey, survey.examples

    def label_of(self, rows: Indices) -> int:
        """The class that these rows have most in excess."""
        has = [self.examples.has_label(label) for label in range(len(self.examples.classes))]
        return int(np.argmax([own[rows].mean() - own.mean() for own in has]))

    @abstractmethod
    def assess(self, suspect: Suspect) -> Evidence | None:
        """None where it has nothing to say."""
