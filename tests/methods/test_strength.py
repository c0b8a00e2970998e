"""The default strength, on shallow models that are made by hand so that what they hold is known."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression

from tests.helpers import examples_of
from unshortcut.cli.demo import reviews
from unshortcut.methods.bias import Bias, Features
from unshortcut.methods.ci_snlu import strength
from unshortcut.methods.ci_snlu.strength import FewCues, shrunk_to_fit, weakened, weakened_for_each_label

ROWS = 3000
SEEN = np.arange(300)


def shallow_model(g, weight):
    g, weight = (torch.tensor(values, dtype=torch.float32) for values in (g, weight))
    intercept = torch.linspace(0, 0.1, len(weight))
    return Bias(g @ weight.T + intercept, SEEN[: len(g) // 10], Features(g, weight, intercept))


def holding_cue_and_task(agreement):
    """The texts have only the cue. The model's second feature is a hint of the label that no word gives."""
    random = np.random.default_rng(0)
    labels = np.arange(ROWS) % 2
    has_cue = np.where(random.random(ROWS) < agreement, labels, 1 - labels)
    hint = 2 * labels - 1 + random.normal(0, 2, ROWS)
    texts = [f"film {1000 + row} is {('here', 'frankly here')[cue]}" for row, cue in enumerate(has_cue)]
    return texts, labels, has_cue, np.column_stack([3 * (2 * has_cue - 1), hint / 2])


def test_it_is_strong_where_a_few_cues_explain_the_model_and_weak_elsewhere():
    def strength_at(agreement):
        rows = examples_of(reviews(1000, agreement, 0))
        said = np.where(np.arange(1000) % 20, rows.labels, 1 - rows.labels)  # a model that is 95% right
        return FewCues(rows).strength(3.0 * np.eye(2)[said], rows.labels)

    assert strength_at(0.95) > 0.8 and strength_at(0.5) < 0.3


def test_the_fit_is_least_squares_on_unseen_rows_and_a_repeated_column_does_no_harm():
    random = np.random.default_rng(0)
    cues = random.integers(2, size=(200, 3))
    g, weight = random.normal(size=(200, 4)) + cues @ random.normal(size=(3, 4)), random.normal(size=(2, 4))
    g[:20] += 100  # the rows that it has seen
    fitted = LinearRegression().fit(cues[20:], g[20:]).predict(cues)
    expected = shallow_model(fitted + 0.25 * (g - fitted), weight)

    found = shrunk_to_fit(shallow_model(g, weight), np.column_stack([np.ones(200), cues, 1 - cues[:, 0]]), 0.25)

    torch.testing.assert_close(found.features.g, expected.features.g, atol=1e-4, rtol=0)
    torch.testing.assert_close(found.logits, expected.logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize("audited_rows", [ROWS, 1000])
@pytest.mark.parametrize("has_several_labels", [False, True])
def test_the_cue_is_kept_and_the_task_is_cut_to_a_fifth(monkeypatch, audited_rows, has_several_labels):
    monkeypatch.setattr(strength, "AUDITED_ROWS", audited_rows)
    texts, labels, has_cue, g = holding_cue_and_task(0.95)
    names = [["a"], ["b", "c"]] if has_several_labels else ["a", "b"]
    rows = examples_of([{"text": text, "label": names[label]} for text, label in zip(texts, labels, strict=True)])

    if has_several_labels:
        bias = weakened_for_each_label(shallow_model(g, [[-1, -1], [1, 1], [1, 1]]), rows)
    else:
        bias = weakened(shallow_model(g, [[0, 0], [1, 1]]), rows)

    log_odds, before = bias.logits[:, 1].numpy(), g.sum(1)
    used, scale = bias.notes["strength"], bias.notes["calibration"]["scale"]
    with_cue = has_cue == 1
    assert used > 0.8
    assert log_odds[with_cue].std() == pytest.approx(scale * 0.2 / used * before[with_cue].std(), rel=1e-3)
    gap, gap_before = (values[with_cue].mean() - values[~with_cue].mean() for values in (log_odds, before))
    assert gap == pytest.approx(scale * gap_before, rel=0.01)


def test_with_no_cue_all_of_the_model_has_the_least_strength():
    texts, labels, _, g = holding_cue_and_task(0.5)
    rows = examples_of([{"text": text, "label": "ab"[label]} for text, label in zip(texts, labels, strict=True)])
    expected = shallow_model(g, [[0, 0], [0, 1]]).calibrated(labels, balanced=True, strength=0.2)
    assert weakened(shallow_model(g, [[0, 0], [0, 1]]), rows).logits.equal(expected.logits)
