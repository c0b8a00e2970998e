import numpy as np
import pytest
import torch
from scipy.special import softmax

from tests.helpers import pairs, parts_of, prepared, reviews, write_csv
from unshortcut import InputError
from unshortcut.cues.kinds.measures import overlap_features
from unshortcut.cues.linear import fit_calibration
from unshortcut.edits.treatment import Treatment
from unshortcut.methods.baselines.ltgr import head_words, integrated_gradients, shortcut_degree
from unshortcut.methods.baselines.pair_sources import OneText, Overlap
from unshortcut.methods.bias import Bias
from unshortcut.methods.ci_snlu.add import Add
from unshortcut.methods.ci_snlu.shallow import Shallow
from unshortcut.methods.user_sources import Given
from unshortcut.models.tokens import Tokens
from unshortcut.training import Stage


def test_bias_features_stay_on_their_rows_through_shuffling(tmp_path, quick):
    classifier, train, engine = parts_of(
        job := prepared(tmp_path, pairs(90), **quick, accumulation=2, as_published=True)
    )
    bias, seen = Shallow()(job), []

    class Watching(Add):
        def forward(self, step):
            batch = train.take(step.rows.numpy())
            with torch.no_grad():  # the stock model, on the texts themselves
                own = bias.model.model.bert(**classifier.tokenizer(*batch.sides, padding=True, return_tensors="pt"))
                torch.testing.assert_close(self.g[step.rows], own.pooler_output, atol=1e-5, rtol=1e-4)
            assert step.labels.tolist() == batch.labels.tolist()
            seen.extend(step.rows.tolist())
            return super().forward(step)

        def before_epoch(self, epoch, classifier):
            return {}

    loss = Watching(job, bias)
    engine.fit(classifier, Stage(Treatment(train), loss))
    assert sorted(seen[:90]) == list(range(90)) != seen[:90] != seen[90:]


def test_calibration_leaves_the_prior_to_balanced_class_weights():
    blind, labels = Bias(torch.zeros(100, 2)), (np.arange(100) >= 90).astype(int)
    assert blind.calibrated(labels).logits.softmax(1)[0].tolist() == pytest.approx([0.9, 0.1], abs=0.01)
    assert blind.calibrated(labels, balanced=True).logits.softmax(1)[0].tolist() == pytest.approx([0.5, 0.5], abs=0.03)


def test_the_shallow_model_is_judged_on_unseen_rows_and_calibrates_as_a_whole(tmp_path, encoders):
    job = prepared(tmp_path, reviews(200), model=encoders(), precision="fp32", lr=3e-3)
    bias = Shallow()(job)
    unseen = np.setdiff1d(np.arange(200), bias.seen)
    found = bias.notes | bias.scores(job.rows.labels)
    assert (found["shallow_rows"], found["unseen_rows"]) == (20, 180)
    assert found["accuracy"] == pytest.approx((bias.logits.argmax(1).numpy() == job.rows.labels)[unseen].mean())
    after = bias.calibrated(job.rows.labels)
    torch.testing.assert_close(
        after.features.g @ after.features.weight.T + after.features.intercept, after.logits, atol=1e-4, rtol=1e-4
    )


def test_calibration_recovers_a_known_temperature_and_intercept():
    random = np.random.default_rng(0)
    logits = 4 * random.normal(size=(20_000, 3))
    labels = (softmax(logits / 4 + [1, 0, 0], axis=1).cumsum(1) < random.random((20_000, 1))).sum(1)
    scale, intercepts = fit_calibration(logits, labels)
    assert scale == pytest.approx(0.25, abs=0.01)
    assert intercepts - intercepts[2] == pytest.approx([1, 0, 0], abs=0.06)


def test_overlap_speaks_of_entailment_only(tmp_path, quick):
    records = [row | ({"hypothesis": row["premise"]} if row["label"] == "entailment" else {}) for row in pairs(60)]
    job = prepared(tmp_path, records, **quick)
    b = Overlap()(job).logits.softmax(1)
    assert (b[:, 1] > 0.5).tolist() == (job.rows.labels == 1).tolist()
    torch.testing.assert_close(b[:, 0], b[:, 2])


def test_overlap_features_by_hand():
    assert overlap_features(list("abcde"), list("bc")) == (1, 1, 1, np.log(3))
    assert overlap_features(list("abcde"), list("cb"))[:3] == (0, 1, 1)
    assert overlap_features(list("ab"), list("axyz")) == (0, 0, 0.25, 0)


def test_one_text_is_blind_to_the_other(tmp_path, quick):
    records = [row | {"hypothesis": "the same"} for row in pairs(40)]
    logits = OneText()(prepared(tmp_path, records, **quick)).logits
    assert logits.std(0).max() < 1e-5


def test_given_probabilities_follow_their_rows_past_skips_and_sampling(tmp_path, quick):
    records = [{"text": f"row {at}", "label": "" if at == 3 else "ab"[at % 2]} for at in range(40)]
    path = write_csv(tmp_path / "b.csv", [{"probability_b": at / 50, "probability_a": 1 - at / 50} for at in range(40)])
    job = prepared(tmp_path, records, model=quick["model"], max_rows=20, bias_probabilities=path)
    assert Given()(job).logits.exp()[:, 1].tolist() == pytest.approx([int(text[4:]) / 50 for text in job.rows.texts])
    for wrong, message in ((np.full((39, 2), 0.5), "each of the 40 rows"), (np.ones((40, 2)), "sum to 1")):
        with pytest.raises(InputError, match=message):
            Given(wrong).check(job.rows, job.settings)


def test_integrated_gradients_equal_a_row_by_row_reference(tmp_path, quick):
    classifier, train, _ = parts_of(prepared(tmp_path, reviews(12), **quick))
    tokens = classifier.tokenize(train)
    shares = integrated_gradients(classifier, tokens, torch.tensor(train.labels), 3).split(tokens.lengths.tolist())
    for text, label, found in zip(train.texts, train.labels, shares, strict=True):
        embedded = classifier.model.get_input_embeddings()(
            classifier.tokenizer(text, return_tensors="pt").input_ids
        ).detach()
        path = torch.cat([embedded * share for share in (1 / 6, 1 / 2, 5 / 6)]).requires_grad_()
        classifier.model(inputs_embeds=path).logits.softmax(1)[:, label].sum().backward()
        torch.testing.assert_close(found, (embedded[0] * path.grad.mean(0)).norm(dim=1), atol=1e-6, rtol=1e-3)


def test_ltgr_degree_by_hand():
    ids, labels = np.array([1, 3, 4, 1, 3, 4, 2, 3, 4, 2, 3, 4], np.int32), np.array([0, 0, 1, 1])
    assert np.argwhere(head_words(ids, labels.repeat(3), 5, 2)).tolist() == [[1, 0], [2, 1]]
    final = np.array([4, 3, 0, 0, 3, 4, 3, 4, 0, 0, 3, 4], np.float32)  # u is 1, 0, 1, 0
    early = np.array([4, 3, 0, 0, 4, 3, 0, 0, 1, 1, 0, 0], np.float32)  # v is 1, 0.96, 0, 0
    tokens = Tokens(ids, None, np.arange(0, 12, 3), np.full(4, 3))
    assert shortcut_degree(tokens, labels, ids < 0, early, final).tolist() == pytest.approx([1, 0.48, 0.5, 0])
