"""Shortcut or meaning? Assessors give the evidence, and `Assessment` is the one place that weighs it."""

from typing import NamedTuple

from unshortcut.discovery import thresholds
from unshortcut.discovery.assessors.base import Assessor, Evidence, Suspect
from unshortcut.discovery.assessors.form import Form
from unshortcut.discovery.assessors.independence import Independence
from unshortcut.discovery.assessors.relation import Relation
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.survey import Survey

__all__ = ["Assessment", "Assessor", "Assessors", "Evidence", "Suspect"]

ASSESSORS: list[type[Assessor]] = [Form, Independence, Relation]


class Assessment(NamedTuple):
    evidence: list[Evidence]  # the most suspicious first

    @property
    def artefact(self) -> str | None:
        """Why the cue is likely no part of what a text says. None where it likely is."""
        likely = (item for item in self.evidence if item.is_artefact and item.suspicion >= thresholds.LIKELY)
        return next((item.reason for item in likely), None)

    @property
    def is_sure(self) -> bool:
        """Whether it may be treated unasked."""
        return any(item.suspicion >= thresholds.SURE for item in self.evidence)


class Assessors:
    """All of them, for one table."""

    def __init__(self, survey: Survey) -> None:
        self._assessors = [kind(survey) for kind in ASSESSORS]

    def assess(self, suspect: Suspect, *more: Evidence) -> Assessment:
        evidence = [*more, *filter(None, (assessor.assess(suspect) for assessor in self._assessors))]
        return Assessment(sorted(evidence, key=lambda item: -item.suspicion))

    def of_shortcut(self, shortcut: Shortcut) -> Assessment:
        return self.assess(Suspect(shortcut.narrowest_cue, shortcut.feature.column, shortcut.rows))
