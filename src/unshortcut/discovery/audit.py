"""The audit: which features of a table give its labels away, and how far each view gets by itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import numpy as np
from scipy import sparse, stats
from scipy.special import rel_entr

from unshortcut import log
from unshortcut.arrays import Indices
from unshortcut.cues import linear
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import KINDS, Column, Misspellings, Phrase, Words
from unshortcut.cues.views import Feature, Matrix, View
from unshortcut.data import Examples, copies, splits
from unshortcut.data.labels import ClassMap
from unshortcut.records import ViewScores
from unshortcut.tasks import task_of

_SIGNIFICANCE = 0.01  # the chance of any false shortcut in the whole list (Bonferroni)
_FEWEST_ROWS = 5
_LEAST_LIFT = 0.1
_MOST_PER_VIEW = 400
_MOST_SHORTCUTS = 40
_SCORED_QUESTIONS = 5
_LONGEST_FUNCTION_WORD = 3
RUN_ROWS = 20_000  # that a run audits


@dataclass
class Shortcut:
    """One feature of a view that predicts one label."""

    cue: Cue  # whose view has the feature
    feature: Feature
    index: int  # of the feature in that view
    label: int
    rows: Indices  # that have the feature
    precision: float  # the label's share of those rows
    base_rate: float  # and of all rows
    bits: float  # the mutual information of the feature and the label
    p_value: float
    merged: list[str] = field(default_factory=list)  # the names of weaker shortcuts on much the same rows
    word: str = ""  # one that nearly always comes with the feature, and names it better

    @property
    def is_phrase(self) -> bool:
        return isinstance(self.cue, Words)

    @property
    def narrowest_cue(self) -> Cue:
        """The cue that a user would avoid to be rid of this shortcut."""
        return Phrase(self.word or self.feature.key) if self.is_phrase else self.cue


class Audit:
    """A table's views. A large table is sampled, always in the same way, so that every method gets the same audit."""

    def __init__(self, examples: Examples, most_rows: int = RUN_ROWS, *, other_columns: bool = False) -> None:
        self.examples = examples = audited_rows(examples, most_rows)
        cues = [cue for kind in KINDS for cue in kind.audited(examples)]
        self.cues = [cue for cue in cues if other_columns or not isinstance(cue, Column)]
        self.view = cache(lambda cue: cue.view(examples))
        self._distinct_in = cache(partial(_distinct, examples))

    @cached_property
    def views(self) -> dict[Cue, View]:
        views = {}
        with log.progress("Looking for shortcuts", len(self.cues)) as advance:
            for cue in self.cues:
                views[cue] = self.view(cue)
                advance(1)
        return views

    @cached_property
    def tests(self) -> int:
        """How many pairs of a feature and a label could stand out."""
        testable = sum(int((view.matrix.sum(0) >= _FEWEST_ROWS).sum()) for view in self.views.values())
        return testable * len(self.examples.classes)

    @cached_property
    def significant(self) -> list[Shortcut]:
        """Every shortcut that stands out from chance, the most informative first."""
        found = [shortcut for cue in self.views for shortcut in self._significant_in(cue)]
        return sorted(found, key=lambda each: (-round(each.bits, 9), not each.is_phrase, len(each.feature.name)))

    @cached_property
    def shortcuts(self) -> list[Shortcut]:
        """The best of the significant shortcuts, with near-duplicates merged."""
        kept: list[tuple[Shortcut, np.ndarray]] = []
        for shortcut in self.significant:
            if better := next((other for other, mask in kept if _repeats(shortcut, other, mask)), None):
                if not _same_measurement(shortcut, better):
                    better.merged.append(shortcut.feature.name)
                    better.word = _naming_word(shortcut, better)
            elif len(kept) < _MOST_SHORTCUTS:
                kept.append((shortcut, np.isin(np.arange(len(self.examples)), shortcut.rows)))
        return [shortcut for shortcut, _ in kept]

    @cached_property
    def _questions(self) -> list[Examples]:
        """What the views are scored on: the table's questions whose answers vary most."""
        ranked = sorted(task_of(self.examples).questions(self.examples), key=lambda one: _shares(one).max())
        return [question for question in ranked[:_SCORED_QUESTIONS] if _shares(question).max() < 1] or ranked[:1]

    @property
    def majority(self) -> float:
        """The accuracy of always giving the most common answer."""
        return float(np.mean([_shares(each).max() for each in self._questions]))

    def view_scores(self) -> list[ViewScores]:
        """How far each view gets above the most common class, out of fold. The best comes first."""
        folds = splits.folds(self.examples, linear.FOLDS)

        def measured(view: View, examples: Examples) -> tuple[float, float]:
            logits, labels = linear.quick_out_of_fold(view.matrix, examples, folds), examples.labels
            counts = np.bincount(labels, minlength=len(examples.classes)).clip(1)
            recalls = np.bincount(labels, (logits - np.log(counts)).argmax(1) == labels, len(counts)) / counts
            return (logits.argmax(1) == labels).mean(), recalls.mean()

        scores: list[ViewScores] = []
        with log.progress("Scoring views", len(self.views)) as advance:
            for cue, view in self.views.items():
                accuracy, mean = np.mean([measured(view, each) for each in self._questions], axis=0).tolist()
                blind, gain = not isinstance(cue, Words) or self.examples.pairs is not None, accuracy - self.majority
                scores += [ViewScores(view=cue.spec, blind=blind, accuracy=accuracy, gain=gain, balanced_accuracy=mean)]
                advance(1)
        return sorted(scores, key=lambda score: -score["gain"])

    def difficulty(self, other: Examples, class_map: ClassMap) -> dict[str, Indices]:
        """Split another table's rows into those that a class-balanced model of all the views gets right and wrong."""
        views = [view for cue, view in self.views.items() if cue != Misspellings()]  # it takes the longest
        train = sparse.hstack([view.matrix for view in views], format="csr")
        test = sparse.hstack([view.transform(other) for view in views], format="csr")
        logits = linear.fit_predict(train, self.examples.labels, len(self.examples.classes), test, balanced=True)
        easy = np.array([best in class_map[label] for best, label in zip(logits.argmax(1), other.labels, strict=True)])
        return {"easy": np.flatnonzero(easy), "hard": np.flatnonzero(~easy)}

    def _significant_in(self, cue: Cue) -> list[Shortcut]:
        view, size = self.views[cue], len(self.examples)
        hits = linear.label_hits(view.matrix, self.examples).tocoo()
        hits.sum_duplicates()  # which also puts them in order
        having, base = view.matrix.sum(0, dtype=float)[hits.row], _shares(self.examples)[hits.col]
        chosen = (having >= _FEWEST_ROWS) & has_lift(hits.data / having, base, _LEAST_LIFT)
        features, labels, both, having, base = (part[chosen] for part in (hits.row, hits.col, hits.data, having, base))
        p_values = _p_values(self._distinct_in, view, features, labels) * self.tests
        bits = _mutual_information(both / size, having / size, base)
        best = [at for at in np.argsort(-bits, kind="stable") if p_values[at] < _SIGNIFICANCE][:_MOST_PER_VIEW]
        columns, found = view.matrix.tocsc(), []
        for at, index, label in zip(best, features[best].tolist(), labels[best].tolist(), strict=True):
            rows = np.sort(columns.indices[columns.indptr[index] : columns.indptr[index + 1]]).astype(np.int64)
            figures = map(float, (both[at] / having[at], base[at], bits[at], p_values[at]))
            found.append(Shortcut(cue, view.features[index], index, label, rows, *figures))  # type: ignore[arg-type]
        return found


def audited_rows(examples: Examples, most_rows: int = RUN_ROWS) -> Examples:
    return examples.take(splits.sample(examples.labels, most_rows, 0)) if len(examples) > most_rows else examples


def has_lift(precision: Matrix, base_rate: Matrix, least: float) -> Matrix:
    """Whether a feature raises a label's share by at least this part of the way from its base rate to certainty."""
    return precision - base_rate >= least * (1 - base_rate)


def _shares(examples: Examples) -> np.ndarray:
    return np.array([count / len(examples) for count in examples.class_counts().values()])


def _mutual_information(both: np.ndarray, feature: np.ndarray, label: np.ndarray) -> np.ndarray:
    """In bits, from the shares of the rows that have the feature, the label and both."""
    observed = np.array([[both, feature - both], [label - both, 1 - feature - label + both]])
    expected = np.array([feature, 1 - feature])[:, None] * np.array([label, 1 - label])
    nats = rel_entr(np.maximum(observed, 0), np.maximum(expected, 1e-300)).sum((0, 1))
    return np.asarray(nats / np.log(2))


def _distinct(examples: Examples, column: str) -> tuple[Indices, Examples]:
    """The rows that count once each for a feature of this column."""
    if column in examples.columns.texts:
        keys = copies.side_hashes(examples)[examples.columns.texts.index(column)].keys(examples.labels)
    else:
        values = np.unique(examples.column(column), return_inverse=True)[1]
        keys = copies.row_hashes(examples).keys(examples.labels) + values.astype(np.uint64)
    rows = np.sort(np.unique(keys, return_index=True)[1])
    return rows, examples.take(rows)


def _p_values(
    distinct_in: Callable[[str], tuple[Indices, Examples]], view: View, features: Indices, labels: Indices
) -> np.ndarray:
    """Binomial tests, in which a repeated text counts only once."""
    p_values = np.ones(len(features))
    columns = np.array([view.features[feature].column for feature in features])
    for column in set(columns.tolist()):
        distinct, rows = distinct_in(column)
        matrix = view.matrix[distinct]
        hits, rate = linear.label_hits(matrix, rows), _shares(rows)
        feature, label = features[columns == column], labels[columns == column]
        p_values[columns == column] = stats.binom.sf(
            hits[feature, label] - 1, matrix.sum(0, dtype=float)[feature], rate[label]
        )
    return p_values


def _repeats(shortcut: Shortcut, better: Shortcut, better_mask: np.ndarray) -> bool:
    """Whether a shortcut adds little to a better one."""
    if shortcut.label != better.label:
        return False
    shared = better_mask[shortcut.rows].sum()
    if _same_measurement(shortcut, better) or shared >= 0.6 * (len(shortcut.rows) + len(better.rows) - shared):
        return True
    is_subset = shared >= 0.8 * len(shortcut.rows) and shortcut.precision < better.precision + 0.15
    # A rare word's rows are a subset of any broad measurement's, and it is still worth naming.
    return bool(is_subset and (better.is_phrase or shortcut.cue == better.cue))


def _naming_word(shortcut: Shortcut, better: Shortcut) -> str:
    """Punctuation, or "to" in "click here to unsubscribe", is better named by the longest word that comes with it."""
    word = shortcut.feature.key
    if not (better.is_phrase and shortcut.cue == better.cue and word.isalpha()):
        return better.word
    name = better.word or better.feature.key
    if not any(map(str.isalnum, name)):
        return word if shortcut.bits >= 0.8 * better.bits else ""
    may_be_renamed = bool(better.word) or len(name) <= _LONGEST_FUNCTION_WORD
    is_better_name = len(word) > len(name) and np.array_equal(shortcut.rows, better.rows)
    return word if may_be_renamed and is_better_name else better.word


def _same_measurement(first: Shortcut, second: Shortcut) -> bool:
    return first.cue == second.cue and first.feature[:2] == second.feature[:2]  # the column and the key
