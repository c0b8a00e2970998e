"""Where the label is about how two texts relate, whatever one text says of it alone is a shortcut."""

from unshortcut.cues.kinds import Column, Overlap
from unshortcut.discovery.assessors.base import Assessor, Evidence, Suspect


class Relation(Assessor):
    def assess(self, suspect: Suspect) -> Evidence | None:
        is_one_text = suspect.cue in self.survey.audit.cues and not isinstance(suspect.cue, Overlap | Column)
        if suspect.column or not is_one_text or self.survey.kind_of_table.kind != "related_texts":
            return None
        return Evidence("one text of a pair", 1.0, is_artefact=False)
