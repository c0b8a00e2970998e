"""Pairs of function models that are equally good, or of which one is clearly worse."""

import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

Logits = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from each row's evidence, and noise of the model's own


class Table(NamedTuple):
    name: str
    rows: int
    positives: float = 0.5
    groups: int | None = None  # of rows that share a text
    has_scores: bool = True
    is_second: bool = False  # it comes after a set on which the model is better


TABLES = [
    Table("29 rows", 29),
    Table("300 rows", 300),
    Table("2,000 rows", 2000),
    Table("2,000 pairs in 20 groups", 2000, groups=20),
    Table("8% positive", 1000, 0.08),
    Table("labels alone", 1000, has_scores=False),
    Table("the second of two sets", 300, is_second=True),
]


def baseline(evidence: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return evidence + noise


WORSE: dict[str, Logits] = {
    "inverted": lambda evidence, noise: -evidence,
    "constant": lambda evidence, noise: 0 * evidence - 1,
    "coin flips": lambda evidence, noise: noise,
    "three times the noise": lambda evidence, noise: evidence + 3 * noise,
    "misses one positive in five": lambda evidence, noise: np.where(noise > 0.85, -6, evidence),
    "threshold far too high": lambda evidence, noise: evidence + noise - 2.5,
}


def comparison(table: Table, ours: Logits, seed: int) -> tuple[list[dict[str, str]], Callable, Callable]:
    """The rows, a model, and the baseline."""
    random = np.random.default_rng([seed, zlib.crc32(table.name.encode())])
    is_positive = random.permutation(table.rows) < table.positives * table.rows
    evidence = 2 * (2 * is_positive - 1) + random.normal(size=table.rows)
    rows = [{"text": f"row {at}", "label": "spam" if own else "ham"} for at, own in enumerate(is_positive)]
    if table.groups:
        rows = [row | {"pair": f"topic {at % table.groups}"} for at, row in enumerate(rows)]

    def model(logits: Logits) -> Callable:
        shares = expit(logits(evidence, random.normal(size=table.rows)))
        answers = [{"ham": 1 - p, "spam": p} if table.has_scores else ("ham", "spam")[int(p > 0.5)] for p in shares]
        return lambda texts: [answers[int((text if isinstance(text, str) else text[0]).split()[1])] for text in texts]

    return rows, model(ours), model(baseline)


def after_a_better_set(rows: list[dict[str, str]], ours: Callable, theirs: Callable) -> tuple[dict, Callable, Callable]:
    """The same, with a first set on which the model is right and the baseline guesses."""
    first = [{"text": f"first {at} {row['label']}", "label": row["label"]} for at, row in enumerate(rows)]

    def extended(model: Callable, spam_share: Callable[[str], float]) -> Callable:
        def answer(text: str) -> object:
            return {"ham": 1 - spam_share(text), "spam": spam_share(text)} if "first" in text else model([text])[0]

        return lambda texts: list(map(answer, texts))

    knowing = extended(ours, lambda text: 0.9 if "spam" in text else 0.1)
    guessing = extended(theirs, lambda text: zlib.crc32(text.encode()) % 100 / 100)
    return {"first": first, "second": rows}, knowing, guessing


def cases(seeds: int) -> Iterator[tuple[Table, Logits, int]]:
    """As many equally good models as worse ones."""
    for table in TABLES:
        yield from ((table, logits, seed) for logits in WORSE.values() for seed in range(seeds))
        yield from ((table, baseline, seed) for seed in range(seeds * len(WORSE)))
