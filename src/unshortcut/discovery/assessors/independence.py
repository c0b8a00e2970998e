"""A word that is independent of the words around it is likely no part of what its text says."""

from functools import cached_property

from unshortcut.cues.matcher import words
from unshortcut.discovery import thresholds
from unshortcut.discovery.add_ons import AddOn, AddOnTest
from unshortcut.discovery.assessors.base import Assessor, Suspect
from unshortcut.discovery.decision import Sign, SignKind
from unshortcut.edits.pairs.rewrites import NEGATIONS

_INDEPENDENT = Sign(SignKind.INDEPENDENT, "independent of the text", thresholds.INDEPENDENCE)
_MOST_ROWS = 200  # enough to see which words co-occur with it


class Independence(Assessor):
    @cached_property
    def _test(self) -> AddOnTest:
        return AddOnTest(self.examples, self.survey.text_views)

    def assess(self, suspect: Suspect) -> Sign | None:
        phrase = suspect.cue.phrase
        if not phrase or suspect.rows is None or not NEGATIONS.isdisjoint(words(phrase)):
            return None
        side = self.examples.columns.texts.index(suspect.column)
        sampled_rows = suspect.rows[:: len(suspect.rows) // _MOST_ROWS + 1]
        if self._test.whole_phrase(AddOn(side, phrase, sampled_rows)):
            return _INDEPENDENT
        return None
