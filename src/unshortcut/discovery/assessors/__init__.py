"""Shortcut or meaning? Assessors give the evidence, and `Assessment` is the one place that weighs it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from unshortcut.cues.cue import Cue
from unshortcut.discovery import thresholds
from unshortcut.discovery.assessors.base import Assessor, Evidence, Suspect
from unshortcut.discovery.assessors.form import Form
from unshortcut.discovery.assessors.independence import Independence
from unshortcut.discovery.assessors.meaning import Meaning
from unshortcut.discovery.assessors.relation import Relation
from unshortcut.discovery.assessors.sources import Sources
from unshortcut.discovery.audit import Shortcut
from unshortcut.discovery.survey import Survey

__all__ = ["Assessment", "Assessor", "Assessors", "Evidence", "Suspect", "stand_ins"]

ASSESSORS: list[type[Assessor]] = [Form, Independence, Meaning, Relation, Sources]


class Assessment(NamedTuple):
    evidence: list[Evidence]  # the most suspicious first

    @property
    def suspicion(self) -> float:
        """The chance that any piece of evidence is right, if they are independent."""
        return 1 - math.prod(1 - item.suspicion for item in self.evidence)

    @property
    def artefact(self) -> str | None:
        """Why the cue is likely no part of what a text says. None where it likely is."""
        telling = Assessment([item for item in self.evidence if item.is_artefact])
        return telling.evidence[0].reason if telling.suspicion >= thresholds.LIKELY else None

    @property
    def is_sure(self) -> bool:
        """Whether it may be treated unasked."""
        return self.suspicion >= thresholds.SURE

    def with_evidence(self, *more: Evidence) -> "Assessment":
        return Assessment(sorted([*self.evidence, *more], key=lambda item: -item.suspicion))


class Assessors:
    """All of them, for one table."""

    def __init__(self, survey: Survey) -> None:
        self._assessors = [kind(survey) for kind in ASSESSORS]

    def assess(self, suspect: Suspect) -> Assessment:
        evidence = [item for assessor in self._assessors if (item := assessor.assess(suspect))]
        if any(item.clears for item in evidence):
            evidence = [item for item in evidence if not item.is_artefact]
        return Assessment([]).with_evidence(*evidence)

    def of_shortcut(self, shortcut: Shortcut) -> Assessment:
        return self.assess(Suspect.of(shortcut))


def stand_ins(survey: Survey, avoid: Sequence[Cue]) -> list[Cue]:
    """Words that take a named term's place in the other rows. Topics exclude each other too, so each must look odd."""
    if not (exclusive := survey.excluded_by(avoid)):
        return []
    assessors = Assessors(survey)
    is_one_text = survey.kind_of_table.kind == "related_texts"
    return list(
        dict.fromkeys(one.narrowest_cue for one in exclusive if is_one_text or assessors.of_shortcut(one).evidence)
    )
