"""A word that is independent of the words around it is likely no part of what its text says."""

from functools import cached_property

from unshortcut.cues.kinds import Phrase
from unshortcut.cues.matcher import words
from unshortcut.discovery.add_ons import AddOn, AddOnTest
from unshortcut.discovery.assessors.base import Assessor, Evidence, Suspect
from unshortcut.edits.pairs.rewrites import NEGATIONS

INDEPENDENT = Evidence("independent of the text", 0.35)  # in short or templated texts, a meaningful word can be too
_MOST_ROWS = 200  # enough to see any company that a word keeps


class Independence(Assessor):
    @cached_property
    def _test(self) -> AddOnTest:
        return AddOnTest(self.examples, self.survey.text_views)

    def assess(self, suspect: Suspect) -> Evidence | None:
        cue, column, rows = suspect
        if not isinstance(cue, Phrase) or rows is None or not NEGATIONS.isdisjoint(words(cue.text)):
            return None
        candidate = AddOn(self.examples.columns.texts.index(column), cue.text, rows[:: len(rows) // _MOST_ROWS + 1])
        return INDEPENDENT if self._test.whole_phrase(candidate) else None
