"""Views: the yes/no features that a cue gives each row. A view sees too little of a row to understand it."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from unshortcut.cues.matcher import Matcher, words
from unshortcut.cues.spans import Regex
from unshortcut.cues.spelling import Spelling
from unshortcut.cues.word_ids import WordIds, word_ids
from unshortcut.data import Examples

Matrix = Any  # scipy's csr_array, [rows, features]

LENGTH_DIFFERENCE = "difference in characters"
_MOST_FEATURES = 100_000  # in one view; half as many again for two classes


class Feature(NamedTuple):
    column: str
    key: str  # a phrase, a column's value, a style, or a measurement (the same for each of its thresholds)
    name: str  # for display

    @property
    def words(self) -> list[str]:
        """Of a phrase."""
        return self.key.split(" ")


_Measurements = dict[Feature, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class View:
    features: list[Feature]
    matrix: Matrix  # of the examples that the features were chosen on
    transform: Callable[[Examples], Matrix]  # the same features of other examples


def _most_features(examples: Examples) -> int:
    return 3 * _MOST_FEATURES // min(len(examples.classes), 3)


def words_view(examples: Examples, column: str) -> View:
    """The most common words and two-word phrases of one text."""
    side = examples.columns.texts.index(column)

    split = word_ids(examples.sides[side])
    rows, numbers, codes = split.phrases()
    counts = np.bincount(numbers)
    common = np.argsort(-counts, kind="stable")[: _most_features(examples)]
    common = common[counts[common] >= 2]
    kept = {phrase: at for at, phrase in enumerate(split.spell(codes[common]))}
    starts = np.searchsorted(rows, np.arange(len(examples) + 1)).astype(np.int32)
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), numbers, starts), (len(examples), len(codes)))

    def transform(table: Examples) -> Matrix:
        texts = map(words, table.sides[side])
        return _indicators((dict.fromkeys([*parts, *map(" ".join, pairwise(parts))]) for parts in texts), kept)

    return View([Feature(column, phrase, phrase) for phrase in kept], matrix[:, common], transform)


def terms_view(examples: Examples, terms: Sequence[str]) -> View:
    """Given phrases, in each text."""
    matcher = Matcher(terms)

    def transform(table: Examples) -> Matrix:
        return presence([rows for texts in table.sides for rows in matcher.rows(texts)], len(table))

    features = [Feature(column, " ".join(words(term)), term) for column in examples.columns.texts for term in terms]
    return View(features, transform(examples), transform)


def regex_view(examples: Examples, pattern: str) -> View:
    """Whether each text has a match."""

    def transform(table: Examples) -> Matrix:
        finder = Regex(pattern)
        return presence(
            [[at for at, text in enumerate(texts) if finder.spans(text)] for texts in table.sides], len(table)
        )

    features = [Feature(column, pattern, f"regex:{pattern}") for column in examples.columns.texts]
    return View(features, transform(examples), transform)


def presence(rows_by_feature: Sequence[Any], size: int) -> Matrix:
    """The matrix of `size` rows in which each feature is on the rows that it lists."""
    rows = np.concatenate(rows_by_feature).astype(np.int32)
    starts = np.cumsum([0, *map(len, rows_by_feature)], dtype=np.int32)
    return sparse.csc_array((np.ones(len(rows), np.float32), rows, starts), (size, len(rows_by_feature))).tocsr()


def column_view(examples: Examples, column: str) -> View:
    """Another column's values or, if it holds many different numbers, their ranges."""
    counts = Counter(examples.extra[column])
    if len(counts) > 20 and not any(math.isnan(_number(value)) for value in counts if value):
        feature = Feature(column, column, column)
        return _thresholds(examples, lambda table: {feature: np.array(list(map(_number, table.extra[column])))})
    common = counts.most_common(_most_features(examples))
    kept = {value: at for at, (value, count) in enumerate(common) if count >= 2}

    def transform(table: Examples) -> Matrix:
        return _indicators(([value] for value in table.extra[column]), kept)

    features = [Feature(column, value, f"{column} = {value or '(empty)'}") for value in kept]
    return View(features, transform(examples), transform)


def overlap_features(first: Sequence[Hashable], second: Sequence[Hashable]) -> tuple[float, float, float, float]:
    """The second text is a span of the first; all its words are in the first; the share that are; the length gap."""
    present = set(first)
    share = sum(word in present for word in second) / max(len(second), 1)
    starts = (at for at, word in enumerate(first) if word == second[0])
    is_span = share == 1 and any(first[at : at + len(second)] == second for at in starts)
    return float(is_span), float(share == 1), share, math.log(max(len(first) - len(second), 1))


def _overlaps(first: WordIds, second: WordIds) -> tuple[NDArray[Any], ...]:
    """For each pair, without punctuation: the share of the second text's words that are in the first,
    the same the other way round, and whether the second is a span of the first."""
    numbers = {word: at for at, word in enumerate(dict.fromkeys([*first.vocabulary, *second.vocabulary]))}
    size, keys, starts = len(first.lengths), [], []
    for each in (first, second):
        kept = each.where(lambda word: word[-1].isalnum())
        ids, rows = np.array([numbers[word] for word in each.vocabulary], np.int64)[each.ids[kept]], each.rows[kept]
        keys.append(rows * len(numbers) + ids)
        starts.append(np.searchsorted(rows, np.arange(size + 1)))
    shares = []
    for at in (1, 0):
        others = np.sort(np.append(keys[1 - at], size * len(numbers)))  # np.isin takes ten times as long
        is_shared = others[np.searchsorted(others, keys[at])] == keys[at]
        shares.append(np.bincount(keys[at] // len(numbers), is_shared, size) / np.diff(starts[at]).clip(1))
    is_span = shares[0] == 1
    for row in np.flatnonzero(is_span):
        texts = (own[bounds[row] : bounds[row + 1]].tolist() for own, bounds in zip(keys, starts, strict=True))
        is_span[row] = overlap_features(*texts)[0]
    return *shares, is_span


def overlap_view(examples: Examples) -> View:
    """How much of each text of a pair is in the other."""
    first, second = examples.columns.texts

    def measure(table: Examples) -> _Measurements:
        share, reverse_share, is_span = _overlaps(*map(word_ids, table.sides))
        return {
            Feature(second, "share", f"word overlap: % of {second} in {first}"): np.floor(100 * share),
            Feature(first, "share", f"word overlap: % of {first} in {second}"): np.floor(100 * reverse_share),
            Feature(second, "span", f"word overlap: {second} is a span of {first}"): is_span,
        }

    return _thresholds(examples, measure)


def length_view(examples: Examples) -> View:
    columns = examples.columns.texts

    def measure(table: Examples) -> _Measurements:
        sizes = [np.array(list(map(len, texts))) for texts in table.sides]
        features = [Feature(column, "characters", f"characters in {column}") for column in columns]
        measured = dict(zip(features, sizes, strict=True))
        if table.pairs is not None:
            measured[Feature(columns[1], LENGTH_DIFFERENCE, LENGTH_DIFFERENCE)] = np.abs(sizes[0] - sizes[1])
        return measured

    return _thresholds(examples, measure)


def spelling_view(examples: Examples) -> View:
    """The share of each text's words that are misspelt."""
    spelling = Spelling(examples)

    def shares(split: WordIds) -> NDArray[Any]:
        misspelt = np.bincount(split.rows, split.where(spelling.is_misspelt), len(split.lengths))
        return np.asarray(np.ceil(100 * misspelt / split.lengths.clip(1)))

    def measure(table: Examples) -> _Measurements:
        sides = zip(examples.columns.texts, table.sides, strict=True)
        return {Feature(name, "misspelt", f"% misspelt in {name}"): shares(word_ids(texts)) for name, texts in sides}

    return _thresholds(examples, measure)


_DIGIT = re.compile("[0-9]")
_STYLES: dict[str, Callable[[str], bool]] = {
    "starts in lower case": lambda text: text[:1].islower(),
    "is all lower case": str.islower,
    "is all upper case": str.isupper,
    "ends with no punctuation": lambda text: text.rstrip()[-1:].isalnum(),
    "starts or ends with a space": lambda text: text != text.strip(),
    "has two spaces in a row": lambda text: "  " in text,
    "has a space before punctuation": lambda text: " ." in text or " ," in text or " ?" in text or " !" in text,
    "has a digit": lambda text: bool(_DIGIT.search(text)) if text.isascii() else any(map(str.isdigit, text)),
    "starts with a digit": lambda text: text[:1].isdigit(),
    "ends with a digit": lambda text: text[-1:].isdigit(),
    "has a line break": lambda text: "\n" in text,
    **{f"ends with {mark}": partial(lambda mark, text: text.rstrip().endswith(mark), mark) for mark in ".?!"},
    **{f"has {mark}": partial(lambda mark, text: mark in text, mark) for mark in (*',;:!?"(-', "...")},
}
# Two texts that differ in that style and in nothing else.
_CONTRASTS = {
    **dict.fromkeys(("starts in lower case", "is all lower case", "is all upper case"), ("a b", "A B")),
    "starts or ends with a space": ("a b", " a b "),
    "has two spaces in a row": ("a b", "a  b"),
    "has a space before punctuation": ("a b.", "a b ."),
    "has a line break": ("a b", "a\nb"),
}


def erased_styles(encode: Callable[[str], list[int]]) -> set[str]:
    """The styles that a tokenizer erases, as an uncased one does case."""
    return {style for style, (first, second) in _CONTRASTS.items() if encode(first) == encode(second)}


def style_view(examples: Examples) -> View:
    """Punctuation and case."""

    def measure(table: Examples) -> _Measurements:
        return {
            Feature(column, style, f"{column} {style}"): np.fromiter(map(test, texts), bool, len(texts))
            for column, texts in zip(examples.columns.texts, table.sides, strict=True)
            for style, test in _STYLES.items()
        }

    return _thresholds(examples, measure)


def _thresholds(examples: Examples, measure: Callable[[Examples], _Measurements]) -> View:
    """Features from measurements: a yes/no one as it is, and a number against each of its deciles."""
    measured = measure(examples)
    features: list[Feature] = []
    tests: list[tuple[Feature, Any, float]] = []
    for source, values in measured.items():
        if values.dtype == bool:
            features.append(source)
            tests.append((source, np.equal, True))
            continue
        cuts = np.unique(np.nanquantile(values, [0.02, *np.arange(1, 10) / 10, 0.98], method="nearest"))
        for cut in cuts[cuts > np.nanmin(values)]:
            features += [source._replace(name=f"{source.name} {sign} {cut:.10g}") for sign in (">=", "<")]
            tests += [(source, np.greater_equal, cut), (source, np.less, cut)]

    def indicate(found: _Measurements, size: int) -> Matrix:
        columns = np.array([test(found[source], cut) for source, test, cut in tests], bool).reshape(len(tests), size)
        return sparse.csr_array(columns.T).astype(np.float32)

    return View(features, indicate(measured, len(examples)), lambda table: indicate(measure(table), len(table)))


def _indicators(rows: Iterable[Iterable[str]], vocabulary: dict[str, int]) -> Matrix:
    places, starts = array("i"), array("i", [0])
    for items in rows:
        places.extend([vocabulary[item] for item in items if item in vocabulary])
        starts.append(len(places))
    return sparse.csr_array((np.ones(len(places), np.float32), places, starts), (len(starts) - 1, len(vocabulary)))


def _number(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan
