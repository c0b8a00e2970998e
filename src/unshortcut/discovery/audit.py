"""The audit: which features of a table give its labels away, and how far each view gets by itself."""

from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import numpy as np
from scipy import sparse, stats
from scipy.special import rel_entr

from unshortcut import log
from unshortcut.arrays import Flags, Floats, Indices
from unshortcut.cues import linear
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import KINDS, Phrase
from unshortcut.cues.views import Feature, Matrix, View
from unshortcut.data import Examples, copies, splits
from unshortcut.data.labels import ClassMap
from unshortcut.discovery import thresholds
from unshortcut.records import ViewScores
from unshortcut.tasks import task_of

_SIGNIFICANCE = 0.01  # the chance of any false shortcut in the whole list (Bonferroni)
_FEWEST_ROWS = 5
_LEAST_LIFT = 0.1
_MOST_PER_VIEW = 400
_MOST_SHORTCUTS = 40
_SCORED_LABELS = 5  # of a multi-label table
_SAME_ROWS = 0.6  # Jaccard similarity, from which two shortcuts are merged
_SUBSET = 0.8  # the share of a shortcut's rows that a better one has, from which it is merged...
_MORE_PRECISE = 0.15  # ...unless its precision is so much higher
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
    word: str = ""  # a word that nearly always comes with the feature, and names it better

    @property
    def is_phrase(self) -> bool:
        return self.cue.has_phrase_features

    @property
    def is_strong(self) -> bool:
        return bool(_has_lift(self.precision, self.base_rate, thresholds.STRONG_LIFT))

    @property
    def narrowest_cue(self) -> Cue:
        """The cue that a user would avoid to be rid of this shortcut."""
        return Phrase(self.word or self.feature.key) if self.is_phrase else self.cue


class Audit:
    """A table's views. A large table is sampled, always in the same way, so that every method gets the same audit."""

    def __init__(self, examples: Examples, most_rows: int = RUN_ROWS, *, other_columns: bool = False) -> None:
        self.examples = examples = audited_rows(examples, most_rows)
        cues = [cue for kind in KINDS for cue in kind.audited(examples)]
        self.cues = [cue for cue in cues if other_columns or cue.is_in_texts]
        self.view = cache(lambda cue: cue.view(examples))
        self._distinct_in = cache(partial(_distinct_rows, examples))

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
        shortcuts = [shortcut for cue in self.views for shortcut in self._significant_in(cue)]
        return sorted(shortcuts, key=_rank)

    @cached_property
    def shortcuts(self) -> list[Shortcut]:
        """The best of the significant shortcuts, with near-duplicates merged."""
        kept: list[tuple[Shortcut, Flags]] = []
        for shortcut in self.significant:
            better = next((other for other, has_other in kept if _repeats(shortcut, other, has_other)), None)
            if better and not _same_measurement(shortcut, better):
                better.merged.append(shortcut.feature.name)
                better.word = _naming_word(shortcut, better)
            elif not better and len(kept) < _MOST_SHORTCUTS:
                kept.append((shortcut, np.isin(np.arange(len(self.examples)), shortcut.rows)))
        return [shortcut for shortcut, _ in kept]

    @cached_property
    def _scored_tables(self) -> list[Examples]:
        """The table itself or, where rows have several labels, a yes/no table for each of the most balanced."""
        tables = task_of(self.examples).single_label_tables(self.examples)
        tables = sorted(tables, key=_majority_share)
        return [table for table in tables[:_SCORED_LABELS] if _majority_share(table) < 1] or tables[:1]

    @property
    def majority(self) -> float:
        """The accuracy of always giving the most common answer."""
        return float(np.mean([_majority_share(table) for table in self._scored_tables]))

    def view_scores(self) -> list[ViewScores]:
        """How far each view gets above the most common class, out of fold. The best comes first."""
        folds = splits.folds(self.examples, linear.FOLDS)
        scores = []
        with log.progress("Scoring views", len(self.views)) as advance:
            for cue, view in self.views.items():
                by_table = [_accuracies(view, table, folds) for table in self._scored_tables]
                accuracy, balanced_accuracy = np.mean(by_table, axis=0).tolist()
                is_whole_input = cue.has_phrase_features and self.examples.pairs is None
                scores.append(
                    ViewScores(
                        view=cue.spec,
                        blind=not is_whole_input,
                        accuracy=accuracy,
                        gain=accuracy - self.majority,
                        balanced_accuracy=balanced_accuracy,
                    )
                )
                advance(1)
        return sorted(scores, key=lambda score: -score["gain"])

    def difficulty(self, other: Examples, class_map: ClassMap) -> dict[str, Indices]:
        """Split another table's rows into those that a class-balanced model of all the views gets right and wrong."""
        views = [view for cue, view in self.views.items() if not cue.is_slow_to_measure]
        train = sparse.hstack([view.matrix for view in views], format="csr")
        test = sparse.hstack([view.transform(other) for view in views], format="csr")
        logits = linear.fit_predict(train, self.examples.labels, len(self.examples.classes), test, balanced=True)
        answers = zip(logits.argmax(1), other.labels, strict=True)
        is_easy = np.array([predicted in class_map[label] for predicted, label in answers])
        return {"easy": np.flatnonzero(is_easy), "hard": np.flatnonzero(~is_easy)}

    def _significant_in(self, cue: Cue) -> list[Shortcut]:
        """Each array has an entry for each pair of a feature and a label."""
        view = self.views[cue]
        hits = linear.label_hits(view.matrix, self.examples).tocoo()
        hits.sum_duplicates()  # which also puts them in order
        feature_counts = view.matrix.sum(0, dtype=float)
        class_shares = _class_shares(self.examples)
        is_common = feature_counts[hits.row] >= _FEWEST_ROWS
        is_tested = is_common & _has_lift(hits.data / feature_counts[hits.row], class_shares[hits.col], _LEAST_LIFT)

        features = hits.row[is_tested]
        labels = hits.col[is_tested]
        with_both = hits.data[is_tested]
        with_feature = feature_counts[features]
        base_rates = class_shares[labels]
        p_values = self._p_values(view, features, labels) * self.tests
        bits = _mutual_information(with_both / len(self.examples), with_feature / len(self.examples), base_rates)

        ranked = np.argsort(-bits, kind="stable")
        by_feature = view.matrix.tocsc()
        shortcuts = []
        for entry in ranked[p_values[ranked] < _SIGNIFICANCE][:_MOST_PER_VIEW]:
            index = int(features[entry])
            rows = by_feature.indices[by_feature.indptr[index] : by_feature.indptr[index + 1]]
            shortcuts.append(
                Shortcut(
                    cue=cue,
                    feature=view.features[index],
                    index=index,
                    label=int(labels[entry]),
                    rows=np.sort(rows).astype(np.int64),
                    precision=float(with_both[entry] / with_feature[entry]),
                    base_rate=float(base_rates[entry]),
                    bits=float(bits[entry]),
                    p_value=float(p_values[entry]),
                )
            )
        return shortcuts

    def _p_values(self, view: View, features: Indices, labels: Indices) -> Floats:
        """Binomial tests, in which a repeated text counts only once."""
        p_values = np.ones(len(features))
        columns = np.array([view.features[feature].column for feature in features])
        for column in set(columns.tolist()):
            rows, distinct = self._distinct_in(column)
            matrix = view.matrix[rows]
            in_column = columns == column
            successes = linear.label_hits(matrix, distinct)[features[in_column], labels[in_column]]
            trials = matrix.sum(0, dtype=float)[features[in_column]]
            p_values[in_column] = stats.binom.sf(successes - 1, trials, _class_shares(distinct)[labels[in_column]])
        return p_values


def audited_rows(examples: Examples, most_rows: int = RUN_ROWS) -> Examples:
    if len(examples) <= most_rows:
        return examples
    return examples.take(splits.sample(examples.labels, most_rows, 0))


def _rank(shortcut: Shortcut) -> tuple[float, bool, int]:
    """Of equally informative ones, a phrase comes first, and then the shorter name."""
    return -round(shortcut.bits, 9), not shortcut.is_phrase, len(shortcut.feature.name)


def _has_lift(precision: Matrix, base_rate: Matrix, least: float) -> Matrix:
    """Whether a feature raises a label's share by at least this part of the way from its base rate to certainty."""
    return precision - base_rate >= least * (1 - base_rate)


def _class_shares(examples: Examples) -> Floats:
    return np.array([count / len(examples) for count in examples.class_counts().values()])


def _majority_share(examples: Examples) -> float:
    return float(_class_shares(examples).max())


def _accuracies(view: View, examples: Examples, folds: Indices) -> tuple[float, float]:
    """The plain and the balanced accuracy of a linear model of the view, out of fold."""
    labels = examples.labels
    logits = linear.quick_out_of_fold(view.matrix, examples, folds)
    class_sizes = np.bincount(labels, minlength=len(examples.classes)).clip(1)
    is_right_without_prior = (logits - np.log(class_sizes)).argmax(1) == labels
    recalls = np.bincount(labels, is_right_without_prior, len(class_sizes)) / class_sizes
    return (logits.argmax(1) == labels).mean(), recalls.mean()


def _mutual_information(both: Floats, feature: Floats, label: Floats) -> Floats:
    """In bits, from the shares of the rows that have the feature, the label and both."""
    observed = np.array([[both, feature - both], [label - both, 1 - feature - label + both]])
    expected = np.array([feature, 1 - feature])[:, None] * np.array([label, 1 - label])
    nats = rel_entr(np.maximum(observed, 0), np.maximum(expected, 1e-300)).sum((0, 1))
    return np.asarray(nats / np.log(2))


def _distinct_rows(examples: Examples, column: str) -> tuple[Indices, Examples]:
    """The rows that count once each for a feature of this column."""
    if column in examples.columns.texts:
        side = examples.columns.texts.index(column)
        keys = copies.side_hashes(examples)[side].keys(examples.labels)
    else:
        _, value_ids = np.unique(examples.column(column), return_inverse=True)
        keys = copies.row_hashes(examples).keys(examples.labels) + value_ids.astype(np.uint64)
    _, first_rows = np.unique(keys, return_index=True)
    rows = np.sort(first_rows)
    return rows, examples.take(rows)


def _repeats(shortcut: Shortcut, better: Shortcut, has_better: Flags) -> bool:
    """Whether a shortcut adds little to a better one."""
    if shortcut.label != better.label:
        return False
    if _same_measurement(shortcut, better):
        return True
    shared_rows = has_better[shortcut.rows].sum()
    if shared_rows >= _SAME_ROWS * (len(shortcut.rows) + len(better.rows) - shared_rows):
        return True
    # A rare word's rows are a subset of any broad measurement's, and it is still worth naming.
    if not better.is_phrase and shortcut.cue != better.cue:
        return False
    return bool(shared_rows >= _SUBSET * len(shortcut.rows) and shortcut.precision < better.precision + _MORE_PRECISE)


def _naming_word(shortcut: Shortcut, better: Shortcut) -> str:
    """Punctuation, or "to" in "click here to unsubscribe", is better named by the longest word that comes with it."""
    word = shortcut.feature.key
    if not (better.is_phrase and shortcut.cue == better.cue and word.isalpha()):
        return better.word
    name = better.word or better.feature.key
    is_punctuation = not any(map(str.isalnum, name))
    if is_punctuation:
        is_nearly_as_informative = shortcut.bits >= 0.8 * better.bits
        return word if is_nearly_as_informative else ""
    may_be_renamed = bool(better.word) or len(name) <= _LONGEST_FUNCTION_WORD
    is_better_name = len(word) > len(name) and np.array_equal(shortcut.rows, better.rows)
    return word if may_be_renamed and is_better_name else better.word


def _same_measurement(first: Shortcut, second: Shortcut) -> bool:
    """As two thresholds on one length are."""
    is_same_column = first.cue == second.cue and first.feature.column == second.feature.column
    return is_same_column and first.feature.key == second.feature.key
