"""Other people's models must score as their own code scores them."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import unshortcut
from tests.helpers import examples_of, reviews
from unshortcut import InputError
from unshortcut.config import HardwareConfig
from unshortcut.runs.predictors import GivenModel

ROWS = reviews(300, 0.8)
TEXTS, LABELS = ([row[key] for row in ROWS] for key in ("text", "label"))


def linear(classifier, labels):
    return make_pipeline(CountVectorizer(), classifier).fit(TEXTS, labels)


def probabilities(model, texts):
    return GivenModel(model, HardwareConfig()).predictor.predict_proba(
        examples_of([{"text": t, "label": "a"} for t in texts])
    )


def test_an_estimator_keeps_its_own_threshold():
    model = linear(FixedThresholdClassifier(LogisticRegression(C=0.01), threshold=0.4), LABELS)
    wanted = recall_score(LABELS, model.predict(TEXTS), pos_label="positive")
    assert unshortcut.evaluate(model, ROWS, positive="positive")[0]["detection"]["recall"] == pytest.approx(wanted)
    assert wanted > np.mean(model.predict_proba(TEXTS)[np.array(LABELS) == "positive", 1] > 0.5)


def test_a_second_label_of_a_multi_label_estimator_is_probed():
    model = linear(
        OneVsRestClassifier(LogisticRegression()), [[at % 20 > 0, "phone" in text] for at, text in enumerate(TEXTS)]
    )
    assert unshortcut.probe(model, TEXTS, test_rows=30)["tests"][0]["flip_rate"] == 1


def test_labels_alone_have_no_auroc_so_a_model_does_not_beat_its_own_predict():
    model = linear(LogisticRegression(C=0.01), LABELS)
    (found,) = unshortcut.evaluate(model, ROWS, baseline=lambda texts: model.predict(texts), metric="auroc")
    assert (found["baseline"]["auroc"], found["verdict"]["outcome"]) == (None, "cannot tell")


def test_a_dataframe_keeps_its_names_and_classes_in_another_order_are_refused():
    model = linear(LogisticRegression(), LABELS)
    frame = lambda texts: pd.DataFrame(model.predict_proba(texts), columns=model.classes_)[["positive", "negative"]]  # noqa: E731
    assert unshortcut.evaluate(frame, ROWS)[0]["accuracy"] == pytest.approx(model.score(TEXTS, LABELS))
    with pytest.raises(InputError, match="another order"):
        unshortcut.evaluate(model, ROWS, classes=["positive", "negative"])


def test_classes_that_are_numbers_are_not_positions():
    rows = [{"text": f"stars {at % 5 + 1} row {at}", "label": at % 5 + 1} for at in range(50)]
    stars = lambda texts: [int(text.split()[1]) for text in texts]  # noqa: E731
    assert unshortcut.evaluate(stars, rows, classes=[1, 2, 3, 4, 5])[0]["accuracy"] == 1


def test_one_score_with_a_name_has_two_classes():
    found = probabilities(
        lambda texts: [{"label": "toxic", "score": len(text) / 10} for text in texts], ["a", "abcdefg"]
    )
    assert found == pytest.approx(np.array([[0.9, 0.1], [0.3, 0.7]]))


def test_a_pipeline_keeps_its_function_and_a_zero_shot_one_needs_classes(leaning):
    pipe = transformers.pipeline("text-classification", str(leaning / "model"), function_to_apply="sigmoid", top_k=None)
    wanted = [[one["score"] for one in sorted(row, key=lambda one: one["label"])] for row in pipe(TEXTS[:5])]
    assert probabilities(pipe, TEXTS[:5]) == pytest.approx(np.array(wanted), abs=1e-4)
    with pytest.raises(InputError, match="candidate_labels"):
        unshortcut.probe(transformers.pipeline("zero-shot-classification", str(leaning / "model")), TEXTS)


def test_added_tokens_a_spare_token_a_compiled_model_and_nans(leaning, tmp_path):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(leaning / "model").eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(leaning / "model")
    wanted = probabilities(model, TEXTS[:5])
    assert probabilities(torch.compile(model), TEXTS[:5]) == pytest.approx(wanted)
    tokenizer.add_tokens(["<spare>"])
    assert probabilities((model, tokenizer), TEXTS[:5]) == pytest.approx(wanted)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    with pytest.raises(InputError, match="tokenizer"):
        probabilities(model, TEXTS[:5])
    model.classifier.weight.data.fill_(float("nan"))
    with pytest.raises(InputError, match="not numbers"):
        probabilities((model, tokenizer), TEXTS[:5])
