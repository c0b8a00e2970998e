"""What `auto` measures on a table: which shortcuts are strong, and how much of the label they explain."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from unshortcut.cues import linear
from unshortcut.cues.add_ons import AddOn
from unshortcut.cues.audit import Audit, Shortcut, has_lift
from unshortcut.cues.cue import Cue
from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.treatment import Finding
from unshortcut.cues.views import LENGTH_DIFFERENCE, Matrix
from unshortcut.data import Examples, splits

_STRONG_LIFT = 0.3
_WORTH_OFFSETTING = 0.10  # of the labels' entropy. Below this, an offset costs more on dev than the shortcut can cost
NEVER_FAILS = 0.99  # the precision of a cue that an offset has no rows to learn against
_EXCLUSIVE = 0.1  # two words exclude each other if they co-occur at this share of the rate that their labels predict
_SIGNIFICANCE = 0.01  # the chance that any seems to by luck
_RARE_WORD_SCALE = 3  # weakens the linear model's penalty, which would otherwise flatten the weight of a rare word


class FeatureGroup(NamedTuple):
    """Features of one cue's view that are offset together."""

    cue: Cue
    indices: list[int]
    finding: Finding
    scale: int = 1

    def covers(self, shortcut: Shortcut) -> bool:
        is_whole_text = self.finding.kind == "offset_rare_words"
        return shortcut.cue == self.cue and (is_whole_text or shortcut.index in self.indices)


class Evidence:
    """The audit of a sample of the table, without the cues that the user keeps or the encoder cannot see."""

    def __init__(self, examples: Examples, keep: Sequence[Cue], erased_styles: Collection[str], spelling: bool) -> None:
        self.audit, self.keep, self.erased_styles = Audit(examples, spelling=spelling), keep, erased_styles
        self.sample = self.audit.examples
        self.text_views = [self.audit.views[Cue("words", column)] for column in examples.columns.texts]
        self._kept_words = {word for cue in keep for term in cue.terms for word in words(term)}
        self._folds = splits.folds(self.sample, linear.FOLDS)
        strong = [each for each in self.audit.significant if has_lift(each.precision, each.base_rate, _STRONG_LIFT)]
        self.strong = list(filter(self.is_open, strong))
        self.erased = tuple(dict.fromkeys(each.feature.name for each in strong if self._is_erased(each)))

    def is_open(self, shortcut: Shortcut) -> bool:
        """Whether `auto` may treat a shortcut."""
        has_kept_word = shortcut.is_phrase and not self._kept_words.isdisjoint(shortcut.feature.words)
        return not (shortcut.cue in self.keep or has_kept_word or self._is_erased(shortcut))

    def explained(self, matrix: Matrix) -> float:
        """The share of the labels' entropy that these features explain, out of fold."""
        labels = self.sample.labels
        log_p = linear.calibrated(linear.out_of_fold(matrix, self.sample, self._folds), labels)
        prior = np.bincount(labels) / len(labels)
        return float(1 - log_p[np.arange(len(labels)), labels].mean() / np.log(prior[labels]).mean())

    def decisive(self) -> list[Shortcut]:
        """The cues in one text that never fail, and that most rows of their class have."""
        sizes = np.bincount(self.sample.labels)
        single = (each for each in self.strong if each.cue.kind != "overlap" and each.feature.key != LENGTH_DIFFERENCE)
        return [each for each in single if each.precision >= NEVER_FAILS and len(each.rows) >= sizes[each.label] / 2]

    def stand_ins(self, avoid: Sequence[Cue]) -> list[Cue]:
        """Strong words that take a named term's place in the other rows, as "laptop" does in "Sent from my phone".

        To treat the one and leave the other would leave the shortcut whole.
        """
        labels, has_term = self.sample.labels, np.zeros(len(self.sample), bool)
        for cue in avoid:
            if cue.kind == "terms":
                has_term[cue.rows(self.sample)] = True
        rates, found = np.bincount(labels, has_term) / np.bincount(labels), []
        candidates = [each for each in self.strong if each.is_phrase and len(each.feature.words) == 1]
        for shortcut in candidates:
            both, expected = has_term[shortcut.rows].sum(), rates[labels[shortcut.rows]].sum()
            if both <= _EXCLUSIVE * expected and stats.poisson.cdf(both, expected) * len(candidates) < _SIGNIFICANCE:
                found.append(shortcut.narrowest_cue)
        return list(dict.fromkeys(found))

    def add_on_candidates(self, avoid: Sequence[Cue], picks_cues: bool) -> Iterator[AddOn]:
        """The terms that the user named, and the strong phrases that `auto` may pick."""
        for cue in avoid:
            for side, texts in enumerate(self.sample.sides if cue.terms else []):
                for term, rows in zip(cue.terms, Matcher(cue.terms).rows(texts), strict=True):
                    yield AddOn(side, term, np.array(rows, np.int64))
        for shortcut in self.strong:
            is_named_style = Cue("style") in avoid and not any(map(str.isalnum, shortcut.feature.key))
            if shortcut.is_phrase and (picks_cues or is_named_style or shortcut.cue in avoid):
                side = self.sample.columns.texts.index(shortcut.feature.column)
                yield AddOn(side, shortcut.feature.key, shortcut.rows)

    def worth_offsetting(self) -> list[FeatureGroup]:
        """From each view that sees one text at a time, the features that together explain enough."""
        groups = [group for cue in self.audit.views if cue.kind != "overlap" for group in self._groups(cue)]
        # If each text predicts the label by itself, as a title and a body do a topic, their words are the task.
        if len({group.cue for group in groups if group.cue.kind == "words"}) == len(self.text_views):
            return [group for group in groups if group.cue.kind != "words"]
        return groups

    def _groups(self, cue: Cue) -> Iterator[FeatureGroup]:
        view, strong = self.audit.views[cue], (each for each in self.strong if each.cue == cue)
        names = {each.index: each.feature.name for each in strong if each.feature.key != LENGTH_DIFFERENCE}
        explained = self.explained(view.matrix[:, list(names)]) if names else 0
        if explained >= _WORTH_OFFSETTING:
            yield FeatureGroup(cue, list(names), Finding("offset", tuple(names.values()), explained))
        if cue.kind == "words" and cue not in self.keep:
            # A large family of words can predict the label, although each is too rare to stand out.
            single = {each.key: at for at, each in enumerate(view.features) if len(each.words) == 1}
            free = [at for word, at in single.items() if word not in self._kept_words]
            by_all = self.explained(_RARE_WORD_SCALE * view.matrix[:, free])
            if by_all - explained >= _WORTH_OFFSETTING:
                yield FeatureGroup(cue, free, Finding("offset_rare_words", (cue.spec,), by_all), _RARE_WORD_SCALE)

    def _is_erased(self, shortcut: Shortcut) -> bool:
        return shortcut.cue.kind == "style" and shortcut.feature.key in self.erased_styles
