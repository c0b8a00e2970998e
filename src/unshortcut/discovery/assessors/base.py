"""`Assessor`: one rule that looks for a sign that a cue is a shortcut, or the meaning."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from unshortcut.arrays import Indices
from unshortcut.cues.cue import Cue
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.decision import Sign
from unshortcut.discovery.survey import Survey


class Suspect(NamedTuple):
    """A cue in one column of the audited rows."""

    cue: Cue
    column: str = ""  # empty for all of a view
    rows: Indices | None = None  # that have it

    @classmethod
    def of(cls, shortcut: Shortcut) -> "Suspect":
        return cls(shortcut.narrowest_cue, shortcut.feature.column, shortcut.rows)


class Assessor(ABC):
    """An assessor is a subclass, and a line in `__init__.py`."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.examples = survey, survey.examples

    def label_of(self, rows: Indices) -> int:
        """The class that these rows have most in excess."""
        excess = []
        for label in range(len(self.examples.classes)):
            has_label = self.examples.has_label(label)
            excess.append(has_label[rows].mean() - has_label.mean())
        return int(np.argmax(excess))

    @abstractmethod
    def assess(self, suspect: Suspect) -> Sign | None:
        """None where it has nothing to say."""
