"""`Survey`: what is measured on an audit before a cue is judged."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
from scipy import stats

from unshortcut.arrays import Floats, Indices
from unshortcut.cues import linear
from unshortcut.cues.cue import Cue, words_in
from unshortcut.cues.kinds import Overlap, Words
from unshortcut.cues.kinds.measures import LENGTH_DIFFERENCE
from unshortcut.cues.views import Matrix, View, presence
from unshortcut.data import splits
from unshortcut.discovery import thresholds
from unshortcut.discovery.audit import Audit, Shortcut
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
        self.embed = embed
        self.source = source
        self.audit, self.examples, self.keep, self.erased_styles = audit, audit.examples, keep, erased_styles
        self.kept_words = words_in(keep)

    @cached_property
    def text_views(self) -> list[View]:
        return [self.audit.view(cue) for cue in Words.audited(self.examples)]

    @cached_property
    def _strong_or_kept(self) -> list[Shortcut]:
        return [shortcut for shortcut in self.audit.significant if shortcut.is_strong]

    @cached_property
    def strong(self) -> list[Shortcut]:
        return list(filter(self.may_treat, self._strong_or_kept))

    @property
    def erased(self) -> list[str]:
        """The strong styles that the encoder can't see."""
        return [shortcut.feature.name for shortcut in self._strong_or_kept if self._is_erased(shortcut)]

    def may_treat(self, shortcut: Shortcut) -> bool:
        """Not if the user keeps it, or the encoder can't see it."""
        if shortcut.cue in self.keep or shortcut.narrowest_cue in self.keep:
            return False
        if shortcut.is_phrase and not self.kept_words.isdisjoint(shortcut.feature.words):
            return False
        return not self._is_erased(shortcut)

    def explained(self, matrix: Matrix) -> float:
        """The share of the labels' entropy that these features explain, out of fold."""
        return linear.explained(linear.out_of_fold(matrix, self.examples, self._folds), self.examples.labels)

    def explained_by_presence(self, rows_by_cue: Sequence[Indices]) -> float:
        """The same for cues that are given as the rows that have them."""
        if rows_by_cue:
            return self.explained(presence(rows_by_cue, len(self.examples)))
        return 0.0

    @cached_property
    def explained_by_overlap(self) -> float:
        return self.explained(self.audit.view(Overlap()).matrix)

    @cached_property
    def kind_of_table(self) -> Finding:
        if not task_of(self.examples).exclusive:
            return Finding("several_labels")
        if self.examples.pairs is None:
            return Finding("single_texts")
        decisive = dict.fromkeys(shortcut.feature.name for shortcut in self.strong if self._is_decisive(shortcut))
        if decisive:
            return Finding("decisive", tuple(decisive)[:3])
        if self.explained_by_overlap >= thresholds.RELATED:
            return Finding("related_texts", explained=self.explained_by_overlap)
        return Finding("unrelated_texts", explained=self.explained_by_overlap)

    @property
    def has_single_texts(self) -> bool:
        """With one class for each."""
        return self.kind_of_table.kind == "single_texts"

    @property
    def has_related_texts(self) -> bool:
        """Whether the label is about how the two texts of a pair relate."""
        return self.kind_of_table.kind == "related_texts"

    @property
    def has_classes(self) -> bool:
        """Whether each row has exactly one."""
        return self.kind_of_table.kind != "several_labels"

    def excluded_by(self, avoid: Sequence[Cue]) -> list[Shortcut]:
        """Strong words that seldom occur with an avoided term, as "laptop" does with "Sent from my phone".

        To treat the one and leave the other would leave the shortcut whole.
        """
        labels = self.examples.labels
        has_term = np.zeros(len(self.examples), bool)
        for cue in avoid:
            if cue.terms:
                has_term[cue.rows(self.examples)] = True
        if not has_term.any() or not self.has_classes:
            return []
        rate_by_label = np.bincount(labels, has_term) / np.bincount(labels).clip(1)
        candidates = [shortcut for shortcut in self.strong if shortcut.is_phrase and len(shortcut.feature.words) == 1]
        excluded = []
        for shortcut in candidates:
            together = has_term[shortcut.rows].sum()
            expected = rate_by_label[labels[shortcut.rows]].sum()
            p_value = stats.poisson.cdf(together, expected) * len(candidates)
            is_seldom_together = together <= thresholds.EXCLUSIVE * expected and p_value < thresholds.SIGNIFICANCE
            # Where the term settles the label, as it can a model's own answers, no class has both to compare.
            fills_other_rows = not together and len(shortcut.rows) >= thresholds.NEVER_FAILS * (~has_term).sum()
            if is_seldom_together or fills_other_rows:
                excluded.append(shortcut)
        return excluded

    @cached_property
    def _folds(self) -> Indices:
        return splits.folds(self.examples, linear.FOLDS)

    @cached_property
    def _class_sizes(self) -> Indices:
        return np.bincount(self.examples.labels)

    def _is_decisive(self, shortcut: Shortcut) -> bool:
        """Whether it lies in one text, never fails, and is in most rows of its class."""
        if shortcut.cue.compares_texts or shortcut.feature.key == LENGTH_DIFFERENCE:
            return False
        is_common = len(shortcut.rows) >= self._class_sizes[shortcut.label] / 2
        return bool(is_common and shortcut.precision >= thresholds.NEVER_FAILS)

    def _is_erased(self, shortcut: Shortcut) -> bool:
        return shortcut.cue.is_erased(shortcut.feature, self.erased_styles)
