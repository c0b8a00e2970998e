"""The meaning predicts the label in every source, and a shortcut in one."""

from functools import cached_property

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.discovery import thresholds
from unshortcut.discovery.assessors.base import Assessor, Suspect
from unshortcut.discovery.decision import Sign, SignKind
from unshortcut.discovery.sources import rows_by_source

_NEARLY_ALL = 0.9
_SMALL_SOURCE = 1 / 3  # of the rows
_FEWEST_ROWS = 10  # of a source, with the cue and without it
_SIGNIFICANCE = 0.05


class Sources(Assessor):
    @cached_property
    def _sources(self) -> list[Indices]:
        if not self.survey.source:
            return []
        return list(rows_by_source(self.examples, self.survey.source).values())

    def assess(self, suspect: Suspect) -> Sign | None:
        if suspect.rows is None or not self._sources:
            return None
        has_label = self.examples.has_label(self.label_of(suspect.rows))
        has_cue = np.isin(np.arange(len(self.examples)), suspect.rows)
        sizes = np.array(list(map(len, self._sources)))
        with_cue = self._count_by_source(has_cue)
        with_label = self._count_by_source(has_label)
        with_both = self._count_by_source(has_cue & has_label)

        is_testable = np.minimum(with_cue, sizes - with_cue) >= _FEWEST_ROWS
        if not is_testable.any():
            fills_a_source = (with_cue >= _FEWEST_ROWS).any()
            return _sign("only tells the sources apart") if fills_a_source else None
        if with_cue.max() >= _NEARLY_ALL * with_cue.sum() and sizes[with_cue.argmax()] <= _SMALL_SOURCE * sizes.sum():
            return _sign("nearly only in one source")  # as the name of an event is

        p_values = np.where(is_testable, stats.hypergeom.sf(with_both - 1, sizes, with_label, with_cue), 1)
        holding = (p_values < _SIGNIFICANCE).sum()
        if not holding:
            return _sign("only tells the sources apart")
        base_rates = (with_label + 0.5) / (sizes + 1)
        failing = _chance_of_failing(with_both, with_cue, base_rates, int(p_values.argmin()))
        if holding > 1:
            description = f"holds in {holding} of {is_testable.sum()} sources"
            return _sign(description, failing / 2)._replace(is_artefact=False, clears=failing < 0.5)
        if failing < 0.5:
            return _sign("points the same way in other sources", failing)._replace(is_artefact=False)
        verb = "holds" if is_testable.sum() > 1 else "varies"
        return _sign(f"{verb} in one source only", failing)

    def _count_by_source(self, flags: Flags) -> Indices:
        return np.array([flags[rows].sum() for rows in self._sources])


def _sign(description: str, chance_of_failing: float = 1.0) -> Sign:
    return Sign(SignKind.SOURCES, description, thresholds.ONE_SOURCE * chance_of_failing)


def _chance_of_failing(with_both: Indices, with_cue: Indices, base_rates: Floats, home: int) -> float:
    """That outside its `home` source a cue says nothing, and does not keep half of its log-odds.

    With no rows from other sources, that chance is a half.
    """
    precision_at_home = (with_both[home] + base_rates[home]) / (with_cue[home] + 1)
    effect = logit(precision_at_home) - logit(base_rates[home])
    log_likelihood_if_failing = stats.binom.logpmf(with_both, with_cue, base_rates)
    log_likelihood_if_holding = stats.binom.logpmf(with_both, with_cue, expit(logit(base_rates) + effect / 2))
    return float(expit(np.delete(log_likelihood_if_failing - log_likelihood_if_holding, home).sum()))
