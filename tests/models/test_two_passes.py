"""Half precision first, and fp32 near a decision. Without bf16 instructions it is emulated, which rounds alike."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.helpers import examples_of, reviews
from unshortcut.models import loading
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import Hardware
from unshortcut.models.predictor import ModelPredictor, Rounding

HALF = Hardware(torch.device("cpu"), "bf16")


@pytest.mark.parametrize("thresholds", [None, {"negative": 0.2, "positive": 0.5}])
def test_no_answer_changes_although_half_precision_alone_changes_some(leaning, monkeypatch, thresholds):
    model, examples = loading.load_trained(str(leaning / "model"), HALF), examples_of(reviews(300, 0.8))
    tokens = model.tokenize(examples)
    if thresholds:
        model.model.config.update({"problem_type": "multi_label_classification", "thresholds": thresholds})
    with torch.no_grad():  # move the decision to between one row's two scores
        both = torch.stack([model.logits(tokens, precision=name) for name in ("fp32", "bf16")])
        scores = both[:, :, 0] - (torch.tensor(thresholds["negative"]).logit() if thresholds else both[:, :, 1])
        model.head.bias[0] -= scores[:, scores[0].argmin()].mean()
    exact = ModelPredictor(model)

    def answers(predictor):
        return predictor.decide(examples, predictor.predict_proba(examples))

    expected, logits, again = answers(exact), Classifier.logits, []
    rounded = model.task.probabilities(model.logits(tokens, precision="bf16").double().numpy(), model.classes)
    assert (model.task.decide(rounded) != expected).any()

    def counted(self, tokens, title=None, precision=None):
        again.extend([len(tokens)] if precision == "fp32" else [])
        return logits(self, tokens, title, precision)

    monkeypatch.setattr(Classifier, "logits", counted)
    np.testing.assert_array_equal(answers(replace(exact, rounding=Rounding())), expected)
    assert 0 < sum(again) < 0.7 * len(examples)

    quick = replace(exact, rounding=Rounding())
    answers(quick)
    again.clear()
    parts = [examples.take(rows) for rows in np.split(np.arange(len(examples)), 100)]  # as a probe asks
    found = [quick.decide(part, quick.predict_proba(part)) for part in parts]
    np.testing.assert_array_equal(np.concatenate(found), expected)
    assert 0 < sum(again) < 0.7 * len(examples)


@pytest.mark.parametrize(
    ("width", "precisions", "rounds"),
    [(384, ("bf16", "fp32"), True), (32, ("bf16", "fp32"), False), (384, ("fp32", "fp32"), False)],
)
def test_it_is_used_only_where_it_is_quicker(encoders, width, precisions, rounds):
    model = loading.load_encoder(encoders(hidden_size=width), "ab", Hardware(HALF.device, *precisions), 0)
    assert (ModelPredictor(model).rounding, bool(ModelPredictor(model).for_answers().rounding)) == (None, rounds)
