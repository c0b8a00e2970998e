"""The audit: which features of a table give its labels away, and how far each view gets by itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import numpy as np
from scipy import sparse, stats
from scipy.special import rel_entr

from unshortcut import log
from unshortcut.cues import linear
from unshortcut.cues.artefacts import why_artefact
from unshortcut.cues.cue import Cue
from unshortcut.cues.spans import Pattern, grow
from unshortcut.cues.views import Feature, Matrix, View
from unshortcut.data import Examples, Indices, splits
from unshortcut.data.labels import ClassMap
from unshortcut.records import ShortcutList, ShortcutRecord, ViewScores

_SIGNIFICANCE = 0.01  # the chance of any false shortcut in the whole list (Bonferroni)
_FEWEST_ROWS = 5
_LEAST_LIFT = 0.1
_MOST_PER_VIEW = 400
_MOST_SHORTCUTS = 40
_SCORED_LABELS = 5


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
    word: str = ""  # where the feature is punctuation: a word that nearly always comes with it, and names it better

    @property
    def is_phrase(self) -> bool:
        return self.cue.kind == "words"

    @property
    def narrowest_cue(self) -> Cue:
        """The cue that a user would avoid to be rid of this shortcut."""
        return Cue("terms", terms=(self.word or self.feature.key,)) if self.is_phrase else self.cue

    def pattern(self, examples: Examples) -> Pattern:
        """For a phrase: the dateline, signature or longer word that it is part of."""
        return grow(self.word or self.feature.key, self._some_texts(examples))

    def artefact(self, examples: Examples) -> str | None:
        """Why this is likely not what the label means. None for a word that likely is."""
        if not self.is_phrase:
            return {"overlap": "word overlap", "length": "length", "column": "another column"}.get(
                self.cue.kind, "formatting"
            )
        return why_artefact(self.pattern(examples), self._some_texts(examples))

    def _some_texts(self, examples: Examples) -> list[str]:
        texts = examples.column(self.feature.column)
        return [texts[at] for at in self.rows[:: len(self.rows) // 40 + 1].tolist()]

    def record(self, examples: Examples) -> ShortcutRecord:
        kind: str = self.cue.kind
        if self.is_phrase:
            kind = "phrase" if len(self.feature.words) > 1 else "word"
        agreeing = self.rows[examples.has_label(self.label)[self.rows]]
        return {
            "kind": kind,
            "cue": self.feature.name,
            "span": str(self.pattern(examples)) if self.is_phrase else self.feature.name,
            "label": examples.classes[self.label],
            "column": self.feature.column,
            "rows": len(self.rows),
            "coverage": len(self.rows) / len(examples),
            "precision": self.precision,
            "base_rate": self.base_rate,
            "bits": self.bits,
            "p_value": self.p_value,
            "merged": self.merged[:8],
            "avoid": self.narrowest_cue.spec,
            "artefact": self.artefact(examples),
            "examples": [
                {"line": int(examples.lines[at]), "texts": [texts[at][:400] for texts in examples.sides]}
                for at in agreeing[:3].tolist()
            ],
        }


class Audit:
    """A table's views. A large table is sampled, always in the same way, so that every method gets the same audit."""

    def __init__(
        self, examples: Examples, most_rows: int = 20_000, *, other_columns: bool = False, spelling: bool = True
    ) -> None:
        if len(examples) > most_rows:
            examples = examples.take(splits.sample(examples.labels, most_rows, 0))
        cues = [Cue("words", column) for column in examples.columns.texts]
        if examples.pairs is not None:
            cues.append(Cue("overlap"))
        cues += [Cue("length"), Cue("style"), *([Cue("spelling")] if spelling else [])]
        if other_columns:
            cues += [Cue("column", column) for column in examples.extra if column in examples.other_columns]
        self.examples, self._distinct_in = examples, cache(partial(_distinct, examples))
        self.views: dict[Cue, View] = {}
        with log.progress("Looking for shortcuts", len(cues)) as advance:
            for cue in cues:
                self.views[cue] = cue.view(examples)
                advance(1)
        testable = sum(int((view.matrix.sum(0) >= _FEWEST_ROWS).sum()) for view in self.views.values())
        self.tests = testable * len(examples.classes)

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
                    better.word = better.word or _naming_word(shortcut, better)
            elif len(kept) < _MOST_SHORTCUTS:
                kept.append((shortcut, np.isin(np.arange(len(self.examples)), shortcut.rows)))
        return [shortcut for shortcut, _ in kept]

    def record(self) -> ShortcutList:
        shortcuts = [shortcut.record(self.examples) for shortcut in self.shortcuts]
        return {"rows": len(self.examples), "tried": self.tests, "shortcuts": shortcuts}

    @cached_property
    def _questions(self) -> list[Examples]:
        """What the views are scored on: the table or, if it is multi-label, each of its most common labels."""
        if self.examples.label_sets is None:
            return [self.examples]
        shares = _shares(self.examples)
        varied = np.argsort(-np.minimum(shares, 1 - shares), kind="stable")[:_SCORED_LABELS]
        return [self.examples.one_label(at) for at in varied if 0 < shares[at] < 1 or at == varied[0]]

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
                blind, gain = cue.kind != "words" or self.examples.pairs is not None, accuracy - self.majority
                scores += [ViewScores(view=cue.spec, blind=blind, accuracy=accuracy, gain=gain, balanced_accuracy=mean)]
                advance(1)
        return sorted(scores, key=lambda score: -score["gain"])

    def difficulty(self, other: Examples, class_map: ClassMap) -> dict[str, Indices]:
        """Split another table's rows into those that a class-balanced model of all the views gets right and wrong."""
        views = [view for cue, view in self.views.items() if cue.kind != "spelling"]  # as in stored runs' slices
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


def has_lift(precision: Matrix, base_rate: Matrix, least: float) -> Matrix:
    """Whether a feature raises a label's share by at least this part of the way from its base rate to certainty."""
    return precision - base_rate >= least * (1 - base_rate)


def worth_avoiding(shortcuts: Sequence[Shortcut], examples: Examples) -> tuple[str, ...]:
    """Values of `avoid` for up to five likely artefacts that are a fifth as informative as the first of them."""
    likely = [each for each in shortcuts if each.artefact(examples)]
    return tuple(dict.fromkeys(each.narrowest_cue.spec for each in likely if each.bits >= likely[0].bits / 5))[:5]


def _shares(examples: Examples) -> np.ndarray:
    return np.array([count / len(examples) for count in examples.class_counts().values()])


def _mutual_information(both: np.ndarray, feature: np.ndarray, label: np.ndarray) -> np.ndarray:
    """In bits, from the shares of the rows that have the feature, the label and both."""
    observed = np.array([[both, feature - both], [label - both, 1 - feature - label + both]])
    expected = np.array([feature, 1 - feature])[:, None] * np.array([label, 1 - label])
    nats = rel_entr(np.maximum(observed, 0), np.maximum(expected, 1e-300)).sum((0, 1))
    return np.asarray(nats / np.log(2))


def _distinct(examples: Examples, column: str) -> tuple[Indices, Examples]:
    texts = examples.column(column)
    if column not in examples.columns.texts:
        texts = ["\t".join(row) for row in zip(texts, *examples.sides, strict=True)]
    rows = np.unique(splits.text_ids(texts), return_index=True)[1]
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
    is_marks = better.is_phrase and not any(map(str.isalnum, better.feature.key))
    is_word = shortcut.is_phrase and shortcut.feature.key.isalpha() and shortcut.cue == better.cue
    return shortcut.feature.key if is_marks and is_word and shortcut.bits >= 0.8 * better.bits else ""


def _same_measurement(first: Shortcut, second: Shortcut) -> bool:
    return first.cue == second.cue and first.feature[:2] == second.feature[:2]  # the column and the key
