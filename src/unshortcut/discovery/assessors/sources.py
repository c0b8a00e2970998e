"""The meaning predicts the label in every source, and a shortcut in one."""

from functools import cached_property

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from unshortcut.arrays import Floats, Indices
from unshortcut.discovery.assessors.base import Assessor, Evidence, Suspect
from unshortcut.discovery.sources import rows_by_source

_MOST = 0.7  # suspicion. A product's own words occur in one source too, and are its meaning
_TELLS_SOURCES = Evidence("only tells the sources apart", _MOST)
_ONE_SOURCE = Evidence("nearly only in one source", _MOST)  # as the name of an event is
_NEARLY_ALL = 0.9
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
        flags = np.array([has_label & has_cue, has_cue, has_label, np.ones_like(has_cue)])
        both, having, labelled, sizes = np.column_stack([flags[:, rows].sum(1) for rows in self._sources])
        if not (tested := np.minimum(having, sizes - having) >= _FEWEST_ROWS).any():
            is_whole_source = (having >= _FEWEST_ROWS).any()
            return _TELLS_SOURCES if is_whole_source else None
        if having.max() >= _NEARLY_ALL * having.sum() and sizes[having.argmax()] <= sizes.sum() / 3:
            return _ONE_SOURCE
        p_values = np.where(tested, stats.hypergeom.sf(both - 1, sizes, labelled, having), 1)
        if not (holding := (p_values < _SIGNIFICANCE).sum()):
            return _TELLS_SOURCES
        fails = _chance_of_failing(both, having, (labelled + 0.5) / (sizes + 1), int(p_values.argmin()))
        if holding > 1:
            return Evidence(f"holds in {holding} of {tested.sum()} sources", _MOST * fails / 2, False, fails < 0.5)
        if fails < 0.5:
            return Evidence("points the same way in other sources", _MOST * fails, False)
        return Evidence(f"{'holds' if tested.sum() > 1 else 'varies'} in one source only", _MOST * fails)


def _chance_of_failing(both: Indices, having: Indices, rates: Floats, own: int) -> float:
    """That outside its own source a cue says nothing, and does not keep half of its log-odds. With no rows, a half."""
    effect = logit((both[own] + rates[own]) / (having[own] + 1)) - logit(rates[own])
    fails, holds = (stats.binom.logpmf(both, having, p) for p in (rates, expit(logit(rates) + effect / 2)))
    return float(expit(np.delete(fails - holds, own).sum()))
