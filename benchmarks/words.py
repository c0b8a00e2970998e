"""How well does the audit's suspicion tell spurious words from genuine ones? Wang and Culotta judged the words.

python -m benchmarks.words --data FOLDER
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks import results
from benchmarks.common import read_examples, records, table_file
from unshortcut.config import TableConfig
from unshortcut.cues.kinds import Phrase
from unshortcut.discovery.assessors import Assessors, Suspect
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.survey import Survey
from unshortcut.models.word_vectors import embed_words
from unshortcut.report.tables import markdown
from unshortcut.runs.inputs import read_labelled

SECOND_SOURCES = {"imdb": "reviews/train", "toxic": "abuse/train"}


def candidates(rows: list[dict[str, str]], *, either_sign: bool) -> dict[str, float]:
    """The words with a weight of 1 or more in a logistic regression, as the authors chose them."""
    counter = CountVectorizer(binary=True, min_df=5, max_df=0.8)
    counts = counter.fit_transform([row["text"] for row in rows])
    weights = LogisticRegression(max_iter=1000).fit(counts, [row["label"] for row in rows]).coef_[0]
    weights = np.abs(weights) if either_sign else weights
    return {word: weight for word, weight in zip(counter.get_feature_names_out(), weights, strict=True) if weight >= 1}


def suspicions(words: list[str], rows: list[dict[str, str]], source: str | None = None) -> list[float]:
    examples = read_labelled(rows, TableConfig(), "the rows", extra=[source] if source else []).examples
    survey = Survey(Audit(examples, len(examples)), embed=embed_words, source=source)
    assessors, suspects = (
        Assessors(survey),
        [Suspect(cue, "text", cue.rows(survey.examples)) for cue in map(Phrase, words)],
    )
    # scikit-learn makes a word of "didn", and the audit does not. It then has nothing to say.
    return [assessors.assess(suspect).suspicion if len(suspect.rows) else 0.0 for suspect in suspects]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    with gzip.open(table_file(data, "spurious_words/words"), "rt") as file:
        spurious = {(row["dataset"], row["word"]) for row in map(json.loads, file)}
    cells = [["table", "words", "spurious", "AUROC of a low weight", "of suspicion", "with a second source"]]
    for name, second in SECOND_SOURCES.items():
        rows = records(read_examples(data, f"spurious_words/{name}"))
        weights = candidates(rows, either_sign=name == "imdb")
        both = [row | {"source": name} for row in rows]
        for row in records(read_examples(data, second), 8000):
            both.append(row | {"source": second, "label": row["label"].replace("abusive", "toxic")})
        words, truth = list(weights), [(name, word) in spurious for word in weights]
        ranks = [-weight for weight in weights.values()], suspicions(words, rows), suspicions(words, both, "source")
        cells.append(
            [name, str(len(words)), str(sum(truth)), *(f"{100 * roc_auc_score(truth, own):.1f}" for own in ranks)]
        )
    print(markdown(cells))
    results.record("words", cells, "python -m benchmarks.words --data data")


if __name__ == "__main__":
    main()
