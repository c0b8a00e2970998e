"""Decide what to do about a table's cues: shuffle some, offset some, and leave the rest to the user."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

from unshortcut.cues import linear
from unshortcut.cues.audit import Audit, Shortcut, has_lift, worth_avoiding
from unshortcut.cues.cue import Cue
from unshortcut.cues.edits import Shuffle
from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.treatment import Finding, Treatment
from unshortcut.cues.views import LENGTH_DIFFERENCE, Matrix, View, presence
from unshortcut.data import Examples, splits
from unshortcut.methods.auto.add_ons import AddOn, find_add_ons

# Shares of the labels' entropy that a linear model explains, out of fold.
_RELATED = 0.015  # by word overlap, for the label to be about how the two texts relate
_WORTH_SHUFFLING = 0.04
_STRONG_LIFT = 0.3
_WORTH_OFFSETTING = 0.10  # of the labels' entropy. Below this, an offset costs more on dev than the shortcut can cost
_EXCLUSIVE = 0.1  # two words exclude each other if they co-occur at this share of the rate that their labels predict
_SIGNIFICANCE = 0.01  # the chance that any seems to by luck
_RARE_WORD_SCALE = 3  # weakens the linear model's penalty, which would otherwise flatten the weight of a rare word


def treat(
    examples: Examples, avoid: Sequence[Cue], keep: Sequence[Cue], seed: int, erased: Collection[str] = ()
) -> Treatment:
    """`erased` has the styles that the encoder cannot see. To offset one would cost accuracy and gain nothing."""
    evidence = Evidence(examples, keep, erased)
    kept = [cue.view(examples) for cue in keep]

    # 1. Only where the label is about how two texts relate is a cue in one of them surely a shortcut.
    if examples.pairs is None:
        picks_cues, findings = False, [Finding("single_texts")]
    else:
        explained = evidence.explained(evidence.audit.views[Cue("overlap")].matrix)
        picks_cues = explained >= _RELATED
        findings = [Finding("related_texts" if picks_cues else "unrelated_texts", explained=explained)]
    if stand_ins := evidence.stand_ins(avoid):
        findings.append(Finding("stand_ins", tuple(cue.spec for cue in stand_ins)))
    named = [*avoid, *stand_ins]
    named_views = [cue.view(examples) for cue in named]

    # 2. Shuffle the phrases that can move between rows, and audit again.
    add_ons = find_add_ons(evidence.sample, evidence.text_views, evidence.add_on_candidates(named, picks_cues))
    explained = evidence.explained(presence([each.rows for each in add_ons], len(evidence.sample))) if add_ons else 0
    if shuffles := explained >= _WORTH_SHUFFLING:
        findings.append(Finding("shuffled", tuple(each.phrase for each in add_ons), explained))
        for side in {each.side for each in add_ons}:
            examples = Shuffle(side, [each.phrase for each in add_ons if each.side == side])(examples, seed)
        evidence = Evidence(examples, keep, erased)

    # 3. Offset what the named cues, and any others that are strong enough, still say about the label.
    offset = [view.transform(examples) for view in named_views]
    if avoid:
        findings.insert(1, Finding("offset_named", tuple(cue.spec for cue in avoid)))
    groups = evidence.worth_offsetting() if picks_cues else []
    for group in groups:
        offset.append(group.scale * evidence.audit.views[group.cue].transform(examples)[:, group.indices])
        findings.append(group.finding)
    if evidence.erased and Cue("style") not in avoid:
        findings.append(Finding("erased_styles", evidence.erased))
    if not offset and not shuffles:
        findings.append(Finding("nothing_to_treat"))

    # 4. Name the shortcuts that are left.
    treated = {*named, *(Cue("terms", terms=(" ".join(words(term)),)) for cue in named for term in cue.terms)}
    left = (each for each in evidence.audit.shortcuts if treated.isdisjoint([each.cue, each.narrowest_cue]))
    suspects = [each for each in left if evidence.is_open(each) and not any(group.covers(each) for group in groups)]
    if suspects:
        names = tuple(each.feature.name for each in suspects)
        findings.append(Finding("suspects", names, avoid=worth_avoiding(suspects)))
    return Treatment(examples, _log_odds(examples, offset, kept) if offset else None, findings=tuple(findings))


def _log_odds(examples: Examples, offset: list[Matrix], kept_views: list[View]) -> np.ndarray:
    """log p(label | offset and kept cues) - log p(label | kept cues): no kept cue is offset through its correlates."""
    folds = splits.folds(examples, linear.OFFSET_FOLDS)

    def log_p(matrices: list[Matrix]) -> np.ndarray:
        if not matrices:
            return np.log(np.bincount(examples.labels) / len(examples))
        logits = linear.out_of_fold(sparse.hstack(matrices, format="csr"), examples, folds)
        return linear.calibrated(logits, examples.labels)

    kept = [view.transform(examples) for view in kept_views]
    return np.asarray(log_p([*offset, *kept]) - log_p(kept))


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

    def __init__(self, examples: Examples, keep: Sequence[Cue], erased_styles: Collection[str]) -> None:
        self.audit, self.keep, self.erased_styles = Audit(examples), keep, erased_styles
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
            # A large family of words can give the label away, although each is too rare to stand out.
            single = {each.key: at for at, each in enumerate(view.features) if len(each.words) == 1}
            free = [at for word, at in single.items() if word not in self._kept_words]
            by_all = self.explained(_RARE_WORD_SCALE * view.matrix[:, free])
            if by_all - explained >= _WORTH_OFFSETTING:
                yield FeatureGroup(cue, free, Finding("offset_rare_words", (cue.spec,), by_all), _RARE_WORD_SCALE)

    def _is_erased(self, shortcut: Shortcut) -> bool:
        return shortcut.cue.kind == "style" and shortcut.feature.key in self.erased_styles
