"""Where the label is about how two texts relate, whatever one text says of it alone is a shortcut."""

from unshortcut.discovery.assessors.base import Assessor, Suspect
from unshortcut.discovery.decision import Sign, SignKind


class Relation(Assessor):
    def assess(self, suspect: Suspect) -> Sign | None:
        cue = suspect.cue
        is_whole_view = not suspect.column and cue in self.survey.audit.cues
        if is_whole_view and cue.is_in_texts and not cue.compares_texts and self.survey.has_related_texts:
            return Sign(SignKind.ONE_TEXT_OF_A_PAIR, "one text of a pair", 1.0, is_artefact=False)
        return None
