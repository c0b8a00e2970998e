"""The rules that look at one table for signs of a shortcut."""

from collections.abc import Sequence

from unshortcut.cues.cue import Cue
from unshortcut.discovery.assessors.base import Assessor, Suspect
from unshortcut.discovery.assessors.form import Form
from unshortcut.discovery.assessors.independence import Independence
from unshortcut.discovery.assessors.meaning import Meaning
from unshortcut.discovery.assessors.relation import Relation
from unshortcut.discovery.assessors.sources import Sources
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.decision import Evidence
from unshortcut.discovery.survey import Survey

__all__ = ["Assessor", "Assessors", "Suspect", "find_replacements"]

ASSESSORS: list[type[Assessor]] = [Form, Independence, Meaning, Relation, Sources]


class Assessors:
    """All of them, for one table."""

    def __init__(self, survey: Survey) -> None:
        self._assessors = [kind(survey) for kind in ASSESSORS]
        self._known: dict[tuple[Cue, int, int], Evidence] = {}

    def assess(self, suspect: Suspect) -> Evidence:
        signs = list(filter(None, (assessor.assess(suspect) for assessor in self._assessors)))
        if any(sign.clears for sign in signs):
            signs = [sign for sign in signs if not sign.is_artefact]
        return Evidence().with_signs(*signs)

    def of_shortcut(self, shortcut: Shortcut) -> Evidence:
        key = shortcut.cue, shortcut.index, shortcut.label
        if key not in self._known:
            self._known[key] = self.assess(Suspect.of(shortcut))
        return self._known[key]


def find_replacements(survey: Survey, avoid: Sequence[Cue]) -> list[Cue]:
    """Words that take an avoided term's place in the other rows, and so belong to the same shortcut."""
    shortcuts = survey.excluded_by(avoid)
    if shortcuts and not survey.has_related_texts:  # topics exclude each other too, so each word must look odd
        assessors = Assessors(survey)
        shortcuts = [shortcut for shortcut in shortcuts if assessors.of_shortcut(shortcut).signs]
    return list(dict.fromkeys(shortcut.narrowest_cue for shortcut in shortcuts))
