"""`Survey`: what is measured on an audit before a cue is judged."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
from scipy import stats

from unshortcut.arrays import Floats, Indices
from unshortcut.cues import linear
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Overlap, Style, Words
from unshortcut.cues.kinds.measures import LENGTH_DIFFERENCE
from unshortcut.cues.matcher import words
from unshortcut.cues.views import Matrix, View
from unshortcut.data import splits
from unshortcut.discovery import thresholds
from unshortcut.discovery.audit import Audit, Shortcut, has_lift
from unshortcut.edits.treatment import Finding
from unshortcut.tasks import task_of

Embed = Callable[[Sequence[str]], Floats | None]  # words to vectors of length 1


class Survey:
    """Which shortcuts are strong and what they explain, without those that are kept or the encoder can't see."""

    def __init__(
        self,
        audit: Audit,
        keep: Sequence[Cue] = (),
        erased_styles: Collection[str] = (),
        embed: Embed | None = None,
        source: str | None = None,
    ) -> None:
        """`embed` and the column `source` are evidence from outside the labels."""
        self.embed, self.source = embed, source
        self.audit, self.examples, self.keep, self.erased_styles = audit, audit.examples, keep, erased_styles
        self.kept_words = {word for cue in keep for term in cue.terms for word in words(term)}

    @cached_property
    def text_views(self) -> list[View]:
        return [self.audit.view(cue) for cue in Words.audited(self.examples)]

    @cached_property
    def _strong(self) -> list[Shortcut]:
        found = self.audit.significant
        return [
            shortcut for shortcut in found if has_lift(shortcut.precision, shortcut.base_rate, thresholds.STRONG_LIFT)
        ]

    @cached_property
    def strong(self) -> list[Shortcut]:
        return list(filter(self.is_open, self._strong))

    @property
    def erased(self) -> tuple[str, ...]:
        """The strong styles that the encoder can't see."""
        return tuple(dict.fromkeys(shortcut.feature.name for shortcut in self._strong if self._is_erased(shortcut)))

    def is_open(self, shortcut: Shortcut) -> bool:
        """Whether a shortcut may be treated."""
        has_kept_word = shortcut.is_phrase and not self.kept_words.isdisjoint(shortcut.feature.words)
        is_kept = shortcut.cue in self.keep or shortcut.narrowest_cue in self.keep or has_kept_word
        return not is_kept and not self._is_erased(shortcut)

    def explained(self, matrix: Matrix) -> float:
        """The share of the labels' entropy that these features explain, out of fold."""
        return linear.explained(linear.out_of_fold(matrix, self.examples, self._folds), self.examples.labels)

    @cached_property
    def explained_by_overlap(self) -> float:
        return self.explained(self.audit.view(Overlap()).matrix)

    @cached_property
    def kind_of_table(self) -> Finding:
        if not task_of(self.examples).exclusive:
            return Finding("several_labels")
        if self.examples.pairs is None:
            return Finding("single_texts")
        if decisive := self._decisive():
            return Finding("decisive", tuple(dict.fromkeys(shortcut.feature.name for shortcut in decisive))[:3])
        is_related = self.explained_by_overlap >= thresholds.RELATED
        return Finding("related_texts" if is_related else "unrelated_texts", explained=self.explained_by_overlap)

    def excluded_by(self, avoid: Sequence[Cue]) -> list[Shortcut]:
        """Strong words that seldom occur with a named term, as "laptop" does with "Sent from my phone".

        To treat the one and leave the other would leave the shortcut whole.
        """
        labels, has_term = self.examples.labels, np.zeros(len(self.examples), bool)
        for cue in avoid:
            if cue.terms:
                has_term[cue.rows(self.examples)] = True
        if not has_term.any() or not task_of(self.examples).exclusive:
            return []
        rates, found = np.bincount(labels, has_term) / np.bincount(labels).clip(1), []
        candidates = [shortcut for shortcut in self.strong if shortcut.is_phrase and len(shortcut.feature.words) == 1]
        for shortcut in candidates:
            both, expected = has_term[shortcut.rows].sum(), rates[labels[shortcut.rows]].sum()
            p_value = stats.poisson.cdf(both, expected) * len(candidates)
            # Where the term settles the label, as it can a model's own answers, no class has both to compare.
            fills_the_rest = not both and len(shortcut.rows) >= thresholds.NEVER_FAILS * (~has_term).sum()
            if fills_the_rest or (both <= thresholds.EXCLUSIVE * expected and p_value < thresholds.SIGNIFICANCE):
                found.append(shortcut)
        return found

    @cached_property
    def _folds(self) -> Indices:
        return splits.folds(self.examples, linear.FOLDS)

    def _decisive(self) -> list[Shortcut]:
        """The cues in one text that never fail, and that most rows of their class have."""
        sizes, found = np.bincount(self.examples.labels), []
        for shortcut in self.strong:
            is_in_one_text = shortcut.cue != Overlap() and shortcut.feature.key != LENGTH_DIFFERENCE
            is_common = len(shortcut.rows) >= sizes[shortcut.label] / 2
            if is_in_one_text and is_common and shortcut.precision >= thresholds.NEVER_FAILS:
                found.append(shortcut)
        return found

    def _is_erased(self, shortcut: Shortcut) -> bool:
        return shortcut.cue == Style() and shortcut.feature.key in self.erased_styles
