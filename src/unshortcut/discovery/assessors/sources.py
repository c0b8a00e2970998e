"""The meaning predicts the label in every source, and a shortcut in one."""

from functools import cached_property

import numpy as np
from scipy import stats

from unshortcut.arrays import Indices
from unshortcut.discovery.assessors.base import Assessor, Evidence, Suspect
from unshortcut.discovery.sources import rows_by_source

_FAILS, _ABSENT = 0.7, 0.4  # a product's own words occur in one source too, and are its meaning
_FEWEST_ROWS = 10
_SIGNIFICANCE = 0.05


class Sources(Assessor):
    @cached_property
    def _sources(self) -> list[Indices]:
        return list(rows_by_source(self.examples, self.survey.source).values()) if self.survey.source else []

    def assess(self, suspect: Suspect) -> Evidence | None:
        if suspect.rows is None or not self._sources:
            return None
        has_label = self.examples.has_label(self.label_of(suspect.rows))
        has_cue = np.isin(np.arange(len(self.examples)), suspect.rows)
        tested = [rows for rows in self._sources if min(has_cue[rows].sum(), (~has_cue[rows]).sum()) >= _FEWEST_ROWS]
        holding = 0
        for rows in tested:
            both, having = (has_label & has_cue)[rows].sum(), has_cue[rows].sum()
            holding += stats.hypergeom.sf(both - 1, len(rows), has_label[rows].sum(), having) < _SIGNIFICANCE
        if not holding:
            return Evidence("only tells the sources apart", _FAILS)
        if len(tested) == 1:
            return Evidence("varies in one source only", _ABSENT)
        if holding == 1:
            return Evidence("holds in one source only", _FAILS)
        return Evidence(f"holds in {holding} of {len(tested)} sources", _FAILS * (1 - holding / len(tested)) / 2, False)
