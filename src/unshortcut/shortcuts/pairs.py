"""Rank counter pairs by how much they show. Most rows with a high cosine have nothing in common to see."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from unshortcut.data.rows import Rows
from unshortcut.data.words import words

_SAMPLE = 5000


def rank_pairs(rows: Rows, candidates: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """One pair for each wrong row: the partner with the most rare words in common.

    A candidate has the wrong `row`, its `predicted` class and `confidence`, and `partners` as (row, cosine).
    """

    def vocabulary(row: int) -> set[str]:
        return {word for texts in rows.sides for word in words(texts[row][:2000])}

    sample = range(0, len(rows), max(1, len(rows) // _SAMPLE)) if candidates else range(0)
    seen = Counter(word for row in sample for word in vocabulary(row))

    def weight(some: set[str]) -> float:
        return sum(math.log((len(sample) + 2) / (seen[word] + 1)) for word in sorted(some))

    pairs = []
    for candidate in candidates:
        row, own, cosines = candidate["row"], vocabulary(candidate["row"]), dict(candidate["partners"])
        others = {other: vocabulary(other) for other in cosines}
        shared = {other: weight(own & theirs) / max(weight(own | theirs), 1e-9) for other, theirs in others.items()}
        partner = max(shared, key=lambda other: shared[other] * cosines[other])
        cosine = cosines[partner]
        pairs.append(
            {
                "score": shared[partner] * cosine * candidate["confidence"],
                "cosine": cosine,
                "shared_words": shared[partner],
            }
            | _describe(rows, row, "wrong_")
            | {"wrong_predicted": rows.classes[candidate["predicted"]], "wrong_confidence": candidate["confidence"]}
            | _describe(rows, partner, "partner_")
        )
    return sorted(pairs, key=lambda pair: -pair["score"])


def _describe(rows: Rows, row: int, prefix: str) -> dict[str, Any]:
    texts = {prefix + role: side[row] for role, side in zip(("text", "pair"), rows.sides, strict=False)}
    return {f"{prefix}line": int(rows.lines[row]), **texts, f"{prefix}label": rows.classes[rows.labels[row]]}
